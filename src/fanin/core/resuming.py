"""What a resume runs again, and how a journal carries over to another graph."""

from collections.abc import Iterable, Iterator

from fanin.core import records as r
from fanin.core.facts import Facts
from fanin.core.records import Record
from fanin.core.status import BLOCKED, CANCELLED, UNDONE
from fanin.definition.plan import Plan


def cleanup_that_ran(facts: Facts) -> list[int]:
    return sorted(step for step in facts.plan.cleanup if facts.started[step])


def resumption(facts: Facts, chosen: Iterable[int], token: str | None, now: float) -> Record:
    """Reset the chosen steps, those that failed the run, were cancelled or were undone, and all downstream."""
    plan, status = facts.plan, facts.status
    afresh = {*chosen, *(step for step in range(plan.size) if status[step] == UNDONE)}
    unfinished = {*facts.blamed, *(step for step in range(plan.size) if status[step] == CANCELLED)}
    stack = [*afresh, *unfinished]
    while stack:
        for dependent in plan.dependents[stack.pop()]:
            if dependent not in afresh:
                afresh.add(dependent)
                stack.append(dependent)
    kept_maps = {step for step in unfinished - afresh if step in facts.items and step not in plan.cleanup}
    # A step that is still blocked will be found so again. After an upgrade, what blocked it may be gone.
    blocked = {step for step in range(plan.size) if status[step] == BLOCKED}
    return r.RESUME, r.RUN, now, (token, sorted((afresh | unfinished | blocked) - kept_maps), sorted(kept_maps))


def carried_over(records: Iterable[Record], old: Plan, new: Plan, *, running: bool) -> Iterator[Record]:
    """The records of the steps that both graphs have, by name and kind, under their new numbers."""
    numbers = {r.RUN: r.RUN}
    for step, name in enumerate(old.names):
        if name in new.index and old.shape.kind(step) == new.shape.kind(new.index[name]):
            numbers[step] = new.index[name]
    old_size, new_size = old.size, new.size
    for kind, node, time, data in records:
        if kind in (r.EXPAND, r.UNDO):
            count = data if kind == r.EXPAND else 1
            if node in numbers:
                numbers.update(zip(range(old_size, old_size + count), range(new_size, new_size + count), strict=True))
                new_size += count
            old_size += count
        elif kind == r.RESUME:
            data = (data[0], *([numbers[step] for step in steps if step in numbers] for steps in data[1:]))
        if node in numbers:
            if kind != r.ORIGIN:
                yield kind, numbers[node], time, data
        elif kind == r.BLAME and running:
            # The run must still end as failed, and a later resume clears this.
            yield r.ABORT, r.RUN, time, ("RunFailed", f'the removed step "{old.names[node]}" had failed', "")
