"""Problems with the value of a single option."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fanin.definition.durations import duration_problem
from fanin.definition.handlers import handler_problem, sync_callback_problem
from fanin.definition.names import count_problem, name_of, name_problem, priority_problem
from fanin.definition.policies import Limit, Retry
from fanin.definition.step import MapStep, SleepStep, Step, WaitStep
from fanin.definition.timetable import timetable_problem

if TYPE_CHECKING:
    from fanin.definition.workflow import Workflow


def step_problems(step: Step[Any]) -> Iterator[str | None]:
    yield handler_problem("the handler", step.handler, item=isinstance(step, MapStep))
    for flag in ("always", "allow_failure", "at_most_once"):
        yield _flag_problem(flag, getattr(step, flag))
    yield priority_problem(step.priority)
    yield from _retry_problems("retry", step.retry)
    if step.when is not None:
        yield sync_callback_problem("when", step.when)
    if step.timeout is not None:
        yield duration_problem("timeout", step.timeout)
    if step.cost is not None:
        yield duration_problem("cost", step.cost, zero=True)
    if step.queue is not None:
        yield name_problem("queue", step.queue)
    yield _executor_problem(step)
    if isinstance(step.limits, list | tuple) and all(isinstance(limit, Limit) for limit in step.limits):
        for limit in step.limits:
            yield from limit.problems()
    else:
        yield f'limits must be a list such as [Limit("db", concurrency=5)], not {step.limits!r}'
    if step.undo_step:
        yield from (f"in its undo, {problem}" for problem in step_problems(step.undo_step) if problem)
    match step:
        case MapStep(concurrency=concurrency) if concurrency is not None:
            yield count_problem("concurrency", concurrency)
        case SleepStep():
            yield duration_problem("duration", step.duration, zero=True)
        case WaitStep():
            yield _type_problem("type", step.value_type)


def workflow_problems(workflow: Workflow) -> Iterator[str | None]:
    yield name_problem("a workflow's name", workflow.name)
    yield _flag_problem("fail_fast", workflow.fail_fast)
    yield from _retry_problems("step_retry", workflow.step_retry)
    if workflow.parallel is not None:
        yield _flag_problem("parallel", workflow.parallel)
    for option in ("timeout", "step_timeout"):
        if (value := getattr(workflow, option)) is not None:
            yield duration_problem(option, value)
    if workflow.input is not None:
        yield _type_problem("input", workflow.input)
    if workflow.schedule is not None:
        yield timetable_problem(workflow.schedule)
    for option, target in workflow.chains.items():
        yield name_problem(option, name_of(target))
    for event in workflow.events:
        yield name_problem("on", event)
    if workflow.filter is not None:
        if not workflow.events:
            yield 'filter has no effect without on="event"'
        if not isinstance(workflow.filter, Mapping):
            yield sync_callback_problem("filter", workflow.filter)


def _flag_problem(option: str, value: object) -> str | None:
    return None if isinstance(value, bool) else f"{option} must be True or False, not {value!r}"


def _retry_problems(option: str, retry: object) -> Iterator[str | None]:
    if isinstance(retry, Retry):
        yield from retry.problems()
    elif retry is not None:
        yield f"{option} must be a Retry, such as Retry(attempts=3), not {retry!r}"


def _type_problem(option: str, annotation: object) -> str | None:
    if isinstance(annotation, type) or type(annotation).__module__ in ("typing", "types"):
        return None
    return f"{option} must be a type, such as a dataclass, not {annotation!r:.80}"


def _executor_problem(step: Step[Any]) -> str | None:
    if step.executor == "process":
        if "<" in getattr(step.handler, "__qualname__", ""):
            return 'executor="process" finds a handler by module and name, so define it with def at the top of a module'
    elif step.executor not in (None, "thread") and not callable(getattr(step.executor, "submit", None)):
        return f'executor must be "thread", "process" or a concurrent.futures.Executor, not {step.executor!r}'
    return None
