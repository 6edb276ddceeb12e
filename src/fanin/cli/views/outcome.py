"""How a run went: what failed and where, what that blocked, and what took the time."""

from collections import defaultdict
from collections.abc import Iterator

from fanin import RunState, RunStatus, StepError, StepState, StepStatus
from fanin.cli.lines import Line, block, line, status_part
from fanin.cli.text import counted, listed, preview, shortened, since, span, tally

_MOST_TRACEBACKS = 3
_MOST_LINES = 10
_LONGEST_PATH = 8


def headline(state: RunState) -> Line:
    time = f"in {span(state.duration)}" if state.ended_at else f"for {span(since(state.created_at))}"
    steps = f"{counted(len(state.steps), 'step')}: {tally(state.counts)}"
    return line((state.workflow, "bold"), " ", status_part(state.status), f" {time} ", (f"({steps})", "dim"))


def summary(state: RunState) -> Iterator[Line]:
    yield from failures(state)
    yield line()
    yield headline(state)
    if state.status is RunStatus.FAILED and state.reason:
        yield line(("Cause: ", "bold"), shortened(state.reason, 300))
    elif state.status is RunStatus.RUNNING and state.reason:
        yield line(("Now: ", "bold"), shortened(state.reason, 300))
    yield from blocked(state)
    yield from critical_path(state)
    if state.status is RunStatus.COMPLETED and (path := state.critical_path):
        last = state.steps[path[-1]]
        if (result := last.result) is not None:
            yield line((f"Result of {last.name}: ", "bold"), preview(result))


def failures(state: RunState) -> Iterator[Line]:
    """Failures with one traceback are told together, and those that failed the run come first."""
    blamed = dict.fromkeys(state.failed_steps)
    alike: dict[tuple[bool, str, str], list[StepState]] = defaultdict(list)
    for name in {**blamed, **dict.fromkeys(state.steps)}:
        for part in _failed_parts(state.steps[name]):
            if error := part.error:
                handled = name not in blamed and part.kind != "undo"
                alike[handled, error.type, error.traceback.removesuffix(f"{error}\n") or error.message].append(part)
    for place, ((handled, _, _), (first, *others)) in enumerate(list(alike.items())[:_MOST_LINES]):
        assert first.error
        tries = f" after {first.attempts} attempts" if first.attempts > 1 else ""
        yield line()
        yield line((first.name, "bold"), " ", status_part("failed"), tries, " (handled):" if handled else ":")
        brief = handled or place >= _MOST_TRACEBACKS
        yield from block(shortened(str(first.error), 300)) if brief else error_lines(first.error)
        if others:
            yield line((f"  Also failed there: {listed([step.name for step in others])}", "dim"))
    if more := sum(map(len, list(alike.values())[_MOST_LINES:])):
        yield line(f"and {counted(more, 'more failure')}")


def error_lines(error: StepError) -> list[Line]:
    return block(error.traceback or str(error))


def blocked(state: RunState) -> Iterator[Line]:
    if StepStatus.BLOCKED not in state.counts:
        return
    by_reason = defaultdict(list)
    for name, step in state.steps.items():
        if step.status is StepStatus.BLOCKED:
            by_reason[step.reason].append(name)
    groups = list(by_reason.items())
    for reason, names in groups[:_MOST_LINES]:
        yield line(("Blocked: ", "bold"), listed(names), (f" ({reason})", "dim"))
    if more := sum(len(names) for _, names in groups[_MOST_LINES:]):
        yield line(("Blocked: ", "bold"), counted(more, "more step"))


def critical_path(state: RunState) -> Iterator[Line]:
    if not (path := state.critical_path):
        return
    half = _LONGEST_PATH // 2
    ends = path if len(path) <= _LONGEST_PATH + 1 else path[:half] + path[-half:]
    shown = [f"{name} ({span(state.steps[name].duration)})" for name in ends]
    if len(ends) < len(path):
        shown.insert(half, f"{len(path) - len(ends):,} more")
    yield line(("Critical path: ", "bold"), " -> ".join(shown))


def _failed_parts(step: StepState) -> Iterator[StepState]:
    if step.status is StepStatus.FAILED:
        yield from step.items_with(StepStatus.FAILED) or [step]
    elif (undo := step.undo) and undo.status is StepStatus.FAILED:
        yield undo
