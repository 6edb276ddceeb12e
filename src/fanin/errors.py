"""Every exception that fanin raises, and the two that a handler may raise to steer its retries."""

from collections.abc import Sequence
from datetime import timedelta
from math import inf
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fanin.runtime.state import RunState


class FaninError(Exception):
    """The base of fanin's errors."""


class DefinitionError(FaninError):
    """A workflow cannot run as written. `problems` lists every reason."""

    def __init__(self, message: str, problems: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems) or [message]


class InvalidInput(FaninError, ValueError):
    """An input, signal or argument was refused, and nothing changed."""


class RunFailed(FaninError):
    """A run ended without completing. The step's exception, where this process has it, is the cause."""

    def __init__(self, message: str, state: RunState) -> None:
        super().__init__(message)
        self.state = state

    def __reduce__(self) -> tuple[Any, ...]:
        # A state holds handlers, which need not survive pickling.
        return FaninError, self.args


class ResultUnavailable(FaninError, LookupError):
    """A step's result was read where it is not known to exist."""


class PayloadConflict(FaninError):
    """Two steps with no order between them wrote one payload key."""


class UnknownWorkflow(FaninError, LookupError):
    """No workflow has this name, here or in the store."""


class UnknownRun(FaninError, LookupError):
    """The store has no run with this id."""


class RunConflict(FaninError):
    """The request does not fit the run as it stands: its id is taken, it has ended, or it has not."""


class StoreError(FaninError):
    """The store refused a request, which therefore changed nothing."""


class StoreUnavailable(StoreError):
    """The store could not be reached or did not answer, so a write may or may not have been applied."""


class EncodingError(FaninError):
    """A value cannot be stored so that it comes back the same."""


class WorkerLost(FaninError):
    """A worker died, or lost its lease, while it ran a step."""


class Fatal(FaninError):
    """Raise this in a handler to fail the step with no retry."""


class RetryAfter(FaninError):
    """Raise this in a handler to run it again after `delay` without spending an attempt."""

    def __init__(self, delay: float | timedelta) -> None:
        self.delay = delay.total_seconds() if isinstance(delay, timedelta) else float(delay)
        if not -inf < self.delay < inf:
            raise InvalidInput(f"RetryAfter needs a finite number of seconds or a timedelta, not {delay!r}.")
        super().__init__(self.delay)

    def __str__(self) -> str:
        return f"asked to run again after {self.delay:g} s"
