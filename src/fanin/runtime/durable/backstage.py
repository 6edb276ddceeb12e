"""An engine on a thread of its own, for callers that have no event loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from typing import Any

from fanin.errors import FaninError
from fanin.runtime.durable.engine import Engine

type Operation[T] = Callable[[Engine], Awaitable[T]]


class Session:
    """One open engine, and the thread that runs its loop."""

    def __init__(self, engine: Engine) -> None:
        self.left_for_fork = False
        self._engine = engine
        self._loop = asyncio.new_event_loop()
        self._leaving = asyncio.Event()
        self._brief_calls: set[Any] = set()
        self._opened = Future[None]()
        self.thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(), loop_factory=lambda: self._loop), name="fanin-client", daemon=True
        )
        self.thread.start()
        try:
            self._opened.result()
        except KeyboardInterrupt:
            self.leave()
            raise

    def submit[T](self, operation: Operation[T], *, waits: bool) -> Future[T]:
        async def perform() -> T:
            if not waits:
                self._brief_calls.add(asyncio.current_task())
            try:
                return await operation(self._engine)
            finally:
                self._brief_calls.discard(asyncio.current_task())

        return asyncio.run_coroutine_threadsafe(perform(), self._loop)

    def leave(self) -> None:
        self._loop.call_soon_threadsafe(self._leaving.set)

    async def _serve(self) -> None:
        try:
            await self._engine.__aenter__()
        except Exception as error:
            self._opened.set_exception(error)
            return
        self._opened.set_result(None)
        await self._leaving.wait()
        if self._brief_calls:
            await asyncio.wait(self._brief_calls)
        await self._engine.__aexit__()


class Backstage:
    """It connects on first use, and lets go before a fork.

    A child that inherits an open SQLite file believes that it holds the parent's locks, and so writes with none.
    """

    def __init__(self, new_engine: Callable[[], Engine]) -> None:
        self._new_engine = new_engine
        self._lock = threading.RLock()
        self._session: Session | None = None
        with _forking:
            _every.add(self)

    def call[T](self, operation: Operation[T], *, waits: bool = False) -> T:
        """An operation that `waits` is cut short by a fork and called again. Any other is let finish first."""
        while True:
            with self._lock:
                session = self._session = self._session or Session(self._new_engine())
                future = session.submit(operation, waits=waits)
            try:
                return future.result()
            except FaninError:
                if not (waits and session.left_for_fork):
                    raise
            except CancelledError:
                if not session.left_for_fork:
                    raise FaninError("The client was closed while it waited for a run, which is unharmed.") from None
            finally:
                future.cancel()

    def close(self) -> None:
        session = self._session
        if session and session.thread is threading.current_thread():
            session.leave()  # The garbage collector runs on any thread.
            return
        with self._lock:
            session, self._session = self._session, None
            if session:
                session.leave()
                session.thread.join()


_every = weakref.WeakSet[Backstage]()
_held: list[Backstage] = []
_forking = threading.RLock()


def _before_fork() -> None:
    _forking.acquire()
    for backstage in list(_every):
        backstage._lock.acquire()
        _held.append(backstage)
        if backstage._session:
            backstage._session.left_for_fork = True
            backstage.close()


def _after_fork() -> None:
    while _held:
        _held.pop()._lock.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
