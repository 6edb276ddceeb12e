"""How often a step is tried, and how many may run."""

from collections.abc import Callable, Iterator
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args

from fanin.definition.durations import Duration, duration_problem, seconds
from fanin.definition.handlers import sync_callback_problem
from fanin.definition.names import count_problem, name_problem

if TYPE_CHECKING:
    from fanin.runtime.context import Context

type ErrorTypes = type[BaseException] | tuple[type[BaseException], ...] | list[type[BaseException]]

_DEFAULT_MAX_DELAY = 60.0


class Retry:
    """Try a step up to `attempts` times, the first included, while its error matches `on`.

    The wait starts at `delay` and is multiplied by `backoff` each time, up to `max_delay`. Jitter takes up to
    half off each wait, so that steps which failed together do not come back together.
    """

    __slots__ = ("attempts", "backoff", "delay", "jitter", "max_delay", "on")

    def __init__(
        self,
        attempts: int = 3,
        *,
        delay: Duration = 1.0,
        backoff: float = 2.0,
        max_delay: Duration = _DEFAULT_MAX_DELAY,
        jitter: bool = True,
        on: ErrorTypes | UnionType | Callable[[Any], bool] = Exception,
    ) -> None:
        self.attempts = attempts
        self.delay = delay
        self.backoff = backoff
        self.max_delay = max_delay
        self.jitter = jitter
        self.on: Any = tuple(on) if isinstance(on, list | set | frozenset) else on
        if isinstance(on, UnionType):
            self.on = get_args(on)

    def __repr__(self) -> str:
        return f"Retry({self.attempts!r}, delay={self.delay!r}, backoff={self.backoff!r})"

    def covers(self, error: BaseException) -> bool:
        return isinstance(error, self.on) if isinstance(self.on, type | tuple) else bool(self.on(error))

    def wait_after(self, attempt: int, chance: float) -> float:
        """Seconds between this failed attempt and the next, given a random number from 0 to 1."""
        first = seconds(self.delay)
        # The default cap only bounds growth: `Retry(delay=3600)` means an hour.
        longest = max(_DEFAULT_MAX_DELAY, first) if self.max_delay is _DEFAULT_MAX_DELAY else seconds(self.max_delay)
        try:
            wait = min(first * float(self.backoff) ** (attempt - 1), longest)
        except OverflowError:
            wait = longest if first else 0.0
        return wait * (1 - chance / 2) if self.jitter else wait

    def problems(self) -> Iterator[str | None]:
        yield count_problem("Retry attempts", self.attempts)
        yield duration_problem("Retry delay", self.delay, zero=True)
        yield duration_problem("Retry max_delay", self.max_delay, zero=True)
        if not (isinstance(self.backoff, int | float) and self.backoff >= 1):
            yield f"Retry backoff must be a number of 1 or more, not {self.backoff!r}"
        if not isinstance(self.jitter, bool):
            yield f"Retry jitter must be True or False, not {self.jitter!r}"
        if isinstance(self.on, type | tuple):
            kinds = self.on if isinstance(self.on, tuple) else (self.on,)
            if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
                yield f"Retry on must be exception types or a function of the error, not {self.on!r}"
        else:
            yield sync_callback_problem("Retry on", self.on)


class Limit:
    """Bounds all steps that name it, on all workers: `concurrency` at once, and `rate` starts in any `per`.

    With `key`, a function of the context (and of the item, in a map), each value has a limit of its own.
    """

    __slots__ = ("concurrency", "key", "name", "per", "rate")

    def __init__(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: Duration = 1.0,
        key: Callable[[Context], object] | Callable[[Context, Any], object] | None = None,
    ) -> None:
        self.name = name
        self.concurrency = concurrency
        self.rate = rate
        self.per = per
        self.key = key

    def __repr__(self) -> str:
        return f"Limit({self.name!r}, concurrency={self.concurrency!r}, rate={self.rate!r}, per={self.per!r})"

    def problems(self) -> Iterator[str | None]:
        yield name_problem("a limit's name", self.name)
        if self.concurrency is None and self.rate is None:
            yield f'limit "{self.name}" needs concurrency= or rate='
        if self.concurrency is not None:
            yield count_problem("Limit concurrency", self.concurrency)
        if self.rate is not None:
            yield count_problem("Limit rate", self.rate)
        yield duration_problem("Limit per", self.per)
        if self.key is not None:
            yield sync_callback_problem("Limit key", self.key, most=2)
