"""Limits for runs that have no store. They hold across every such run in the process."""

from collections import Counter
from heapq import heappop, heappush
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from fanin.runtime.execution.dispatcher import Dispatcher
from fanin.runtime.execution.gates import Gates
from fanin.stores.batch import Ask, Need


class PermitTable:
    def __init__(self) -> None:
        self.lock = Lock()
        self.refused: dict[LocalGates, None] = {}
        self._used: Counter[str] = Counter()
        self._held: dict[tuple[str, str], Need] = {}
        self._lingering: list[tuple[float, str]] = []

    def free(self, permits: list[tuple[str, str]], now: float) -> None:
        for permit in permits:
            need = self._held.pop(permit)
            heappush(self._lingering, (now + need.linger, need.key))
        while self._lingering and self._lingering[0][0] <= now:
            key = heappop(self._lingering)[1]
            self._used[key] -= 1
            if not self._used[key]:
                del self._used[key]

    def grant(self, ask: Ask) -> bool:
        if any(self._used[need.key] >= need.capacity for need in ask.needs):
            return False
        for need in ask.needs:
            self._used[need.key] += 1
            self._held[ask.holder, need.key] = need
        return True

    def next_expiry(self, now: float) -> float | None:
        return self._lingering[0][0] - now if self._lingering else None


# One table for each clock, so that a test's virtual time leaves no permits lingering for the next.
_tables: WeakKeyDictionary[Any, PermitTable] = WeakKeyDictionary()


class LocalGates(Gates):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher, self._schedule)
        self._table = _tables.setdefault(getattr(dispatcher.clock, "__self__", PermitTable), PermitTable())
        self._scheduled = False

    def settle(self) -> None:
        """Give back what was freed, and ask for what is wanted."""
        table, dispatcher = self._table, self._dispatcher
        self._scheduled = False
        freed, self.freed = self.freed, []
        asks = self.asks(max(min(dispatcher.free, 1000), 1))
        with table.lock:
            now = dispatcher.clock()
            table.free(freed, now)
            others = [other for other in table.refused if other is not self] if freed else []
            for other in others:
                del table.refused[other]
            granted = [ask.holder for ask in asks if table.grant(ask)]
            if refused := len(granted) < len(asks):
                table.refused[self] = None
            permit_in = table.next_expiry(now) if refused else None
        for other in others:
            other._dispatcher.from_any_thread(other.reopen)
        self.answer(granted, permit_in)
        dispatcher.pump()
        if self.open and dispatcher.free > len(dispatcher.queue):
            self._schedule()

    def nudge(self) -> None:
        """A slot has come free."""
        if self.open:
            self._schedule()

    def _schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._dispatcher.loop.call_soon(self.settle)
