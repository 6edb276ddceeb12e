"""What a handler knows about its run. It reads the same wherever the handler runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, overload

from fanin.definition.durations import Duration
from fanin.definition.names import name_of
from fanin.definition.step import Step, StepRef
from fanin.errors import Fatal, InvalidInput, ResultUnavailable
from fanin.runtime.blocking import refuse_inside_loop
from fanin.runtime.failures import StepError

if TYPE_CHECKING:
    from fanin.definition.workflow import WorkflowRef
    from fanin.runtime.state import RunState

type Middleware = Callable[[Context, Callable[..., Awaitable[Any]]], Awaitable[Any]]

STEP_LOGGER = logging.getLogger("fanin.step")
NO_DEFAULT: Any = object()


def middleware_problem(middleware: object) -> str | None:
    if isinstance(middleware, list | tuple) and all(map(callable, middleware)):
        return None
    return f"middleware must be a list of async functions of (ctx, call_next), not {middleware!r}"


class NotDone(ResultUnavailable):
    """The one case in which a default stands in for a result."""


class Identity(NamedTuple):
    run_id: str
    root_id: str
    workflow: str
    step: str
    item: int | None
    undoing: bool
    attempt: int
    event: str | None
    trace: Mapping[str, str]


class Scope(Protocol):
    """What stands behind a context: the attempt itself, a pipe to it, or a copy of what it knew."""

    def identity(self) -> Identity: ...
    def idempotency_key(self) -> str: ...
    def input(self) -> Any: ...
    def result(self, name: str) -> Any: ...
    def errors(self) -> dict[str, StepError]: ...
    def payload_keys(self) -> list[str]: ...
    def payload_value(self, key: str) -> Any: ...
    def set_payload(self, values: dict[str, Any]) -> None: ...
    def is_cancelled(self) -> bool: ...
    def log(self, record: logging.LogRecord) -> None: ...
    def publish(self, event: str, payload: Any, id: str | None, delay: Duration | None) -> None: ...
    async def run_child(self, workflow: WorkflowRef, input: Any, key: object) -> RunState: ...


class Context[Input = Any]:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._input = NO_DEFAULT
        self._results: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<context of step {self.step!r} in run {self.run_id!r}>"

    @property
    def input(self) -> Input:
        if self._input is NO_DEFAULT:
            self._input = self._scope.input()
        return self._input  # type: ignore[no-any-return]

    @overload
    def result[T](self, step: Step[T]) -> T: ...
    @overload
    def result[T, D](self, step: Step[T], default: D) -> T | D: ...
    @overload
    def result(self, step: str, default: Any = ...) -> Any: ...
    def result(self, step: StepRef, default: Any = NO_DEFAULT) -> Any:
        """The result of a step that this one waited for. `default` stands in if that step is not done."""
        name = step if type(step) is str else name_of(step)
        if name in self._results:
            return self._results[name]
        try:
            result = self._results[name] = self._scope.result(name)
        except NotDone:
            if default is NO_DEFAULT:
                raise
            return default
        return result

    @cached_property
    def errors(self) -> Errors:
        """The failed steps that this one waited for. In an undo, those that failed the run."""
        return Errors(self._scope.errors())

    @cached_property
    def payload(self) -> Mapping[str, Any]:
        """The input's fields, and what this step's ancestors have merged in."""
        return PayloadView(self._scope)

    def set_payload(self, values: Mapping[str, Any]) -> None:
        """Merge these in for the steps downstream, if this attempt succeeds."""
        if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
            raise InvalidInput(f"set_payload takes a mapping with string keys, not {values!r:.80}.")
        self._scope.set_payload(dict(values))
        if isinstance(view := vars(self).get("payload"), PayloadView):
            view.forget(values)

    def publish(self, event: str, payload: Any = None, *, id: str | None = None, delay: Duration | None = None) -> None:
        """Publish an event in the commit that stores this step's success."""
        self._scope.publish(event, payload, id, delay)

    async def run(self, workflow: WorkflowRef, input: Any = None, *, key: object = None) -> RunState:
        """Run a child to its end, holding no slot meanwhile. `key` tells apart several children of one workflow."""
        return await self._scope.run_child(workflow, input, key)

    def run_sync(self, workflow: WorkflowRef, input: Any = None, *, key: object = None) -> RunState:
        """`run`, for a plain `def`."""
        refuse_inside_loop("ctx", Fatal)
        return asyncio.run(self.run(workflow, input, key=key))

    @cached_property
    def log(self) -> StepLog:
        """A logger whose lines are also kept with the step."""
        return StepLog(self._scope)

    @property
    def cancelled(self) -> bool:
        """Whether this attempt is no longer wanted. A plain `def` cannot be stopped, so it should look."""
        return self._scope.is_cancelled()

    @cached_property
    def idempotency_key(self) -> str:
        """The same for every attempt at this step, across crashes, until it is rerun after a success."""
        return self._scope.idempotency_key()

    @cached_property
    def _identity(self) -> Identity:
        return self._scope.identity()

    @property
    def run_id(self) -> str:
        return self._identity.run_id

    @property
    def root_id(self) -> str:
        """The run from which this one descends, as a child or by chaining."""
        return self._identity.root_id

    @property
    def workflow(self) -> str:
        return self._identity.workflow

    @property
    def step(self) -> str:
        return self._identity.step

    @property
    def index(self) -> int | None:
        """In a map, the position of the item."""
        return self._identity.item

    @property
    def undoing(self) -> bool:
        return self._identity.undoing

    @property
    def attempt(self) -> int:
        """From 1. Neither a crash nor `RetryAfter` spends one."""
        return self._identity.attempt

    @property
    def event(self) -> str | None:
        """The event that started this run, if one did."""
        return self._identity.event

    @property
    def trace(self) -> Mapping[str, str]:
        """The trace context that an observer stored with this run."""
        return self._identity.trace


class Errors(dict[str, StepError]):
    """By name, or by the step itself."""

    def __getitem__(self, step: StepRef) -> StepError:
        return super().__getitem__(name_of(step))

    def __contains__(self, step: object) -> bool:
        return super().__contains__(name_of(step))

    def get(self, step: StepRef, default: Any = None) -> Any:
        return super().get(name_of(step), default)


class PayloadView(Mapping[str, Any]):
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._read: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        if key not in self._read:
            self._read[key] = self._scope.payload_value(key)
        return self._read[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scope.payload_keys())

    def __len__(self) -> int:
        return len(self._scope.payload_keys())

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def forget(self, keys: Mapping[str, Any]) -> None:
        for key in keys:
            self._read.pop(key, None)


class StepLog(logging.Logger):
    """Lines at INFO and above are kept even where logging is set to show fewer. Calling it logs at INFO."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(STEP_LOGGER.name)
        self._scope = scope

    def __call__(self, message: object, *args: object) -> None:
        self.info(message, *args, stacklevel=2)

    def isEnabledFor(self, level: int) -> bool:
        return level >= logging.INFO or STEP_LOGGER.isEnabledFor(level)

    def handle(self, record: logging.LogRecord) -> None:
        self._scope.log(record)
