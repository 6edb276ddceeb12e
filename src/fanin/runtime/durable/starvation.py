"""Getting heartbeats through while many threads compute.

A beat gives up the GIL at each system call, and each time it waits while every busy thread has a turn. With a
hundred of them and the usual turn of 5 ms, one beat can take longer than a lease.
"""

import asyncio
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LATE = 0.1
_MANY_THREADS = 16
_SHORT_TURN = 0.0005
_CALM_BEATS = 4
"""Short turns let the odd beat through on time, so one alone does not show that the threads have stopped."""


class ThreadTurns:
    """The switch interval belongs to the whole process, so it is shortened only while beats are late."""

    def __init__(self) -> None:
        self._usual: float | None = None
        self._on_time = 0

    @contextmanager
    def due_in(self, seconds: float) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        timer = loop.call_later(seconds + _LATE, self._shorten)
        try:
            yield
        finally:
            timer.cancel()
        self._on_time = self._on_time + 1 if loop.time() < timer.when() else 0
        if not self._on_time:
            self._shorten()
        elif self._on_time >= _CALM_BEATS:
            self.restore()

    def restore(self) -> None:
        if self._usual is not None:
            sys.setswitchinterval(self._usual)
            self._usual = None

    def _shorten(self) -> None:
        if threading.active_count() >= _MANY_THREADS and (usual := sys.getswitchinterval()) > 2 * _SHORT_TURN:
            self._usual = usual
            sys.setswitchinterval(_SHORT_TURN)
