"""Who wrote which payload key, and who may see it.

Writers are numbered as they finish. A step sees the set of writers among its ancestors.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from fanin.core.number_sets import EMPTY, EVERY_NUMBER, NumberSet, includes, members, only, union
from fanin.definition.plan import Plan

type Writers = NumberSet

NOBODY: Writers = EMPTY
EVERYONE: Writers = EVERY_NUMBER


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
            if (writers := self._by_key.get(key)) and not includes(self.before(step), writers[-1]):
                return key, self._writes[writers[-1]][0]
        return None

    def get(self, seen: Writers, key: str) -> Any:
        """The last value that these writers gave the key. Raises `KeyError` if none did."""
        # The writers of one key are each other's ancestors, so those that can be seen come first.
        writers = self._by_key[key]
        visible = len(writers)
        if not includes(seen, writers[visible - 1]):
            visible = bisect_left(writers, True, key=lambda writer: not includes(seen, writer))
        if not visible:
            raise KeyError(key)
        return self._writes[writers[visible - 1]][2][key]

    def keys(self, seen: Writers) -> list[str]:
        """Goes through the writers or through the keys, whichever are fewer."""
        most = len(self._by_key)
        if seen != EVERYONE and len(few := list(islice(members(seen), most))) < most:
            return list({key: None for writer in few for key in self._writes[writer][2]})
        # A handler's thread may call this while the event loop adds a key, so it reads a copy.
        return [key for key, writers in self._by_key.copy().items() if includes(seen, writers[0])]

    def _union(self, steps: Iterable[int]) -> Writers:
        """The writers among these steps and their ancestors."""
        seen = NOBODY
        for step in steps:
            seen = union(seen, self._ancestors[step])
            for writer in self._by_step.get(step, ()):
                seen = union(seen, only(writer))
        return seen
