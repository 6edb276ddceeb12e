"""A run as of one moment. Everything is worked out from its facts when it is asked for."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from types import MappingProxyType
from typing import Any, overload

from fanin.core.status import DONE, FAILED, RUNNING
from fanin.definition.graph import Graph
from fanin.definition.names import name_of
from fanin.definition.step import Step, StepRef
from fanin.errors import ResultUnavailable, RunFailed
from fanin.runtime.clock import moment
from fanin.runtime.context import NO_DEFAULT, NotDone
from fanin.runtime.failures import StepError
from fanin.runtime.json_form import as_json
from fanin.runtime.step_state import STATUSES, StepState, StepStatus
from fanin.runtime.view import View
from fanin.runtime.waits import Holders, Wait, run_wait

_SUMMARY = (
    *("id", "workflow", "status", "parallel", "priority", "current_step", "created_at", "ended_at"),
    *("error", "reason", "worker", "root_id", "parent_id", "event"),
)
_STEP_LISTS = ("active_steps", "completed_steps", "failed_steps", "critical_path")


class RunStatus(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class RunState:
    worker: str | None = None
    """The worker that owns the run."""
    _holders: Holders = MappingProxyType({})
    _hindrance: Wait | None = None
    """What keeps the run from moving that its journal cannot show."""

    def __init__(self, view: View, status: str, ended_at: float | None) -> None:
        self._view = view
        self._status = status
        self._ended_at = ended_at

    def __repr__(self) -> str:
        return f"<run {self.id!r} of {self.workflow!r} {self.status}>"

    @property
    def id(self) -> str:
        return self._view.origin.id

    @property
    def workflow(self) -> str:
        return self._view.program.name

    @property
    def status(self) -> RunStatus:
        return RunStatus(self._status)

    @property
    def parallel(self) -> bool:
        return self._view.facts.plan.shape.parallel

    @property
    def priority(self) -> int:
        return self._view.origin.priority

    @property
    def root_id(self) -> str:
        return self._view.origin.root_id or self.id

    @property
    def parent_id(self) -> str | None:
        return self._view.origin.parent_id

    @property
    def event(self) -> str | None:
        return self._view.origin.event

    @property
    def trace(self) -> Mapping[str, str]:
        return self._view.origin.trace or {}

    @property
    def created_at(self) -> datetime:
        return datetime.fromtimestamp(self._view.origin.created_at, UTC)

    @property
    def ended_at(self) -> datetime | None:
        return moment(self._ended_at)

    @property
    def duration(self) -> float | None:
        """Seconds from its creation to its end."""
        return None if self._ended_at is None else self._ended_at - self._view.origin.created_at

    @property
    def input(self) -> Any:
        return self._view.program.values.input(self._view.held_input)

    @property
    def current_step(self) -> int:
        """In a sequence, the index of the latest step to start. Otherwise, and before any has, -1."""
        facts = self._view.facts
        started = (
            step for step in reversed(range(facts.plan.size)) if facts.started[step] or facts.detail(step).first_start
        )
        return -1 if self.parallel else next(started, -1)

    @property
    def active_steps(self) -> list[str]:
        facts = self._view.facts
        return [name for name, status in zip(facts.plan.names, facts.status, strict=False) if status == RUNNING]

    @property
    def completed_steps(self) -> list[str]:
        """In the order in which they finished."""
        facts = self._view.facts
        done = [step for step in facts.plan.order if facts.status[step] == DONE]
        return [facts.plan.names[step] for step in sorted(done, key=facts.finished.__getitem__)]

    @property
    def steps(self) -> Mapping[str, StepState]:
        return Steps(self)

    @property
    def counts(self) -> dict[StepStatus, int]:
        """How many steps have each status."""
        facts = self._view.facts
        return {STATUSES[status]: count for status, count in sorted(Counter(facts.status[: facts.plan.size]).items())}

    @cached_property
    def payload(self) -> dict[str, Any]:
        return {key: self._view.program.values.plain(held) for key, held in self._view.held_payload().items()}

    @overload
    def result[T](self, step: Step[T]) -> T: ...
    @overload
    def result[T, D](self, step: Step[T], default: D) -> T | D: ...
    @overload
    def result(self, step: str, default: Any = ...) -> Any: ...
    def result(self, step: StepRef, default: Any = NO_DEFAULT) -> Any:
        """`default` stands in if the step is not done."""
        try:
            return self._view.result(self._view.program.number(step, ResultUnavailable))
        except NotDone:
            if default is NO_DEFAULT:
                raise
            return default

    @property
    def failed_steps(self) -> list[str]:
        """The steps whose failures fail the run, first one first. Handled failures are not among them."""
        facts = self._view.facts
        return [facts.plan.names[step] for step in dict.fromkeys(facts.blamed)]

    @property
    def error(self) -> StepError | None:
        """What failed the run."""
        facts = self._view.facts
        failure = facts.detail(facts.blamed[0]).failure if facts.blamed and not facts.abort else facts.abort
        return StepError(*failure) if failure else None

    @cached_property
    def wait(self) -> Wait | None:
        """Why a running run is not moving."""
        if self.status is not RunStatus.RUNNING:
            return None
        return self._hindrance or run_wait(self._view.facts, self._holders)

    @property
    def reason(self) -> str | None:
        """Why the run failed, or why it is not moving."""
        facts = self._view.facts
        if self.status is RunStatus.RUNNING:
            return self.wait.reason if self.wait else None
        reasons = ["its filter turned the event down"] if facts.filtered else []
        if error := self.error:
            reasons.append(error.message if facts.abort else f'step "{self.failed_steps[0]}" raised {error}')
        for step, node in facts.undos.items():
            if facts.status[node] == FAILED:
                reasons.append(f'the undo of "{facts.plan.names[step]}" raised {StepState(self, node).error}')
        return "; ".join(reasons) or None

    @property
    def critical_path(self) -> list[str]:
        """The chain of steps that took until the latest end: each is the one that the next waited for longest."""
        facts = self._view.facts
        plan, started, finished = facts.plan, facts.started, facts.finished
        path: list[int] = []
        step = max((step for step in reversed(plan.order) if started[step]), key=finished.__getitem__, default=None)
        while step is not None and finished[step]:
            path.append(step)
            step = max(plan.waits[step], key=finished.__getitem__, default=None)
        return [plan.names[step] for step in reversed(path) if started[step]]

    def graph(self) -> Graph:
        """The graph that this run keeps, whatever today's code says."""
        return Graph(self._view.facts.plan)

    def to_dict(self, *, results: bool = True) -> dict[str, Any]:
        """Plain JSON data. Without `results` it leaves out what may be large: the input, payload and results."""
        data = {name: as_json(getattr(self, name)) for name in _SUMMARY}
        data |= {name: getattr(self, name) for name in _STEP_LISTS}
        data["wait"] = self.wait.to_dict() if self.wait else None
        if results:
            data["input"] = as_json(self._view.program.values.plain(self._view.held_input))
            data["payload"] = as_json(self.payload)
        names = self._view.facts.plan.names
        data["steps"] = {name: StepState(self, step).to_dict(results=results) for step, name in enumerate(names)}
        return data


class Steps(Mapping[str, StepState]):
    """By name or by the step itself, in the order written."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._plan = run._view.facts.plan

    def __getitem__(self, step: StepRef) -> StepState:
        return StepState(self._run, self._plan.index[name_of(step)])

    def __iter__(self) -> Iterator[str]:
        return iter(self._plan.names)

    def __len__(self) -> int:
        return self._plan.size

    def __repr__(self) -> str:
        return repr({name: step.status.value for name, step in self.items()})


def run_failed(state: RunState) -> RunFailed:
    outcome = "was cancelled" if state.status is RunStatus.CANCELLED else "failed"
    reason = f": {state.reason}" if state.reason else "."
    return RunFailed(f'Run {state.id} of workflow "{state.workflow}" {outcome}{reason}', state)
