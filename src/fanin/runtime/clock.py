"""Wall-clock time, which a test's event loop may replace."""

import time
from asyncio import AbstractEventLoop, Future
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from msgspec import to_builtins

type Clock = Callable[[], float]


def clock_of(loop: AbstractEventLoop) -> Clock:
    return getattr(loop, "wall_time", time.time)


def future_of_real_work[F: Future[Any]](future: F) -> F:
    """Tell a test's event loop, which skips idle time, that this future waits for a thread or process."""
    if keep_real_time := getattr(future.get_loop(), "keep_real_time", None):
        keep_real_time(future)
    return future


def moment(timestamp: float | None) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


def iso_text(timestamp: float) -> str | None:
    """What `moment(timestamp).isoformat()` gives, at a third of the cost."""
    return to_builtins(datetime.fromtimestamp(timestamp, UTC))[:-1] + "+00:00" if timestamp else None


def moment_text(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
