"""How an attempt ended, in a form that can travel from one worker to another."""

from random import random
from typing import Any

from msgspec import Struct

from fanin.definition.policies import Retry
from fanin.errors import EncodingError, Fatal, PayloadConflict, RetryAfter
from fanin.runtime.failures import failure_of
from fanin.stores.batch import NewRun

_NEVER_RETRIED = (Fatal, EncodingError, PayloadConflict)


class Verdict(Struct, omit_defaults=True):
    """A success, unless it has a `failure` or was `cut_short`."""

    result: Any = None
    writes: dict[str, Any] | None = None
    runs: list[NewRun] = []
    """What the attempt's events start."""
    failure: tuple[str, ...] | None = None
    retry_in: float | None = None
    spent: bool = True
    """False after `RetryAfter`, and for an attempt that was cut short before its handler was called."""
    cut_short: bool = False


def judge(error: BaseException, retry: Retry | None, attempt: int) -> Verdict:
    verdict = Verdict(failure=tuple(failure_of(error)))
    if isinstance(error, RetryAfter):
        verdict.retry_in, verdict.spent = max(error.delay, 0), False
    elif retry and attempt < retry.attempts and not isinstance(error, _NEVER_RETRIED):
        try:
            if retry.covers(error):
                verdict.retry_in = retry.wait_after(attempt, random())
        except Exception as mistake:
            mistake.__context__ = error
            verdict.failure = tuple(failure_of(mistake))
    return verdict
