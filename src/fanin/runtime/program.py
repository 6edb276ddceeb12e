"""A plan joined to today's handlers, by step name."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from fanin.core.facts import Facts
from fanin.core.status import DONE
from fanin.definition.durations import seconds
from fanin.definition.handlers import arguments_taken, is_async, return_type
from fanin.definition.names import name_of, nearest
from fanin.definition.plan import Plan
from fanin.definition.policies import Retry
from fanin.definition.step import DEFAULT_QUEUE, MapStep, SleepStep, Step, StepRef, WaitStep
from fanin.errors import InvalidInput
from fanin.runtime.values.codec import Codec
from fanin.runtime.values.forms import BY_REFERENCE, Encoded

if TYPE_CHECKING:
    from fanin.definition.workflow import Workflow

# A ready node's place in the queue is one integer. From the top, its fields are the run's priority, the step's,
# the run's age and the step's rank, each wide enough never to reach into the one before.
RUN_PRIORITY_SHIFT = 140
STEP_PRIORITY_SHIFT = 105
AGE_SHIFT = 32

_UNDO_RETRY = Retry()
_KINDS: dict[type, str] = {MapStep: "map", SleepStep: "sleep", WaitStep: "wait"}


class Binding(Struct):
    """How to call one handler, with the workflow's defaults filled in."""

    step: Step[Any]
    handler: Callable[..., Any]
    arguments: int
    direct: bool
    """Whether the handler is simply awaited."""
    timeout: float | None
    retry: Retry | None


class Program:
    """Without a workflow it has no handlers, which is enough to read a run."""

    def __init__(
        self, plan: Plan, workflow: Workflow | None, codec: Codec | None = None, fingerprint: str = ""
    ) -> None:
        self.plan = plan
        self.name = plan.shape.name
        self.workflow = workflow
        self.fingerprint = fingerprint
        steps = _todays_steps(plan, workflow)
        self.bindings: list[Any] = _bindings(steps, workflow) if workflow else [None] * plan.size
        """A `Binding` for each step, or `None` where today's code lacks the step."""
        self.undos = {
            number: _bind(step.undo_step, workflow, _UNDO_RETRY)
            for number in plan.undoable
            if workflow and (step := steps[number]) and step.undo_step
        }
        self.complete = all(steps) and len(self.undos) == len(plan.undoable)
        special = [step for step in steps if step and not step.plain]
        self.has_limits = any(step.limits for step in special)
        self.queues = {step.queue or DEFAULT_QUEUE for step in special}
        if len(special) < plan.size:
            self.queues.add(DEFAULT_QUEUE)
        self.durations: Mapping[str, float] = {}
        input_type = workflow.input if workflow else None
        self.values = Encoded(codec, plan.names, self._result_type, input_type) if codec else BY_REFERENCE

    @cached_property
    def places(self) -> list[int]:
        """What each step adds to its run's place in the queue."""
        steps = [binding and binding.step for binding in self.bindings]
        costs = [
            seconds(step.cost) if step and step.cost is not None else self.durations.get(name, 1.0)
            for name, step in zip(self.plan.names, steps, strict=True)
        ]
        for number, duration in self.plan.shape.sleeps.items():
            costs[number] = duration
        return [
            rank - (step.priority << STEP_PRIORITY_SHIFT) if step and step.priority else rank
            for step, rank in zip(steps, self.plan.ranks(costs), strict=True)
        ]

    def learn(self, durations: Mapping[str, float]) -> None:
        self.durations = durations
        vars(self).pop("places", None)

    def number(self, step: StepRef, refusal: type[Exception] = InvalidInput) -> int:
        name = name_of(step)
        try:
            return self.plan.index[name]
        except KeyError, TypeError:
            raise refusal(f'Workflow "{self.name}" has no step "{name}".{nearest(name, self.plan.names)}') from None

    def missing(self, facts: Facts) -> Iterator[str]:
        """The handlers that a run may still need and today's code lacks."""
        plan = self.plan
        for step, name in enumerate(plan.names):
            if facts.status[step] < DONE and not self.bindings[step] and plan.shape.kind(step) in ("step", "map"):
                yield name
            if facts.status[step] <= DONE and step in plan.undoable and step not in self.undos:
                yield f"{name} (undo)"

    def handler_names(self) -> set[str]:
        return {*self.plan.names, *(f"{self.plan.names[step]} (undo)" for step in self.undos)}

    def _result_type(self, number: int) -> Any:
        """For a map, the type of one item's result."""
        if not (binding := self.bindings[number]):
            return Any
        step = binding.step
        return step.value_type if isinstance(step, WaitStep) else return_type(step.replaced or step.handler)


def local_program(workflow: Workflow) -> Program:
    if workflow._program is None:
        workflow._program = Program(workflow._compiled(), workflow)
    return workflow._program


def _todays_steps(plan: Plan, workflow: Workflow | None) -> list[Step[Any] | None]:
    if workflow is None:
        return [None] * plan.size
    if plan is workflow._compiled():
        return list(workflow.steps)
    today = {(step.name, _KINDS.get(type(step), "step")): step for step in workflow.steps}
    return [today.get((name, plan.shape.kind(number))) for number, name in enumerate(plan.names)]


def _bindings(steps: list[Step[Any] | None], workflow: Workflow) -> list[Binding | None]:
    timeout, retry = None if workflow.step_timeout is None else seconds(workflow.step_timeout), workflow.step_retry
    return [
        Binding(step, step.handler, step.awaited_with, True, timeout, retry)
        if step is not None and step.awaited_with is not None
        else (_bind(step, workflow) if step else None)
        for step in steps
    ]


def _bind(step: Step[Any], workflow: Workflow, default_retry: Retry | None = None) -> Binding:
    handler = step.handler
    arguments = 2 if isinstance(step, MapStep) else arguments_taken(handler) or 0
    timeout = workflow.step_timeout if step.timeout is None else step.timeout
    direct = step.executor is None and is_async(handler)
    return Binding(
        step,
        handler,
        arguments,
        direct,
        None if timeout is None else seconds(timeout),
        step.retry or workflow.step_retry or default_retry,
    )
