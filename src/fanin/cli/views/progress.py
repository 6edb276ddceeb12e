"""A run under way: redrawn in place on a terminal, and anywhere else one line for each change."""

import sys
from datetime import datetime
from itertools import islice

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from fanin import RunState, StepStatus, Transition
from fanin.cli import streams
from fanin.cli.lines import console_on, line, say
from fanin.cli.text import printable, shortened, span
from fanin.cli.views.outcome import headline
from fanin.cli.views.steps import UNENDED, StepTable, note

_MOST_ROWS = 20
_MOST_ITEM_LINES = 20


class LiveProgress:
    pause = 0.1

    def __init__(self, steps: StepTable) -> None:
        self._steps = steps
        self._console = console_on(sys.stdout)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stderr=sys.stderr.isatty()
        )
        self._live.start()

    def tell(self, *lines: Text) -> None:
        for each in lines:
            self._console.print(each, soft_wrap=True)

    def look(self, state: RunState) -> None:
        rows = self._steps.lines(state, max(min(self._console.height - 5, _MOST_ROWS), 2))
        lines = [headline(state), *rows]
        if reason := _hindrance(state):
            lines.append(line((reason, "yellow")))
        for each in lines:
            each.no_wrap, each.overflow = True, "ellipsis"
        bar = ProgressBar(len(state.steps), _steps_ended(state), width=60, complete_style="cyan")
        self._live.update(Group(lines[0], bar, line(), *lines[1:]), refresh=True)

    def close(self, state: RunState | None) -> None:
        self._live.stop()
        if state and len(state.steps) <= _MOST_ROWS:
            say(*self._steps.lines(state, 2 * _MOST_ROWS))


class PlainProgress:
    pause = 0.5

    def __init__(self, steps: StepTable, began: datetime) -> None:
        self._steps = steps
        self._began = began
        self._started: dict[str, datetime] = {}
        self._notes: dict[str | None, str] = {}
        self._item_lines = 0
        self._unwritten: list[str] = []

    def tell(self, *lines: Text) -> None:
        self.flush()
        say(*lines)

    def hear(self, change: Transition) -> None:
        """Items are told of only where they go wrong, and then only the first few."""
        if change.step is None or change.at < self._began or change.status is StepStatus.PENDING:
            return
        name = f"{change.step} (undo)" if change.undo else change.step
        if change.item is not None:
            self._item_lines += bool(change.error)
            if not change.error or self._item_lines > _MOST_ITEM_LINES:
                return
            name = f"{name}[{change.item}]"
        notes = [f"attempt {change.attempt}" if change.attempt > 1 else None]
        if change.status in UNENDED:
            self._started.setdefault(name, change.at)
        elif started := self._started.pop(name, None):
            notes.insert(0, span((change.at - started).total_seconds()))
        notes.append(None if change.items is None else f"{change.items:,} items")
        notes += change.reason, shortened(str(change.error or ""), 200)
        self._add(change.at, change.status, name, "; ".join(filter(None, notes)))

    def look(self, state: RunState) -> None:
        """Tell what no transition does: how far a map is, and what a step waits for."""
        at_hand = list(islice((step for step in self._steps.at_hand(state) if note(step)), _MOST_ROWS))
        now, before = datetime.now().astimezone(), self._notes
        self._notes = {step.name: note(step) for step in at_hand}
        for step in at_hand:
            if (said := self._notes[step.name]) != before.get(step.name) and "waiting for a slot" not in said:
                self._add(now, step.status, step.name, said)
        if reason := _hindrance(state):
            self._notes[None] = reason
            if reason != before.get(None):
                self._add(now, state.status, state.workflow, reason)
        self.flush()

    def flush(self) -> None:
        lines, self._unwritten = self._unwritten, []
        streams.write("".join(lines))

    def close(self, state: RunState | None) -> None:
        self.flush()

    def _add(self, at: datetime, status: str, name: str, said: str) -> None:
        text = f"{(at - self._began).total_seconds():7.2f}s  {status:<9}  {name}  {said}"
        self._unwritten.append(printable(text.rstrip()) + "\n")


def _hindrance(state: RunState) -> str | None:
    """Why the run is not moving, unless that begins with a step's name and so is told with the step."""
    return reason if (reason := state.reason) and not reason.startswith('"') else None


def _steps_ended(state: RunState) -> float:
    """A map under way counts for the share of its items that have ended."""
    ended: float = sum(count for status, count in state.counts.items() if status not in UNENDED)
    for name in state.active_steps[:_MOST_ROWS]:
        if counts := state.steps[name].item_counts:
            ended += sum(count for status, count in counts.items() if status not in UNENDED) / sum(counts.values())
    return ended
