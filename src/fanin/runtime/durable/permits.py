"""Limits across workers: permits are asked for and given back in a worker's batches."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from fanin.runtime.durable.notices import Notice
from fanin.runtime.execution.attempt import HANDOVER
from fanin.runtime.execution.gates import Gate, Gates, Permit
from fanin.runtime.execution.needs import Needs, holder_name
from fanin.stores.batch import Ask, Batch, Need, Reply

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker
    from fanin.runtime.execution.host import Host

_TURN = 1.0
_STAND_BACK = 0.03
"""Long enough for a worker that polls a SQLite file to notice a free permit."""


class SharedGate(Gate):
    held = 0
    asking = 0
    doubtful = False
    """Whether the last answer was a refusal, and this worker has freed no permit since."""
    stirred = False
    """Whether a permit may have been freed while the question was on its way."""
    turn_ends = 0.0

    def __init__(self, need: Need) -> None:
        super().__init__(need)
        self.window = need.capacity
        """How many to ask for at once. It shrinks on a refusal, so that a full limit costs little."""

    @property
    def room(self) -> int:
        return 0 if self.shut else min(self.need.capacity - self.held, self.window) - self.asking


class Request(NamedTuple):
    host: Host
    node: int
    needs: Needs
    permit: Permit | None
    """Set if the node has not waited for the answer."""


class SharedGates(Gates):
    """A node keeps its slot for the one commit that it takes to ask. If that commit also frees the permits that it
    needs, the answer is all but sure, so its start is stored at once.

    Nothing polls. A shut gate opens when a permit is freed here, when another worker says that it freed one, or, for
    a rate, when the store said that one would expire.
    """

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker.dispatcher)
        self._worker = worker
        self.gates: dict[str, SharedGate] = {}
        self._open: dict[SharedGate, None] = {}
        self._listening: set[SharedGate] = set()
        """The gates of concurrency limits that are shut or asking."""
        self._requests: dict[str, Request] = {}
        self._freed: list[tuple[str, str]] = []
        self._spare: dict[str, int] = {}
        """For each concurrency limit that has had permits freed since the last batch, those not asked for again."""
        self._just_refused = False

    def admit(self, host: Host, node: int, needs: Needs) -> Permit | None:
        for need in needs:
            if gate := self.gates.get(need.key):
                gate.need = need
                if gate.room <= 0:
                    self._wait(gate, host, node)
                    return None
        sure = node not in host.attempts and not host.facts.detail(node).crashes
        for need in needs:
            if self._spare.get(need.key):
                self._spare[need.key] -= 1
            else:
                sure = False
            gate = self.gates.get(need.key) or self.gates.setdefault(need.key, SharedGate(need))
            gate.asking += 1
            gate.stirred = False
            if not need.linger:
                self._listening.add(gate)
        holder = holder_name(host, node)
        permit = Permit(self, holder, needs) if sure else None
        self._dispatcher.free -= not sure
        self._requests[holder] = Request(host, node, needs, permit)
        return permit

    def free(self, holder: str, needs: Needs) -> None:
        for need in needs:
            self._freed.append((holder, need.key))
            if gate := self.gates.get(need.key):
                gate.held -= 1
                if not need.linger:
                    self._spare[need.key] = self._spare.get(need.key, 0) + 1
                    self._take_turns(gate)
                self._review(gate)
        self._worker.wake()

    def reopen(self, keys: Iterable[str] | None = None) -> None:
        """Other workers have freed permits of these keys, or with `None`, may have freed any."""
        for gate in list(self._listening) if keys is None else filter(None, map(self.gates.get, keys)):
            gate.stirred = True
            if gate.shut and not gate.timer:
                self._reopen(gate)

    def forget(self, host: Host) -> None:
        for gate in list(host.waits_at):
            gate.forget(host)
            self._review(self.gates[gate.need.key])

    def let_through(self) -> None:
        """Send waiting nodes back to the queue. Guesses get only every other turn, so they crowd out nothing."""
        dispatcher = self._dispatcher
        guesses, self._just_refused = 0 if self._just_refused else dispatcher.free, False
        most = dispatcher.slots if self._worker.spreading.peers else dispatcher.free
        for gate in list(self._open) if most else ():
            if gate.doubtful:
                if guesses <= 0:
                    continue
                guesses -= 1
            gate.let_through(min(gate.room, most))
            del self._open[gate]  # It goes to the back, so that gates take turns.
            self._review(gate)

    def fill(self, batch: Batch, notice: Notice) -> None:
        if self._requests:
            batch.asks = [Ask(holder, request.needs) for holder, request in self._requests.items()]
        elif self._open and self._dispatcher.free > len(self._dispatcher.queue) and not self._worker.draining:
            self._worker.wake()
        if self._freed:
            batch.freed, self._freed = self._freed, []
            passed_on = Counter(need.key for _, _, needs, sure in self._requests.values() if sure for need in needs)
            freed = Counter(key for _, key in batch.freed if key in self._spare)
            notice.permits, self._spare = list(freed - passed_on), {}

    def receive(self, reply: Reply) -> None:
        requests, granted, full = self._end_requests(), set(reply.granted), set(reply.full)
        asked = {need.key: self.gates[need.key] for request in requests.values() for need in request.needs}
        grants = Counter(need.key for holder in requests if holder in granted for need in requests[holder].needs)
        for holder, (host, node, needs, permit) in requests.items():
            if holder not in granted:
                self._refuse(requests[holder], next(asked[need.key] for need in needs if need.key in full))
            elif permit is None:
                host.permits.setdefault(node, []).append(Permit(self, holder, needs))
                self._dispatcher.add_first(host, node)
        self._just_refused = bool(full)
        for key, gate in asked.items():
            gate.asking, gate.held, gate.doubtful = 0, gate.held + grants[key], key in full
            gate.window = min(2 * (grants[key] if key in full else gate.window) or 1, gate.need.capacity)
            if key in full and gate.need.linger:
                # A permit that has yet to be freed will last for the whole period.
                self._shut_for(gate, min(gate.need.linger, reply.permit_in or gate.need.linger))
            elif key in full:
                gate.shut = not gate.stirred
            self._review(gate)
        self._worker.wake()

    def close(self) -> None:
        """Give up all that was asked for. Permits go with the worker's place in the store."""
        self._end_requests()
        for gate in self.gates.values():
            gate.stop_timer()
        self.gates, self._open, self._listening = {}, {}, set()

    def _end_requests(self) -> dict[str, Request]:
        requests, self._requests = self._requests, {}
        self._dispatcher.free += sum(request.permit is None for request in requests.values())
        return requests

    def _refuse(self, request: Request, gate: SharedGate) -> None:
        host, node, needs, permit = request
        if permit is None and host.wants(node):
            self._wait(gate, host, node)
            host.proceed()
        elif permit is None:
            host.dismiss(node)
        elif permit.revoke():
            # More held the limit than it now allows, as after a deploy that lowered it. The handler was not called.
            host.attempts[node].stop(HANDOVER)
        else:
            for need in needs:
                self.gates[need.key].held += 1  # It has given back what it never had.

    def _take_turns(self, gate: SharedGate) -> None:
        """A worker that asks in the commit that frees would always win, so now and then it lets the others ask."""
        now = self._dispatcher.loop.time()
        gate.turn_ends = gate.turn_ends or now + _TURN
        gate.stirred, gate.doubtful = True, False
        gate.window += 1
        if gate.queue and now > gate.turn_ends and self._worker.spreading.peers:
            gate.turn_ends = now + _TURN
            self._shut_for(gate, _STAND_BACK)
        elif not gate.timer:
            gate.shut = False

    def _shut_for(self, gate: SharedGate, delay: float) -> None:
        gate.stop_timer()
        gate.shut, gate.timer = True, self._dispatcher.loop.call_later(max(delay, 0.001), self._reopen, gate)

    def _reopen(self, gate: SharedGate) -> None:
        gate.stop_timer()
        gate.shut = False
        self._review(gate)
        self._worker.wake()

    def _review(self, gate: SharedGate) -> None:
        if gate.queue and gate.room > 0:
            self._open[gate] = None
        else:
            self._open.pop(gate, None)
        idle = not (gate.queue or gate.held or gate.asking)
        if idle or not (gate.shut or gate.asking):
            self._listening.discard(gate)
        if idle:
            gate.stop_timer()
            del self.gates[gate.need.key]
