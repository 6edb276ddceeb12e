"""Wall-clock time, which a test's event loop may replace."""

import time
from asyncio import AbstractEventLoop
from collections.abc import Callable
from datetime import UTC, datetime

type Clock = Callable[[], float]


def clock_of(loop: AbstractEventLoop) -> Clock:
    return getattr(loop, "wall_time", time.time)


def moment(timestamp: float | None) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


def moment_text(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
