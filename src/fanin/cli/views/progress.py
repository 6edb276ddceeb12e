"""A run under way: redrawn in place on a terminal, and anywhere else one line for each change."""

import sys
from datetime import UTC, datetime
from itertools import islice

from fanin import RunState, StepStatus, Transition
from fanin.cli import streams
from fanin.cli.lines import Line, line, say
from fanin.cli.text import counted, printable, shortened, span
from fanin.cli.views.outcome import headline
from fanin.cli.views.steps import UNENDED, StepTable, note, waits_for_a_slot

_MOST_ROWS = 20
_MOST_ITEM_LINES = 20
_BAR = 40


class Progress:
    """Shows nothing but what it is told to."""

    pause = 0.5

    def tell(self, *lines: Line) -> None:
        say(*lines)

    def look(self, state: RunState) -> None: ...
    def close(self, state: RunState | None) -> None: ...


class LiveProgress(Progress):
    pause = 0.1

    def __init__(self, steps: StepTable) -> None:
        from fanin.cli.region import Region

        self._steps = steps
        self._region = Region()

    def look(self, state: RunState) -> None:
        rows = self._steps.lines(state, max(min(self._region.height - 4, _MOST_ROWS), 2))
        hindrance = [line((reason, "yellow"))] if (reason := _hindrance(state)) else []
        self._region.draw([headline(state), _bar(state), *hindrance, *rows])

    def close(self, state: RunState | None) -> None:
        self._region.close()
        if state and len(state.steps) <= _MOST_ROWS:
            say(line(), *self._steps.lines(state, 2 * _MOST_ROWS))


class PlainProgress(Progress):
    def __init__(self, steps: StepTable, began: datetime) -> None:
        self._steps = steps
        self._began = began
        self._started: dict[str, datetime] = {}
        self._told: dict[str | None, tuple[str, datetime]] = {}
        self._item_lines = 0
        self._unwritten: list[str] = []

    def tell(self, *lines: Line) -> None:
        self.flush()
        say(*lines)

    def hear(self, change: Transition) -> None:
        """Items are told of only where they go wrong, and then only the first few."""
        if change.item is not None:
            self._item_lines += bool(change.error)
            if not change.error or self._item_lines > _MOST_ITEM_LINES:
                return
        if change.step is None or change.at < self._began or change.status is StepStatus.PENDING:
            return
        name = change.step if change.item is None else f"{change.step}[{change.item}]"
        name = f"{name} (undo)" if change.undo else name
        notes = []
        if change.status in UNENDED:
            self._started.setdefault(name, change.at)
        elif started := self._started.pop(name, None):
            notes.append(span((change.at - started).total_seconds()))
        if change.attempt > 1:
            notes.append(f"attempt {change.attempt}")
        if change.items is not None:
            notes.append(counted(change.items, "item"))
        if change.reason:
            notes.append(change.reason)
        if change.error:
            notes.append(shortened(str(change.error), 200))
        self._add(change.at, change.status, name, "; ".join(notes))

    def look(self, state: RunState) -> None:
        """Tell what no transition does: how far a map is, and what a step waits for."""
        for step in islice(self._steps.at_hand(state), 5 * _MOST_ROWS):
            if (said := note(step)) and not waits_for_a_slot(step):
                self._add_if_new(step.name, step.status, step.name, said)
        if reason := _hindrance(state):
            self._add_if_new(None, state.status, state.workflow, reason)
        self.flush()

    def flush(self) -> None:
        lines, self._unwritten = self._unwritten, []
        streams.write("".join(lines))

    def close(self, state: RunState | None) -> None:
        self.flush()

    def _add_if_new(self, key: str | None, status: str, name: str, said: str) -> None:
        """The longer a run lasts, the less often, so that a map of an hour does not fill a log."""
        now, (before, at) = datetime.now(UTC), self._told.get(key, ("", self._began))
        if said != before and (not before or (now - at) * 5 > now - self._began or (now - at).seconds >= 60):
            self._told[key] = said, now
            self._add(now, status, name, said)

    def _add(self, at: datetime, status: str, name: str, said: str) -> None:
        text = f"{(at - self._began).total_seconds():7.2f}s  {status!s:<9}  {name}  {said}"
        self._unwritten.append(printable(text.rstrip()) + "\n")


def _hindrance(state: RunState) -> str | None:
    """Why the run is not moving, unless that is about a step and so is told with the step."""
    return wait.reason if (wait := state.wait) and wait.step is None else None


def _bar(state: RunState) -> Line:
    """A map under way counts for the share of its items that have ended."""
    ended: float = sum(count for status, count in state.counts.items() if status not in UNENDED)
    for name in state.active_steps[:_MOST_ROWS]:
        if counts := state.steps[name].item_counts:
            ended += sum(count for status, count in counts.items() if status not in UNENDED) / sum(counts.values())
    share = ended / len(state.steps)
    full, empty = ("━", "─") if sys.stdout.encoding.lower().startswith("utf") else ("#", "-")
    filled = int(share * _BAR)
    return line((full * filled, "cyan"), (empty * (_BAR - filled), "dim"), f" {int(share * 100)}%")
