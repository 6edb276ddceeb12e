"""What an observer needs to know about an attempt that its handler is not told."""

from typing import Literal, cast

from fanin.errors import RetryAfter
from fanin.runtime.context import Context
from fanin.runtime.execution.attempt import TIMEOUT, Attempt

type Outcome = Literal["done", "failed", "timeout", "cancelled", "deferred"]


def attempt_behind(ctx: Context) -> Attempt:
    """Observers are outermost and run on the worker, so their context is always the attempt's own."""
    return cast(Attempt, ctx._scope)


def outcome_of(ctx: Context, error: BaseException | None) -> Outcome:
    """An attempt that was stopped is judged by why, whatever its handler did next."""
    if cause := attempt_behind(ctx).stop_cause:
        return "timeout" if cause == TIMEOUT else "cancelled"
    if error is None:
        return "done"
    return "deferred" if isinstance(error, RetryAfter) else "failed"
