"""The way from other threads into an event loop."""

from asyncio import AbstractEventLoop
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from threading import get_ident, local
from typing import Any

_here = local()


class Doorway:
    """Calls that come close together share one wake-up, whichever runs they are for, and keep their order."""

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.loop = loop
        self._thread = get_ident()
        self._calls: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._scheduled = False

    def call(self, callback: Callable[..., object], *arguments: Any) -> None:
        """Call this on the event loop."""
        if get_ident() == self._thread:
            callback(*arguments)
            return
        self._calls.append((callback, arguments))
        if not self._scheduled:
            self._scheduled = True
            with suppress(RuntimeError):  # An abandoned thread has outlived the loop.
                self.loop.call_soon_threadsafe(self._make_calls)

    def _make_calls(self) -> None:
        self._scheduled = False
        while self._calls:
            callback, arguments = self._calls.popleft()
            callback(*arguments)


def doorway_of(running_loop: AbstractEventLoop) -> Doorway:
    doorway: Doorway | None = getattr(_here, "doorway", None)
    if doorway is None or doorway.loop is not running_loop:
        doorway = _here.doorway = Doorway(running_loop)
    return doorway
