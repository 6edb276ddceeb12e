"""Reading a run's data: its input, results and payload."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from fanin.core.facts import Facts
from fanin.core.payload import EVERYONE, NOBODY, Writers
from fanin.core.status import DONE, NAMES, UNDONE
from fanin.runtime.context import NotDone
from fanin.runtime.origin import Origin
from fanin.runtime.program import Program


class View:
    def __init__(self, facts: Facts, program: Program, origin: Origin) -> None:
        self.facts = facts
        self.program = program
        self.origin = origin

    @property
    def held_input(self) -> Any:
        return self.facts.input[0] if self.facts.input else self.origin.input

    @cached_property
    def input_fields(self) -> Mapping[str, Any]:
        return self.program.values.fields(self.held_input)

    @cached_property
    def _item_lists(self) -> dict[int, Sequence[Any] | None]:
        return {}

    def result(self, step: int, *, undone: bool = False, plain: bool = False) -> Any:
        """With `undone`, what a step returned before it was undone counts too."""
        facts, values = self.facts, self.program.values
        status = facts.status[step]
        if status != DONE and not (undone and status == UNDONE):
            name = facts.plan.names[step]
            raise NotDone(f'Step "{name}" is {NAMES[status]}, so it has no result. Pass a default to allow for that.')
        if step in facts.plan.shape.maps:
            held = self.held_items(step) or ()
            return [values.plain(item) if plain else values.result(step, item) for item in held]
        return values.plain(facts.results[step]) if plain else values.result(step, facts.results[step])

    def held_items(self, step: int) -> Sequence[Any] | None:
        """A done step's result as a list of held values, or `None` if it is not a list."""
        if step not in self._item_lists:
            facts = self.facts
            if step in facts.plan.shape.maps:
                nodes = facts.items[step]
                self._item_lists[step] = facts.results[nodes.start : nodes.stop]
            else:
                self._item_lists[step] = self.program.values.items(step, facts.results[step])
        return self._item_lists[step]

    def item(self, node: int) -> Any:
        """The input of one item of a map."""
        facts, values = self.facts, self.program.values
        maps = facts.plan.shape.maps
        step = facts.step_of(node)
        over = maps[step]
        held = (self.held_items(over) or ())[node - facts.items[step].start]
        return values.result(over, held) if over in maps else values.item(over, held)

    def writers_seen_by(self, node: int) -> Writers:
        facts = self.facts
        if not facts.has_writes:
            return NOBODY
        return (facts.payload.through if facts.is_undo(node) else facts.payload.before)(facts.step_of(node))

    def held_value(self, seen: Writers, key: str) -> Any:
        """Raises `KeyError` if the payload lacks the key."""
        if seen != NOBODY:
            try:
                return self.facts.payload.get(seen, key)
            except KeyError:
                pass
        return self.input_fields[key]

    def payload_keys(self, seen: Writers) -> list[str]:
        written = () if seen == NOBODY else self.facts.payload.keys(seen)
        return list(dict.fromkeys((*self.input_fields, *written)))

    def held_payload(self) -> dict[str, Any]:
        seen = EVERYONE if self.facts.has_writes else NOBODY
        return {key: self.held_value(seen, key) for key in self.payload_keys(seen)}
