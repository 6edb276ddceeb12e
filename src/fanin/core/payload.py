"""Who wrote which payload key, and who may see it.

Writers are numbered as they finish. A step sees the writers among its ancestors, a set that is kept as a prefix
(all writers below this number) and a bit mask for those above, so a long chain costs nothing to describe.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fanin.definition.plan import Plan

type Writers = tuple[int, int]

NOBODY: Writers = (0, 0)


class Payload:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._writes: list[tuple[int, int, Mapping[str, Any]]] = []
        self._by_key: dict[str, list[int]] = {}
        self._by_step: dict[int, list[int]] = {}
        self._ancestors: dict[int, Writers] = {}

    def add(self, node: int, step: int, values: Mapping[str, Any]) -> None:
        writer = len(self._writes)
        self._writes.append((node, step, values))
        self._by_step.setdefault(step, []).append(writer)
        for key in values:
            self._by_key.setdefault(key, []).append(writer)

    def without(self, steps: set[int]) -> Payload:
        kept = Payload(self._plan)
        for node, step, values in self._writes:
            if step not in steps:
                kept.add(node, step, values)
        return kept

    def everyone(self) -> Writers:
        return len(self._writes), 0

    def before(self, step: int) -> Writers:
        """The writers among the ancestors of a step, all of which have ended."""
        known, waits = self._ancestors, self._plan.waits
        stack = [step]
        while stack:
            current = stack.pop()
            if current in known:
                continue
            if unknown := [source for source in waits[current] if source not in known]:
                stack += [current, *unknown]
            else:
                known[current] = self._union(waits[current])
        return known[step]

    def through(self, step: int) -> Writers:
        """The same, and the step itself."""
        self.before(step)
        return self._union((step,))

    def rival(self, step: int, keys: Iterable[str]) -> tuple[str, int] | None:
        """A key that this step may not write, with the node that wrote it and is not its ancestor."""
        for key in keys:
            if (writers := self._by_key.get(key)) and not _includes(self.before(step), writers[-1]):
                return key, self._writes[writers[-1]][0]
        return None

    def get(self, seen: Writers, key: str) -> Any:
        """The last value that these writers gave the key. Raises `KeyError` if none did."""
        # The writers of one key are each other's ancestors, so those that can be seen come first.
        writers = self._by_key[key]
        visible = bisect_left(writers, True, key=lambda writer: not _includes(seen, writer))
        if not visible:
            raise KeyError(key)
        return self._writes[writers[visible - 1]][2][key]

    def keys(self, seen: Writers) -> list[str]:
        prefix, bits = seen
        if prefix + bits.bit_count() < len(self._by_key):
            return list({key: None for writer in _members(seen) for key in self._writes[writer][2]})
        # A handler's thread may call this while the event loop adds a key, so it reads a copy.
        return [key for key, writers in self._by_key.copy().items() if _includes(seen, writers[0])]

    def _union(self, steps: Iterable[int]) -> Writers:
        sets = {self._ancestors[step] for step in steps}
        own = [writer for step in steps for writer in self._by_step.get(step, ())]
        if len(sets) == 1 and not own:
            return sets.pop()
        prefix = max((start for start, _ in sets), default=0)
        marks = bytearray(max(max(own, default=0) - prefix, 0) // 8 + 1)
        for place in (writer - prefix for writer in own if writer >= prefix):
            marks[place >> 3] |= 1 << (place & 7)
        bits = int.from_bytes(marks, "little")
        for start, more in sets:
            bits |= more >> (prefix - start)
        unbroken = (~bits & (bits + 1)).bit_length() - 1
        return prefix + unbroken, bits >> unbroken


def _includes(seen: Writers, writer: int) -> bool:
    return writer < seen[0] or bool(seen[1] >> (writer - seen[0]) & 1)


def _members(seen: Writers) -> Iterator[int]:
    prefix, bits = seen
    yield from range(prefix)
    digits = f"{bits:b}"[::-1]
    place = -1
    while (place := digits.find("1", place + 1)) >= 0:
        yield prefix + place
