"""A thread that makes blocking calls to SQLite for an event loop, and waits out other connections' locks."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from fanin.stores.sqlite.failures import explain, is_busy

BUSY_LIMIT = 10.0
"""Seconds for which a call waits on a locked database."""
_BUSY_PAUSE = 0.0005

type _Call = tuple[asyncio.Future[Any], float, Callable[..., Any], tuple[Any, ...]]


class DatabaseThread:
    def __init__(self, name: str) -> None:
        self.between_calls: Callable[[], float] | None = None
        """Runs on the thread whenever it is free, and returns the most seconds until it should run again."""
        self._name = name
        self._calls: SimpleQueue[_Call] = SimpleQueue()
        self._succeeded_at = 0.0
        self._stopping = False
        self._serving = True
        self._thread = threading.Thread(target=self._serve, name="fanin-sqlite", daemon=True)
        self._thread.start()

    def call[T](self, function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        """Calls are made in order. One that finds the database locked is made again, so it must be atomic."""
        future = asyncio.get_running_loop().create_future()
        self._calls.put((future, time.monotonic(), function, args))
        return future

    def stop(self, last: Callable[[], None]) -> asyncio.Future[None]:
        """Finish the calls made so far without waiting on locks, call `last`, and end."""

        def finish() -> None:
            self._serving = False
            last()

        self._stopping = True
        return self.call(finish)

    def join(self) -> None:
        self._thread.join()

    def _serve(self) -> None:
        while self._serving:
            try:
                call = self._calls.get(timeout=self.between_calls() if self.between_calls else None)
            except Empty:
                continue
            self._answer(*call)
            del call

    def _answer(
        self, future: asyncio.Future[Any], asked_at: float, function: Callable[..., Any], args: tuple[Any, ...]
    ) -> None:
        outcome = failure = None
        while True:
            try:
                outcome = function(*args)
                self._succeeded_at = time.monotonic()
            except Exception as error:
                waited = time.monotonic() - max(asked_at, self._succeeded_at)
                if is_busy(error) and waited < BUSY_LIMIT and not self._stopping:
                    # SQLite's own pauses grow to 100 ms, by which a busy writer would starve the others.
                    time.sleep(_BUSY_PAUSE if waited < 1 else 20 * _BUSY_PAUSE)
                    continue
                failure = explain(error, self._name)
            break
        # If the loop has closed, nobody waits.
        with suppress(RuntimeError):
            future.get_loop().call_soon_threadsafe(_settle, future, outcome, failure)


def _settle(future: asyncio.Future[Any], outcome: Any, failure: Exception | None) -> None:
    if future.cancelled():
        return
    if failure is None:
        future.set_result(outcome)
    else:
        future.set_exception(failure)
