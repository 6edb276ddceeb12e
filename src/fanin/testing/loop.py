"""An event loop whose clock skips whatever would be spent waiting for a timer."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from datetime import datetime
from functools import partial, wraps
from selectors import DefaultSelector, SelectorKey
from typing import Any, overload

from fanin.errors import InvalidInput

type Events = list[tuple[SelectorKey, int]]

_IDLE_AFTER = 0.02
_RESOLUTION = time.get_clock_info("monotonic").resolution


class VirtualLoop(asyncio.SelectorEventLoop):
    """Its clock stands still while callbacks run, and jumps to the next timer when there are none.

    Work in a thread or process takes real time, so while there is any the clock keeps pace with the real one.
    """

    def __init__(self, start: datetime | None = None) -> None:
        super().__init__(_Selector(self._wait))
        if start is not None and (not isinstance(start, datetime) or start.tzinfo is None):
            self.close()
            raise InvalidInput(f"start must be a datetime with a time zone, not {start!r}.")
        self._epoch = start.timestamp() if start else float(int(time.time()))
        self._now = 0.0
        self._outside: set[asyncio.Future[Any]] = set()
        self._subprocesses: list[asyncio.SubprocessTransport] = []
        self._idlers: list[asyncio.Future[None]] = []

    def time(self) -> float:
        """Virtual seconds since the loop was made."""
        return self._now

    def wall_time(self) -> float:
        """What fanin reads in place of `time.time()`."""
        return self._epoch + self._now

    def keep_real_time[F: asyncio.Future[Any]](self, until: F) -> F:
        """Skip no time until this future is done."""
        self._outside.add(until)
        until.add_done_callback(self._outside.discard)
        return until

    def idle(self) -> asyncio.Future[None]:
        """Done once there is no callback, timer, thread or process left to wait for."""
        self._idlers.append(future := self.create_future())
        return future

    def run_in_executor[*Ts, T](self, executor: Any, func: Callable[[*Ts], T], *args: *Ts) -> asyncio.Future[T]:
        return self.keep_real_time(super().run_in_executor(executor, func, *args))

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        await self.keep_real_time(self.create_task(super().shutdown_default_executor(timeout)))

    async def subprocess_exec(self, *args: Any, **kwargs: Any) -> Any:
        return self._watch(await super().subprocess_exec(*args, **kwargs))

    async def subprocess_shell(self, *args: Any, **kwargs: Any) -> Any:
        return self._watch(await super().subprocess_shell(*args, **kwargs))

    def _watch(self, started: tuple[asyncio.SubprocessTransport, Any]) -> Any:
        self._subprocesses.append(started[0])
        return started

    def _wait(self, select: Callable[[float | None], Events], timeout: float | None) -> Events:
        """`timeout` is the time until the next timer, if there is one."""
        self._subprocesses = [child for child in self._subprocesses if child.get_returncode() is None]
        if self._outside or self._subprocesses:
            began = time.monotonic()
            events = select(timeout)
            self._now += min(time.monotonic() - began, math.inf if timeout is None else timeout)
        elif timeout is None:
            if not (events := select(_IDLE_AFTER if self._idlers else None)):
                self._wake_idlers()
        elif not (events := select(0)):
            self._now += timeout
        if self._now + _RESOLUTION == self._now:
            # After months a float is too coarse for asyncio to tell that a timer set for this very moment is due.
            self._now = math.nextafter(self._now, math.inf)
        return events

    def _wake_idlers(self) -> None:
        idlers, self._idlers = self._idlers, []
        for future in idlers:
            if not future.done():
                future.set_result(None)


class _Selector(DefaultSelector):
    def __init__(self, wait: Callable[[Callable[[float | None], Events], float | None], Events]) -> None:
        super().__init__()
        self._wait = wait

    def select(self, timeout: float | None = None) -> Events:
        return self._wait(super().select, timeout)


class _Decorator:
    def __init__(self, start: datetime | None) -> None:
        self._new_loop = partial(VirtualLoop, start)

    def __call__[**P, T](self, function: Callable[P, Coroutine[Any, Any, T]], /) -> Callable[P, T]:
        @wraps(function)
        def plain(*args: P.args, **kwargs: P.kwargs) -> T:
            return asyncio.run(function(*args, **kwargs), loop_factory=self._new_loop)

        return plain


@overload
def virtual_time[**P, T](function: Callable[P, Coroutine[Any, Any, T]], /) -> Callable[P, T]: ...
@overload
def virtual_time(*, start: datetime | None = None) -> _Decorator: ...
def virtual_time(function: Any = None, /, *, start: datetime | None = None) -> Any:
    """Decorate an async test to make it a plain one that runs on a `VirtualLoop` of its own."""
    decorator = _Decorator(start)
    return decorator if function is None else decorator(function)
