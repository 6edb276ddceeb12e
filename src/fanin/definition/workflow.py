"""The workflow: a name, its steps, and the options that apply to a whole run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Protocol, Unpack, overload

from fanin.definition.compiler import Compiler
from fanin.definition.durations import Duration
from fanin.definition.graph import Graph
from fanin.definition.plan import Plan
from fanin.definition.policies import Retry
from fanin.definition.step import AsyncHandler, MapStep, SleepStep, Step, StepOptions, StepRef, WaitStep, Wiring
from fanin.definition.timetable import Cron, Every
from fanin.errors import DefinitionError

if TYPE_CHECKING:
    from fanin.runtime.context import Middleware
    from fanin.runtime.local import LocalRun
    from fanin.runtime.program import Program
    from fanin.runtime.state import RunState

type WorkflowRef = Workflow | str
type EventFilter = Callable[[Any], object] | Mapping[str, Any]


class StepDecorator(Protocol):
    @overload
    def __call__[T](self, handler: AsyncHandler[T], /) -> Step[T]: ...
    @overload
    def __call__[T](self, handler: Callable[..., T], /) -> Step[T]: ...


class MapDecorator(Protocol):
    @overload
    def __call__[T](self, handler: AsyncHandler[T], /) -> Step[list[T]]: ...
    @overload
    def __call__[T](self, handler: Callable[..., T], /) -> Step[list[T]]: ...


class Workflow:
    """Steps and what they depend on. It is frozen once it has been validated."""

    _stands_in = False
    """Whether it is a test's copy, which an engine runs in place of any workflow that has its name."""

    def __init__(
        self,
        name: str,
        steps: Iterable[Step[Any]] = (),
        *,
        input: Any = None,
        parallel: bool | None = None,
        fail_fast: bool = True,
        step_retry: Retry | None = None,
        step_timeout: Duration | None = None,
        timeout: Duration | None = None,
        on_success: WorkflowRef | None = None,
        on_failure: WorkflowRef | None = None,
        on_complete: WorkflowRef | None = None,
        on: str | Sequence[str] | None = None,
        filter: EventFilter | None = None,
        schedule: Cron | Every | None = None,
    ) -> None:
        self.name = name
        self.steps: Sequence[Step[Any]] = list(steps)
        self.input = input
        self.parallel = parallel
        self.fail_fast = fail_fast
        self.step_retry = step_retry
        self.step_timeout = step_timeout
        self.timeout = timeout
        chains = {"on_success": on_success, "on_failure": on_failure, "on_complete": on_complete}
        self.chains = {option: target for option, target in chains.items() if target is not None}
        self.events: tuple[Any, ...] = () if on is None else tuple(on) if isinstance(on, list | tuple) else (on,)
        self.filter = filter
        self.schedule = schedule
        self._plan: Plan | None = None
        self._program: Program | None = None

    def __repr__(self) -> str:
        return f"<workflow {self.name!r}>"

    @overload
    def step[T](self, handler: AsyncHandler[T], /, *, name: str = ..., **options: Unpack[StepOptions]) -> Step[T]: ...
    @overload
    def step[T](self, handler: Callable[..., T], /, *, name: str = ..., **options: Unpack[StepOptions]) -> Step[T]: ...
    @overload
    def step(self, /, *, name: str | None = None, **options: Unpack[StepOptions]) -> StepDecorator: ...
    def step(self, handler: Any = None, /, *, name: str | None = None, **options: Unpack[StepOptions]) -> Any:
        """Decorate a handler to add it as a step, named after the function unless `name` is given."""
        if handler is None:
            return partial(self.step, name=name, **options)
        return self._add(Step(_step_name(handler, name), handler, **options))

    def map(
        self, *, over: StepRef, concurrency: int | None = None, name: str | None = None, **options: Unpack[StepOptions]
    ) -> MapDecorator:
        """Decorate a handler of `(ctx, item)` to run it for each item of the list that `over` returns."""

        def add(handler: Any, /) -> Step[Any]:
            return self._add(MapStep(_step_name(handler, name), handler, over, concurrency, **options))

        return add

    def sleep(self, name: str, duration: Duration, **wiring: Unpack[Wiring]) -> Step[None]:
        """Add a timer, which holds no slot."""
        return self._add(SleepStep(name, duration, **wiring))

    @overload
    def wait_for[T](
        self, name: str, *, type: type[T], timeout: Duration | None = None, **wiring: Unpack[Wiring]
    ) -> Step[T]: ...
    @overload
    def wait_for(
        self, name: str, *, type: Any = Any, timeout: Duration | None = None, **wiring: Unpack[Wiring]
    ) -> Step[Any]: ...
    def wait_for(
        self, name: str, *, type: Any = Any, timeout: Duration | None = None, **wiring: Unpack[Wiring]
    ) -> Step[Any]:
        """Add a step whose result is the value given to `run.signal(name, value)`."""
        return self._add(WaitStep(name, Any if type is None else type, timeout, **wiring))

    def validate(self) -> None:
        """Raise a `DefinitionError` that lists every problem, or else freeze the workflow."""
        self._compiled()

    def graph(self) -> Graph:
        return Graph(self._compiled())

    async def run(
        self, input: Any = None, *, concurrency: int | None = None, middleware: Sequence[Middleware] = ()
    ) -> RunState:
        """Run in this process with no store. Returns the state of a completed run, or raises `RunFailed`."""
        return await _local().run_to_end(self, input, concurrency, middleware)  # type: ignore[no-any-return]

    def run_sync(
        self, input: Any = None, *, concurrency: int | None = None, middleware: Sequence[Middleware] = ()
    ) -> RunState:
        """`run`, for code that has no event loop."""
        return _local().run_on_new_loop(self, input, concurrency, middleware)  # type: ignore[no-any-return]

    def start(
        self, input: Any = None, *, concurrency: int | None = None, middleware: Sequence[Middleware] = ()
    ) -> LocalRun:
        """Begin a run with no store on the running event loop, and return it to watch, wait for or cancel."""
        return _local().LocalRun(self, input, concurrency, middleware)  # type: ignore[no-any-return]

    def _compiled(self) -> Plan:
        if self._plan is None:
            self._plan = Compiler(self).compile()
            self.steps = tuple(self.steps)
            for step in self.steps:
                step.frozen = True
        return self._plan

    def _add[S: Step[Any]](self, step: S) -> S:
        if not isinstance(self.steps, list):
            raise DefinitionError(
                f'Workflow "{self.name}" is frozen, so step "{step.name}" cannot be added. '
                "Add every step before the workflow is validated, registered or run."
            )
        self.steps.append(step)
        return step


def _step_name(handler: object, name: str | None) -> str:
    if isinstance(handler, str):
        raise DefinitionError(f'To name a step, write @workflow.step(name="{handler}").')
    found = name if name is not None else getattr(handler, "__name__", None) or getattr(handler, "name", None)
    if found is None:
        raise DefinitionError(f"{handler!r:.80} has no name of its own. Give the step one with name=.")
    return found


@cache
def _local() -> Any:
    import fanin.runtime.local as local

    return local
