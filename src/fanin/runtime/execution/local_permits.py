"""Limits for runs that have no store. They hold across every such run in the process."""

from collections.abc import Iterable
from contextlib import suppress
from heapq import heappop, heappush
from threading import RLock
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from fanin.runtime.execution.dispatcher import Dispatcher
from fanin.runtime.execution.gates import Gate, Gates, Permit
from fanin.runtime.execution.needs import Needs, holder_name
from fanin.stores.batch import Need

if TYPE_CHECKING:
    from fanin.runtime.execution.host import Host


class PermitTable:
    """Runs that were refused stand in line for a key. Only the first is told of a change, and it tells the next."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.holders: dict[str, dict[str, None]] = {}
        self._expiries: list[tuple[float, str]] = []
        self._lingering: dict[str, list[float]] = {}
        self._lines: dict[str, dict[LocalGates, None]] = {}

    def take(self, holder: str, needs: Needs, now: float) -> Need | None:
        """Take all of these permits, or return the first for which there is no room."""
        while self._expiries and self._expiries[0][0] <= now:
            key = heappop(self._expiries)[1]
            heappop(self._lingering[key])
            if not self._lingering[key]:
                del self._lingering[key]
        for need in needs:
            if len(self.holders.get(need.key, ())) + len(self._lingering.get(need.key, ())) >= need.capacity:
                return need
        for need in needs:
            self.holders.setdefault(need.key, {})[holder] = None
        return None

    def free(self, holder: str, need: Need, now: float) -> None:
        _remove(self.holders, need.key, holder)
        if need.linger:
            heappush(self._expiries, (now + need.linger, need.key))
            heappush(self._lingering.setdefault(need.key, []), now + need.linger)
        else:
            self._tell_first(need.key)

    def next_expiry(self, need: Need, now: float) -> float:
        return self._lingering[need.key][0] - now if need.key in self._lingering else need.linger

    def join(self, key: str, gates: LocalGates) -> bool:
        """Returns whether it is first in line."""
        line = self._lines.setdefault(key, {})
        line[gates] = None
        return next(iter(line)) is gates

    def leave(self, key: str, gates: LocalGates) -> None:
        if gates in (line := self._lines.get(key, {})):
            was_first = next(iter(line)) is gates
            _remove(self._lines, key, gates)
            if was_first:
                self._tell_first(key)

    def _tell_first(self, key: str) -> None:
        while (line := self._lines.get(key)) and not (first := next(iter(line))).poke(key):
            _remove(self._lines, key, first)


def _remove[T](groups: dict[str, dict[T, None]], key: str, member: T) -> None:
    del groups[key][member]
    if not groups[key]:
        del groups[key]


# One table for each clock, so that a test's virtual time leaves no permits lingering for the next.
_tables: WeakKeyDictionary[Any, PermitTable] = WeakKeyDictionary()


class LocalGates(Gates):
    """An open gate lets one node through at a time, and the next follows when that one has asked."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher)
        self._table = _tables.setdefault(getattr(dispatcher.clock, "__self__", PermitTable), PermitTable())
        self._gates: dict[str, Gate] = {}
        self._open: dict[Gate, None] = {}
        self._poked: set[str] = set()
        self._lined_up: set[str] = set()

    def line_up(self, host: Host, node: int) -> None:
        if self._dispatcher.bounded:
            super().line_up(host, node)
        elif (needs := host.needs_of(node)) is not None:
            if needs:
                # A queue that never lacks slots keeps no order, but a gate does.
                self._wait(self._gate(needs[0]), host, node)
            else:
                super().line_up(host, node)

    def admit(self, host: Host, node: int, needs: Needs) -> Permit | None:
        gates = [gate for need in needs if (gate := self._gates.get(need.key))]
        permit = None
        if shut := next((gate for gate in gates if gate.shut), None):
            self._wait(shut, host, node)
        else:
            permit = self._ask(host, node, needs)
        self._let_through(gates)
        return permit

    def free(self, holder: str, needs: Needs) -> None:
        with self._table.lock:
            for need in needs:
                self._table.free(holder, need, self._dispatcher.clock())
        # At once, so that a waiting node does not lose the slot that has just come free to a later one.
        for need in needs:
            if need.key in self._poked:
                self._reopen(need.key)

    def holders(self) -> dict[str, list[str]]:
        with self._table.lock:
            return {key: list(self._table.holders.get(key, ())) for key in self._gates}

    def poke(self, key: str) -> bool:
        """From any thread: this key may have room. Returns False if the run's event loop is closed."""
        with suppress(RuntimeError):
            if not self._poked:
                self._dispatcher.loop.call_soon_threadsafe(self._try_again)
            self._poked.add(key)
            return True
        return False

    def nudge(self) -> None:
        """Slots may have come free."""
        if self._open:
            self._let_through(list(self._open))

    def close(self) -> None:
        for gate in self._gates.values():
            gate.stop_timer()
        self._gates.clear()
        self._open.clear()
        self._leave_lines(list(self._lined_up))

    def _gate(self, need: Need) -> Gate:
        if (gate := self._gates.get(need.key)) is None:
            gate = self._gates[need.key] = Gate(need)
            self._open[gate] = None
        return gate

    def _ask(self, host: Host, node: int, needs: Needs) -> Permit | None:
        table, holder, now = self._table, holder_name(host, node), self._dispatcher.clock()
        with table.lock:
            if (full := table.take(holder, needs, now)) is None:
                return Permit(self, holder, needs)
            gate = self._gate(full)
            if table.join(full.key, self) and full.linger:
                gate.stop_timer()
                delay = max(table.next_expiry(full, now), 0.001)
                gate.timer = self._dispatcher.loop.call_later(delay, self._on_timer, full.key)
        gate.shut = True
        self._open.pop(gate, None)
        self._lined_up.add(full.key)
        self._wait(gate, host, node)
        return None

    def _let_through(self, gates: Iterable[Gate]) -> None:
        for gate in gates:
            if not gate.shut:
                gate.let_through(1)
                if not gate.queue:
                    del self._open[gate], self._gates[gate.need.key]

    def _reopen(self, key: str) -> None:
        if gate := self._gates.get(key):
            gate.stop_timer()
            gate.shut = False
            self._open[gate] = None

    def _on_timer(self, key: str) -> None:
        with self._table.lock:
            self.poke(key)

    def _try_again(self) -> None:
        with self._table.lock:
            keys, self._poked = self._poked, set()
        for key in keys:
            self._reopen(key)
        self.nudge()
        self._dispatcher.pump()
        self._leave_lines(key for key in keys if not (key in self._gates and self._gates[key].shut))

    def _leave_lines(self, keys: Iterable[str]) -> None:
        with self._table.lock:
            for key in keys:
                self._lined_up.discard(key)
                self._table.leave(key, self)
