"""Where nodes wait for the permits of shared limits, holding no slot."""

import json
from asyncio import TimerHandle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

from fanin.definition.durations import seconds
from fanin.definition.handlers import arguments_taken
from fanin.definition.policies import Limit
from fanin.runtime.context import Context
from fanin.runtime.execution.dispatcher import Dispatcher, Entry
from fanin.runtime.execution.scope import ReadOnlyScope
from fanin.runtime.origin import digest, new_id
from fanin.stores.batch import Ask, Need

if TYPE_CHECKING:
    from fanin.runtime.execution.host import Host

type Needs = tuple[Need, ...]


def needs_of(limits: Sequence[Limit], host: Host, node: int) -> Needs:
    """A limit's `key` is user code, so this may raise anything."""
    return tuple({need.key: need for limit in limits for need in _needs(limit, host, node)}.values())


def _needs(limit: Limit, host: Host, node: int) -> Iterator[Need]:
    name = [limit.name]
    if limit.key is not None:
        key: Any = limit.key
        count = arguments_taken(key, 2) or 0
        items = (host.item(node),) if count == 2 and host.facts.item_index(node) is not None else (None,)
        value = str(key(*(Context(ReadOnlyScope(host, node)), *items)[:count]))
        name.append(value if len(value) <= 100 else f"{value[:60]}...{digest(value)}")
    if limit.concurrency is not None:
        yield Need(json.dumps(["concurrency", *name]), limit.concurrency)
    if limit.rate is not None:
        yield Need(json.dumps(["rate", *name]), limit.rate, seconds(limit.per))


def describe_limit(key: str) -> str:
    kind, name, *value = json.loads(key)
    return f'the {kind} limit "{name}"' + (f' for "{value[0]}"' if value else "")


def describe_holder(holder: str) -> str:
    run, label, _ = json.loads(holder)
    return f'"{label}" of run {run}'


class Permit:
    def __init__(self, gates: Gates, holder: str, needs: Needs) -> None:
        self._gates = gates
        self._holder = holder
        self.needs = needs

    def launched(self) -> None:
        """A rate counts starts, so its window opens now."""
        self._give_back([need for need in self.needs if need.linger])

    def release(self) -> None:
        self._give_back(self.needs)

    def _give_back(self, needs: Sequence[Need]) -> None:
        if needs:
            self.needs = tuple(need for need in self.needs if need not in needs)
            self._gates.free(self._holder, needs)


class Gate:
    """The nodes that need one set of permits, in their order."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self.queue: list[Entry] = []
        self.runs: Counter[Host] = Counter()

    def push(self, entry: Entry) -> None:
        heappush(self.queue, entry)
        self.runs[entry[2]] += 1

    def pop(self) -> Entry:
        entry = heappop(self.queue)
        self.runs[entry[2]] -= 1
        if not self.runs[entry[2]]:
            del self.runs[entry[2]]
        return entry


class Gates:
    """Its owner carries `freed` and `asks()` to wherever permits are kept, and brings back the `answer`.

    A gate that was refused stays shut until something suggests that a permit is free.
    """

    def __init__(self, dispatcher: Dispatcher, on_change: Callable[[], None]) -> None:
        self._dispatcher = dispatcher
        self._on_change = on_change
        self.gates: dict[Needs, Gate] = {}
        self.open: dict[Gate, None] = {}
        self._shut: dict[str, set[Gate]] = {}
        self._asking: dict[str, tuple[Gate, Entry]] = {}
        self._reopened: set[str] | None = set()
        """The keys freed since the last question, or `None` if any may have been."""
        self._timer: TimerHandle | None = None
        self.freed: list[tuple[str, str]] = []

    def wait(self, entry: Entry, needs: Needs) -> Gate:
        if (gate := self.gates.get(needs)) is None:
            gate = self.gates[needs] = Gate(needs)
            self.open[gate] = None
        gate.push(entry)
        self._on_change()
        return gate

    def free(self, holder: str, needs: Sequence[Need]) -> None:
        self.freed += ((holder, need.key) for need in needs)
        self.reopen(need.key for need in needs)
        self._on_change()

    def reopen(self, keys: Iterable[str] | None = None) -> None:
        """With no keys, every gate."""
        if keys is None:
            self._reopened = None
        for key in list(self._shut) if keys is None else keys:
            if self._asking and self._reopened is not None:
                self._reopened.add(key)
            for gate in self._shut.pop(key, ()):
                if self.gates.get(gate.needs) is gate:
                    self.open[gate] = None
                    self._on_change()

    def asks(self, most: int) -> list[Ask]:
        """Requests for the nodes that are first in line, no more than could be granted."""
        asks: list[Ask] = []
        self._reopened = set()
        for gate in list(self.open):
            room = min(most - len(asks), *(need.capacity for need in gate.needs))
            asked = len(asks)
            while gate.queue and len(asks) - asked < room:
                _, node, host = entry = gate.pop()
                if host.wants(node):
                    holder = json.dumps([host.origin.id, host.facts.label(node), new_id(0)[11:]])
                    self._asking[holder] = gate, entry
                    asks.append(Ask(holder, gate.needs))
                else:
                    host.dismiss(node)
            del self.open[gate]
            if gate.queue or len(asks) > asked:
                self.open[gate] = None  # At the back, so that gates take turns.
            else:
                del self.gates[gate.needs]
            if len(asks) >= most:
                break
        return asks

    def answer(self, granted: Iterable[str], permit_in: float | None) -> None:
        asking, self._asking = self._asking, {}
        for holder in granted:
            gate, (_, node, host) = asking.pop(holder)
            host.permits[node] = Permit(self, holder, gate.needs)
            self._dispatcher.add_first(host, node)
        for gate, entry in asking.values():
            gate.push(entry)
            # A permit that was freed while the question was on its way must not go unnoticed.
            if self._reopened is not None and self._reopened.isdisjoint(need.key for need in gate.needs):
                self._shut_gate(gate)
        if permit_in is not None:
            self.reopen_in(permit_in)

    def stand_back(self, delay: float) -> None:
        """Ask for nothing until this time has passed, or another worker frees a permit."""
        for gate in list(self.open):
            self._shut_gate(gate)
        self.reopen_in(delay)

    def _shut_gate(self, gate: Gate) -> None:
        self.open.pop(gate, None)
        for need in gate.needs:
            self._shut.setdefault(need.key, set()).add(gate)

    def reopen_in(self, delay: float) -> None:
        loop = self._dispatcher.loop
        if self._timer is None or self._timer.when() > loop.time() + delay:
            self.close()
            self._timer = loop.call_later(max(delay, 0.001), self._on_timer)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _on_timer(self) -> None:
        self._timer = None
        self.reopen()
