"""A run's steps as a table. Where they do not fit, those that need attention come first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from fanin import RunState, StepState, StepStatus, WaitKind
from fanin.cli.lines import Line, Part, line, status_part, table
from fanin.cli.text import counted, listed, shortened, since, span, tally

UNENDED = (StepStatus.PENDING, StepStatus.RUNNING, StepStatus.WAITING)
_NOTABLE = (StepStatus.FAILED, StepStatus.WAITING, StepStatus.RUNNING)
_MOST_ITEMS = 5
_HALF_NAME = 18


class StepTable:
    """For the states of one run. It remembers the graph, which is costly to ask for again."""

    def __init__(self, state: RunState) -> None:
        self._sources: dict[str, list[str]] = defaultdict(list)
        graph = state.graph()
        self._signals = [node.name for node in graph.nodes if node.kind == "wait"]
        for edge in graph.edges:
            self._sources[edge.target].append(edge.source)

    def awaiting_signals(self, state: RunState) -> list[StepState]:
        return [step for name in self._signals if (step := state.steps[name]).status is StepStatus.WAITING]

    def lines(self, state: RunState, most: int | None, *, timed: bool = False) -> list[Line]:
        """At most this many lines. `timed` adds a header, and each step's attempts and start."""
        steps = state.steps
        whole = most is None or len(steps) <= most
        chosen = list(steps.values()) if whole else self._most_urgent(state, (most or 1) - 1)
        spare = None if most is None else most - len(chosen)
        rows = []
        if not whole and most:
            # Items and undos of the first steps are worth more than further steps.
            rows = list(islice((row for step in chosen for row in (step, *parts_of(step, _MOST_ITEMS))), most - 1))
        for step in chosen if whole else ():
            parts = list(islice(parts_of(step, None if most is None else _MOST_ITEMS), spare))
            spare = None if spare is None else spare - len(parts)
            rows += (step, *parts)
        lines = timeline(state, rows) if timed else table(map(_brief_row, rows), indent="  ")
        if left_out := len(steps) - sum(step.kind not in ("item", "undo") for step in rows):
            lines.append(line((f"  and {counted(left_out, 'more step')}", "dim")))
        return lines

    def at_hand(self, state: RunState) -> Iterator[StepState]:
        """The steps that have begun, or that wait for something other than a step."""
        unended = {name: step for name, step in state.steps.items() if step.status in UNENDED}
        for name, step in unended.items():
            if step.status is not StepStatus.PENDING or unended.keys().isdisjoint(self._sources.get(name, ())):
                yield step

    def _most_urgent(self, state: RunState, most: int) -> list[StepState]:
        groups: dict[StepStatus, list[StepState]] = defaultdict(list)
        for step in state.steps.values():
            if (status := step.status) is StepStatus.DONE and step.undo:
                groups[StepStatus.RUNNING].append(step)
            elif status is not StepStatus.PENDING:
                groups[status].append(step)
        groups[StepStatus.PENDING] = [step for step in self.at_hand(state) if step.status is StepStatus.PENDING]
        active = [groups.pop(status, []) for status in (*_NOTABLE, StepStatus.PENDING)]
        # Each kind gets a share, so that a hundred running steps cannot hide one that waits.
        share = max(most // max(sum(map(bool, active)), 1), 1)
        done = sorted(groups.pop(StepStatus.DONE, []), key=lambda step: step.finished_at or state.created_at)
        *begun, pending = active
        # Running steps beyond their share say more than a long row of steps that wait for a slot.
        room = max(most - sum(min(len(group), share) for group in begun[:-1]) - min(len(pending), share, 3), share)
        ranked = [
            *(group[:share] for group in begun[:-1]),
            begun[-1][:room],
            pending[:share],
            *groups.values(),
            done[::-1],
        ]
        return list(islice((step for group in ranked for step in group), most))


def parts_of(step: StepState, most_items: int | None) -> Iterator[StepState]:
    """Its undo, and its items: all of them, or a few of those that failed or are under way."""
    if undo := step.undo:
        yield undo
    if most_items is None:
        yield from step.items
    elif step.kind == "map":
        counts = step.item_counts
        notable = (item for status in _NOTABLE if status in counts for item in step.items_with(status))
        yield from islice(notable, most_items)
        if StepStatus.PENDING in counts and StepStatus.RUNNING in counts:
            following = step.items_with(StepStatus.PENDING)[0]
            if not waits_for_a_slot(following):
                yield following


def waits_for_a_slot(step: StepState) -> bool:
    """Which is too ordinary to tell."""
    return (wait := step.wait) is not None and wait.kind is WaitKind.SLOT


def note(step: StepState) -> str:
    """What the status alone does not say."""
    notes = []
    if step.kind == "map" and (counts := step.item_counts):
        notes.append(f"{counted(sum(counts.values()), 'item')}: {tally(counts)}")
    if reason := step.reason:
        notes.append(reason)
    elif children := step.children:
        notes.append(f"child {listed(children, 2)}")
    if error := step.error:
        notes.append(shortened(str(error), 200))
    if crashes := step.crashes:
        notes.append(f"lost its worker {counted(crashes, 'time')}")
    return "; ".join(notes)


def timeline(state: RunState, steps: Iterable[StepState]) -> list[Line]:
    created = state.created_at

    def row(step: StepState) -> list[Part]:
        offset = f"+{span((started - created).total_seconds())}" if (started := step.started_at) else ""
        return [_label(step), status_part(step.status), str(step.attempts or ""), offset, _time(step), note(step)]

    return table(map(row, steps), ("STEP", "STATUS", "ATTEMPTS", "START", "TIME", "NOTE"), "  ")


def _brief_row(step: StepState) -> list[Part]:
    notes = (f"attempt {step.attempts}" if step.attempts > 1 else "", note(step))
    name = _label(step)
    if len(name) > 2 * _HALF_NAME + 3:
        name = f"{name[:_HALF_NAME]}...{name[-_HALF_NAME:]}"  # Names often differ only at their end.
    return [name, status_part(step.status), _time(step), ("; ".join(filter(None, notes)), "dim")]


def _label(step: StepState) -> str:
    return f"  {step.name}" if step.kind in ("item", "undo") else step.name


def _time(step: StepState) -> str:
    return span(since(started) if step.status in UNENDED and (started := step.started_at) else step.duration)
