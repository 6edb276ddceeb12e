"""Steps as users declare them. Nothing is checked here, so that `validate()` can report every problem at once."""

from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack, overload

from fanin.definition.durations import Duration
from fanin.definition.policies import Limit, Retry
from fanin.errors import DefinitionError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from fanin.runtime.context import Context

type StepRef = Step[Any] | str
type AsyncHandler[T] = Callable[..., Coroutine[Any, Any, T]]

DEFAULT_QUEUE = "default"


class OptionalDependency:
    __slots__ = ("step",)

    def __init__(self, step: StepRef) -> None:
        self.step = step

    def __repr__(self) -> str:
        return f"optional({self.step!r})"


def optional(step: StepRef) -> OptionalDependency:
    """In `depends_on`: wait for the step to end, whatever its outcome."""
    return OptionalDependency(step)


class Wiring(TypedDict, total=False):
    """The options that place any kind of step in the graph."""

    depends_on: Iterable[StepRef | OptionalDependency] | None
    on_success: StepRef | None
    on_failure: StepRef | None
    when: Callable[[Context], object] | None
    always: bool
    allow_failure: bool


class StepOptions(Wiring, total=False):
    """The options of a step that has a handler."""

    retry: Retry | None
    timeout: Duration | None
    priority: int
    cost: Duration | None
    executor: Literal["thread", "process"] | Executor | None
    at_most_once: bool
    queue: str | None
    limits: Sequence[Limit]


class Step[T]:
    """A named handler and its options. Calling the step calls the handler."""

    # Most steps set few options, so the rest cost no memory.
    on_success: StepRef | None = None
    on_failure: StepRef | None = None
    when: Callable[..., object] | None = None
    always: bool = False
    allow_failure: bool = False
    retry: Retry | None = None
    timeout: Duration | None = None
    priority: int = 0
    cost: Duration | None = None
    executor: Literal["thread", "process"] | Executor | None = None
    at_most_once: bool = False
    queue: str | None = None
    limits: Sequence[Limit] = ()
    undo_step: Step[Any] | None = None
    replaced: Callable[..., Any] | None = None
    """In a test, the real handler, whose return annotation still counts."""
    plain: bool = True
    """Whether it has no option but `depends_on`."""

    @overload
    def __init__(self, name: str, handler: AsyncHandler[T], **options: Unpack[StepOptions]) -> None: ...
    @overload
    def __init__(self, name: str, handler: Callable[..., T], **options: Unpack[StepOptions]) -> None: ...
    def __init__(self, name: str, handler: Any, *, depends_on: Any = None, **options: Any) -> None:
        self.name = name
        self.handler: Callable[..., Any] = handler.handler if isinstance(handler, Step) else handler
        listed = hasattr(depends_on, "__iter__") and not isinstance(depends_on, str)
        self.depends_on: Any = tuple(depends_on) if listed else depends_on
        self.frozen = False
        self.awaited_with: int | None = None
        """For a validated step with no options and a simple async handler: how many arguments that takes."""
        if options:
            self._set_options(options)

    def _set_options(self, options: dict[str, Any]) -> None:
        for option, value in options.items():
            if option not in StepOptions.__optional_keys__:
                from fanin.definition.names import nearest

                hint = nearest(option, StepOptions.__optional_keys__)
                raise DefinitionError(f'Step "{self.name}" has the option "{option}", which does not exist.{hint}')
            setattr(self, option, value)
        self.plain = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.handler(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<step {self.name!r}>"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), frozen=False, awaited_with=None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # A handler sent to a cluster by value takes along the steps that it names, but cannot take their executors.
        return self.__dict__ | {"executor": None}

    @overload
    def undo[F: Callable[..., object]](self, handler: F, /) -> F: ...
    @overload
    def undo[F: Callable[..., object]](
        self, /, *, retry: Retry | None = None, timeout: Duration | None = None
    ) -> Callable[[F], F]: ...
    def undo(self, handler: Any = None, /, *, retry: Retry | None = None, timeout: Duration | None = None) -> Any:
        """Decorate what reverses this step if its run fails or is cancelled. It runs where the step did."""

        def attach(handler: Any) -> Any:
            if self.frozen or self.undo_step:
                cause = "already has an undo" if self.undo_step else "is in a workflow that was validated or run"
                raise DefinitionError(f'Step "{self.name}" {cause}. Give it one undo, right after it is defined.')
            self.undo_step = Step(
                self.name,
                handler,
                retry=self.retry if retry is None else retry,
                timeout=self.timeout if timeout is None else timeout,
                priority=self.priority,
                executor=self.executor,
                queue=self.queue,
            )
            self.plain = False
            return handler

        return attach if handler is None else attach(handler)


class MapStep[T](Step[list[T]]):
    """Calls its handler once for each item of another step's result."""

    plain = False

    def __init__(
        self, name: str, handler: Any, over: StepRef, concurrency: int | None, **options: Unpack[StepOptions]
    ) -> None:
        super().__init__(name, handler, **options)
        self.over = over
        self.concurrency = concurrency


class SleepStep(Step[None]):
    """Ends once its duration has passed."""

    plain = False

    def __init__(self, name: str, duration: Duration, **wiring: Unpack[Wiring]) -> None:
        super().__init__(name, _no_handler, **wiring)
        self.duration = duration


class WaitStep[T](Step[T]):
    """Ends with the value of the signal that has its name."""

    plain = False

    def __init__(self, name: str, value_type: Any, timeout: Duration | None, **wiring: Unpack[Wiring]) -> None:
        super().__init__(name, _no_handler, timeout=timeout, **wiring)
        self.value_type = value_type


def _no_handler() -> Any:
    raise DefinitionError("A sleep or wait_for step has no handler to call. Run its workflow instead.")
