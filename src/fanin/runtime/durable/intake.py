"""How much work a worker asks the store for, and how a claimed run comes to life."""

from asyncio import TimerHandle
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fanin.core.machine import Machine
from fanin.definition.names import listed
from fanin.runtime.durable.catalog import entry
from fanin.runtime.durable.journal import UnreadableRun, records_in, restore
from fanin.runtime.durable.lanes import LANES, UNREADABLE, SideLane, home_queue, offer_lane, run_lane
from fanin.runtime.durable.link import log
from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.durable.peers import read_profile
from fanin.runtime.durable.starts import Start
from fanin.runtime.execution.gates import Gate
from fanin.runtime.failures import storable
from fanin.runtime.program import Program
from fanin.stores.batch import NOW, RUNNING, Batch, Claim, Leave, Mail, Reply, StoredRun, Take, Write

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_MOST_AT_ONCE = 1000
_MOST_LANES = 256
"""Every claim names every side lane, and none is ever removed."""
_FIRST_BITE = 4


class Intake:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.backlog = True
        """Whether the store may have runs for this worker. A claim costs time, so it is made only then."""
        self.offers_waiting = True
        self.found_runs = False
        """Whether the last claim brought any."""
        self.wanted: set[str] = set()
        """The only runs that a worker claims if it works on its own runs alone."""
        self.homes: set[str] = set()
        self._run_lanes: list[str] = []
        self._offer_lanes: list[str] = []
        self._side_lanes: dict[str, SideLane] = {}
        self._overflow: dict[str, SideLane] = {}
        self._left_out: set[str] = set()
        self._checked_above: int | None = None
        self._lowest_started = 0
        self._bite = _FIRST_BITE
        self._timer: tuple[float, TimerHandle] | None = None

    def look(self) -> None:
        self.backlog = self.offers_waiting = True
        self._checked_above = None

    def learn_lanes(self, side_lanes: dict[str, SideLane]) -> bool:
        """Returns whether the worker now asks for something that it did not."""
        worker = self._worker
        programs = worker.client._catalog.current
        self._side_lanes |= side_lanes
        self.homes = {name for name, program in programs.items() if self._may_own(program)}
        mine = {name: lane for name, lane in self._side_lanes.items() if lane.workflow in self.homes}
        before = self._run_lanes, self._overflow
        self._overflow = {name: lane for name, lane in mine.items() if lane.limit}
        self._run_lanes = [run_lane(name) for name in sorted(self.homes)] + [
            name
            for name, lane in mine.items()
            if lane.handlers and programs[lane.workflow].handler_names() >= set(lane.handlers)
        ]
        # A step keeps the queue to which it was sent, even if today's code names another.
        self._offer_lanes = [offer_lane(queue, name) for name in programs for queue in worker.queues]
        return before != (self._run_lanes, self._overflow)

    def side_lane(self, lane: SideLane) -> str:
        name = lane.name
        if name not in self._side_lanes:
            self._worker.outbox.puts.append(entry(LANES, name, lane))
            self.learn_lanes({name: lane})
        self._left_out.add(name)
        return name

    def overflow_lane(self, gate: Gate, run: OwnedRun) -> str | None:
        """Where the run should wait in the store, if so many wait at this gate."""
        worker, priority = self._worker, run.origin.priority
        crowd = self._few_at(gate) + (2 * worker.dispatcher.slots if len(worker.runs) < 2 * worker.most_runs else 0)
        if len(gate.runs) <= crowd:
            return None
        if len(gate.runs) <= 2 * crowd and any(other.origin.priority < priority for other in gate.runs):
            return None
        lane = SideLane(run.program.name, limit=gate.need.key)
        return self.side_lane(lane) if len(self._overflow) < _MOST_LANES or lane.name in self._overflow else None

    def has_room_for(self, start: Start) -> bool:
        """Whether the worker should own a run from its first commit."""
        worker = self._worker
        if worker.draining or start.origin.starts_at or start.target.name not in self.homes:
            return False
        if worker.own_only or start.place is not None:
            return True
        # While older work may be waiting in the store, a new run takes its turn behind it.
        dispatcher = worker.dispatcher
        room = dispatcher.free if worker.spreading.slow else 2 * dispatcher.free
        return not self.backlog and len(dispatcher.queue) < room and len(worker.runs) < worker.most_runs

    def expect(self, wake_at: float | None) -> None:
        """Look again when a parked run is due."""
        link = self._worker.link
        if wake_at is not None and (self._timer is None or wake_at < self._timer[0]):
            self.close()
            self._timer = wake_at, link.loop.call_later(max(wake_at - link.clock(), 0) + 0.001, self._on_timer)

    def close(self) -> None:
        if self._timer:
            self._timer[1].cancel()
            self._timer = None

    def ask(self, batch: Batch) -> None:
        worker = self._worker
        if worker.own_only:
            if self.backlog:
                self.backlog = False
                batch.claim = Claim([], 0, ids=[run for run in self.wanted if run not in worker.runs])
            return
        room = min(self._room(), _MOST_AT_ONCE)
        if left_over := worker.spreading.left_over():
            batch.take = Take(list(set(left_over)), len(left_over))
            worker.wake()
        elif room > 0 and self.offers_waiting and self._offer_lanes:
            lanes = [lane for lane in self._offer_lanes if not worker.guests.is_crowded(lane)]
            self.offers_waiting = len(lanes) < len(self._offer_lanes)
            batch.take = Take(lanes, room) if lanes else None
        if self._left_out and room > 0 and any(map(self._has_room, self._left_out)):
            self.backlog = True
        if not self.backlog:
            return
        if room > 0:
            self.backlog = False
            self._left_out = {name for name in self._overflow if not self._has_room(name)}
            lanes = self._run_lanes + [name for name in self._overflow if name not in self._left_out]
            # Bites that start small and double leave some of a burst for the peers that heard of it too.
            batch.claim = Claim(lanes, min(room, self._bite) if worker.spreading.peers else room)
        else:
            self._ask_for_urgent_runs(batch)

    async def receive(self, batch: Batch, reply: Reply) -> None:
        if batch.take and len(reply.taken) == batch.take.count:
            self.offers_waiting = True
        if not batch.claim:
            return
        if batch.claim.above is None:
            full = 0 < batch.claim.count <= len(reply.claimed) + len(reply.taken)
            self._bite = min(2 * self._bite, _MOST_AT_ONCE) if full else _FIRST_BITE
            self.found_runs = bool(reply.claimed)
            if full:
                self.backlog = True
                self._worker.wake()
        elif reply.claimed:
            self._checked_above = None
        self.expect(reply.next_wake)
        inboxes: dict[str, list[Mail]] = {}
        for item in reply.mail:
            inboxes.setdefault(item.run, []).append(item)
        catalog = self._worker.client._catalog
        for stored in reply.claimed:
            try:
                program = catalog.loaded(stored.row.fingerprint) or await catalog.program(stored.row)
                self._revive(stored, program, inboxes.get(stored.row.id, ()))
            except Exception as error:
                problem = error if isinstance(error, UnreadableRun) else UnreadableRun(stored.row.id, error)
                log.error("%s", problem, extra={"run_id": stored.row.id})
                self._set_aside(stored, UNREADABLE, str(problem))

    def _revive(self, stored: StoredRun, program: Program, inbox: Sequence[Mail]) -> None:
        worker, row = self._worker, stored.row
        now = worker.link.clock()
        journal = records_in(row.id, stored.chunks)
        machine = Machine(program.plan, [])
        run = OwnedRun(worker, machine, program, restore(row.id, machine, journal))
        run.position = run.claimed_at = len(stored.chunks)
        run.size = sum(map(len, stored.chunks))
        started_runs = len(worker.outbox.runs)
        try:
            if len(journal) == 1:
                run.begin(now)
            else:
                run.recover(now)
            for item in inbox:
                run.deliver(item)
            if program.complete or not (missing := tuple(program.missing(machine))):
                worker.runs[row.id] = run
                self._set_going(run, now)
                return
        except Exception:
            worker.release(run)
            raise
        worker.release(run)
        del worker.outbox.runs[started_runs:]
        note = f"no worker has a handler for {listed(missing)}. Deploy it again, or resume the run with upgrade"
        self._set_aside(stored, self.side_lane(SideLane(program.name, missing)), note)

    def _set_going(self, run: OwnedRun, now: float) -> None:
        run.proceed()
        if run.has_timers:
            for at, node in sorted((at, node) for node, (at, _) in run.timers.items()):
                if at <= now:
                    run.wake(node)

    def _set_aside(self, stored: StoredRun, lane: str, note: str) -> None:
        self.wanted.discard(stored.row.id)
        leave = Leave(RUNNING, lane, stored.row.fingerprint, NOW, note=storable(note, 600))
        self._worker.outbox.writes.append(Write(stored.row.id, len(stored.chunks), None, leave=leave))
        self._worker.wake()

    def _may_own(self, program: Program) -> bool:
        home, worker = home_queue(program), self._worker
        peers = (read_profile(peer.info) for peer in worker.spreading.peers if not peer.gone)
        return worker.serves(home) or not any(home in p.queues and program.name in p.workflows for p in peers)

    def _room(self) -> int:
        """Slots that are about to be used count as free if steps are quick, so that no commit goes half empty."""
        worker = self._worker
        dispatcher = worker.dispatcher
        if dispatcher.alone:
            return 0
        soon_free = 0 if worker.spreading.slow else len(worker.starting)
        return dispatcher.free + soon_free - len(dispatcher.queue) - len(worker.guests.arriving)

    def _ask_for_urgent_runs(self, batch: Batch) -> None:
        """A full worker still takes runs that would go before whatever it would start next."""
        worker = self._worker
        if worker.starting:
            self._lowest_started = worker.starting[-1].host.origin.priority
        queue = worker.dispatcher.queue
        bar = queue[0][2].origin.priority if queue else self._lowest_started
        if bar != self._checked_above:
            self._checked_above = bar
            batch.claim = Claim(self._run_lanes, min(worker.dispatcher.slots, _MOST_AT_ONCE), above=bar)

    def _has_room(self, lane: str) -> bool:
        side = self._overflow.get(lane)
        gate = side and self._worker.gates.gates.get(side.limit)
        return not gate or len(gate.runs) < self._few_at(gate)

    def _few_at(self, gate: Gate) -> int:
        """Enough waiting runs to keep a limit in use while more are fetched."""
        return min(2 * gate.need.capacity, self._worker.dispatcher.slots) + 20

    def _on_timer(self) -> None:
        self._timer = None
        self._worker.look()
