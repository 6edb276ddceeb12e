"""Where nodes wait for the permits of shared limits, holding no slot.

A node asks for its permits when its turn for a slot comes, so limits leave the order of steps alone. It gets all of
them or none, which rules out deadlock. If one limit is full, the node waits at that limit's gate, and from there it
goes back to the dispatcher's queue to ask again.
"""

from asyncio import TimerHandle
from collections import Counter
from heapq import heapify, heappop, heappush
from typing import TYPE_CHECKING

from fanin.core import records
from fanin.runtime.execution.dispatcher import Dispatcher, Entry
from fanin.runtime.execution.needs import Needs
from fanin.stores.batch import Need

if TYPE_CHECKING:
    from fanin.runtime.execution.host import Host


class Permit:
    def __init__(self, gates: Gates, holder: str, needs: Needs) -> None:
        self._gates = gates
        self._holder = holder
        self._needs = needs

    def launched(self) -> None:
        """A rate counts starts, so its window opens now."""
        if rates := tuple(need for need in self._needs if need.linger):
            self._needs = tuple(need for need in self._needs if not need.linger)
            self._gates.free(self._holder, rates)

    def revoke(self) -> bool:
        """It was never granted. Returns False if it has been released already."""
        needs, self._needs = self._needs, ()
        return bool(needs)

    def release(self) -> None:
        needs, self._needs = self._needs, ()
        if needs:
            self._gates.free(self._holder, needs)


class Gate:
    """The nodes that wait for one limit, in their order."""

    shut = False
    """Whether the limit was full when last asked for, and nothing suggests that this has changed."""
    timer: TimerHandle | None = None
    _stale = 0

    def __init__(self, need: Need) -> None:
        self.need = need
        self.queue: list[Entry] = []
        self.runs: Counter[Host] = Counter()

    def push(self, host: Host, node: int) -> None:
        heappush(self.queue, (host.place + host.program.places[host.facts.step_of(node)], node, host))
        self.runs[host] += 1
        host.waits_at.add(self)

    def let_through(self, count: int) -> None:
        while count > 0 and self.queue:
            _, node, host = heappop(self.queue)
            if host not in self.runs:
                self._stale -= 1
                continue
            self.runs[host] -= 1
            if not self.runs[host]:
                self.forget(host)
            if host.wants(node):
                host.dispatcher.add(host, (node,))
                count -= 1
            else:
                host.dismiss(node)

    def forget(self, host: Host) -> None:
        host.waits_at.discard(self)
        self._stale += self.runs.pop(host)
        if self._stale * 2 > len(self.queue):
            self.queue, self._stale = [entry for entry in self.queue if entry[2] in self.runs], 0
            heapify(self.queue)

    def stop_timer(self) -> None:
        if self.timer:
            self.timer.cancel()
            self.timer = None


class Gates:
    """Subclasses know where permits are kept: in this process, or in a store."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def admit(self, host: Host, node: int, needs: Needs) -> Permit | None:
        """The node has a slot within reach. Without a permit now, it will come through the queue again."""
        raise NotImplementedError

    def free(self, holder: str, needs: Needs) -> None:
        raise NotImplementedError

    def line_up(self, host: Host, node: int) -> None:
        """Queue a node that has limits."""
        self._dispatcher.add(host, (node,))

    def _wait(self, gate: Gate, host: Host, node: int) -> None:
        facts, keys = host.facts, [gate.need.key]
        gate.push(host, node)
        # One record on a map speaks for all of its items that wait for the same limit.
        step = facts.step_of(node)
        if facts.item_index(node) is not None and host.owns_run and not facts.detail(node).gates:
            node = step if facts.detail(step).gates in ((), keys) else node
        if facts.detail(node).gates != keys:
            host.note(records.GATE, node, keys)
