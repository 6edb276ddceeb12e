"""Timeouts counted in ticks of the event loop, so that a blocked or starved loop is not blamed on the server."""

import asyncio
from collections.abc import Awaitable

_TICK = 0.1


class Watchdog:
    """All calls share one timer, since setting one for each would be a good part of a commit's cost."""

    def __init__(self) -> None:
        self._seconds_left: dict[asyncio.Timeout, float] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def within[T](self, seconds: float, work: Awaitable[T]) -> T:
        async with asyncio.Timeout(None) as limit:
            self._seconds_left[limit] = seconds
            self._timer = self._timer or self._next_tick()
            try:
                return await work
            finally:
                del self._seconds_left[limit]

    def close(self) -> None:
        if self._timer and not self._seconds_left:
            self._timer.cancel()
            self._timer = None

    def _next_tick(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_TICK, self._tick)

    def _tick(self) -> None:
        for limit, seconds in self._seconds_left.items():
            self._seconds_left[limit] = seconds - _TICK
            if seconds <= 0 and not limit.expired():
                limit.reschedule(0)
        self._timer = self._next_tick() if self._seconds_left else None
