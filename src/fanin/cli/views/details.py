"""All there is to say about one run, or one of its steps."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from fanin import InvalidInput, RunState, StepState
from fanin.cli.advice import Advice
from fanin.cli.lines import Line, Part, block, line, status_part, table
from fanin.cli.text import counted, listed, local_time, preview, span
from fanin.cli.views.outcome import critical_path, error_lines, failures, headline
from fanin.cli.views.steps import StepTable, note, parts_of, timeline

_MOST_ROWS = 200
_MOST_ITEMS = 20
_MOST_SIGNAL_HINTS = 3


def run_details(state: RunState, advice: Advice, *, whole: bool) -> Iterator[Line]:
    yield headline(state)
    yield from _facts(
        Run=state.id,
        Created=local_time(state.created_at),
        Ended=local_time(state.ended_at),
        Worker=state.worker,
        Parent=state.parent_id,
        Event=state.event,
        Priority=str(state.priority or ""),
        Input=preview(state.input),
        Reason=state.reason,
    )
    yield line()
    steps = StepTable(state)
    yield from steps.lines(state, None if whole else _MOST_ROWS, timed=True)
    if not whole and len(state.steps) > _MOST_ROWS:
        yield line(("  Add --all to list every step.", "dim"))
    yield from failures(state)
    closing = [*critical_path(state), *advice.to_resume(state)]
    for step in steps.awaiting_signals(state)[:_MOST_SIGNAL_HINTS]:
        closing += advice.to_signal(state, step)
    if closing:
        yield from (line(), *closing)


def step_named(state: RunState, name: str) -> StepState:
    """`NAME[3]` is an item of a map."""
    steps = state.steps
    if name in steps:
        return steps[name]
    item = re.fullmatch(r"(.*)\[([0-9]{1,9})\]", name)
    if item and item[1] in steps and int(item[2]) < len(items := steps[item[1]].items):
        return items[int(item[2])]
    close = get_close_matches(name, list(islice(steps, 2000)), 1)
    hint = f'Did you mean "{close[0]}"?' if close else f"It has {listed(list(steps))}."
    raise InvalidInput(f'Run "{state.id}" has no step "{name}". {hint}')


def step_details(state: RunState, step: StepState, *, whole: bool) -> Iterator[Line]:
    yield line((step.name, "bold"), " ", status_part(step.status), (f" ({counted(step.attempts, 'attempt')})", "dim"))
    yield from _facts(
        Run=state.id,
        Started=local_time(step.started_at),
        Time=span(step.duration),
        Note=note(step),
        Children=listed(children := step.children, len(children) if whole else _MOST_ITEMS),
        Result=preview(step.result),
    )
    if len(history := step.history) > 1:
        yield line()
        attempts: list[list[Part]] = [
            [
                local_time(each.started_at),
                span((each.finished_at - each.started_at).total_seconds()) if each.finished_at else "",
                str(each.error or ""),
            ]
            for each in history
        ]
        yield from table(attempts, ("ATTEMPT AT", "TIME", "ERROR"), "  ")
    if parts := list(parts_of(step, None if whole else _MOST_ITEMS)):
        yield from (line(), *timeline(state, parts))
    if logs := step.logs:
        yield from (line(), line(("Log:", "bold")))
        for each in logs:
            yield from block(f"{each.at.astimezone():%H:%M:%S} {each.level.lower()}: {each.message}")
    if error := step.error:
        yield from (line(), *error_lines(error))


def _facts(**facts: str | None) -> list[Line]:
    return table(([(name, "dim"), value] for name, value in facts.items() if value), indent="  ")
