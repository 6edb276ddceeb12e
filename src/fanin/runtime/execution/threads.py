"""Threads for plain `def` handlers.

The standard pool has few threads, and makes the interpreter wait at exit for any that was abandoned.
"""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from inspect import iscoroutine
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

from fanin.runtime.clock import future_of_real_work

if TYPE_CHECKING:
    from fanin.runtime.execution.attempt import Attempt

MAX_THREADS = 256
"""For a run with no bound on its slots. Otherwise each slot may have a thread."""
_IDLE_SECONDS = 30


class Pool:
    """While a job waits, exactly one thread is on its way to the queue, and it summons the next before it works.

    So no job waits for another to end, and yet quick jobs are all done by one thread with no switch in between.
    """

    def __init__(self) -> None:
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._summoned = Lock()
        self._sleepers: list[Lock] = []

    def submit(self, job: Callable[[], None]) -> None:
        self._jobs.append(job)
        try:
            self._summon()
        except RuntimeError:  # The system has no more threads to give.
            with suppress(ValueError):
                self._jobs.remove(job)
                raise

    def _summon(self) -> None:
        if not self._summoned.acquire(False):
            return None
        with suppress(IndexError):
            return self._sleepers.pop().release()
        try:
            Thread(target=self._work, name="fanin-step", daemon=True).start()
        except RuntimeError:
            self._summoned.release()
            raise

    def _work(self) -> None:
        bell = Lock()
        bell.acquire()
        while True:
            self._summoned.release()
            while self._do_next():
                pass
            self._sleepers.append(bell)
            if not bell.acquire(timeout=_IDLE_SECONDS):
                with suppress(ValueError):  # It has been summoned at this very moment.
                    return self._sleepers.remove(bell)
                bell.acquire()

    def _do_next(self) -> bool:
        try:
            job = self._jobs.popleft()
        except IndexError:
            return False
        if self._jobs and not self._summoned.locked():
            with suppress(RuntimeError):
                self._summon()
        job()
        return True


_POOL = Pool()


async def run_in_thread(attempt: Attempt, function: Callable[[], Any], *, timed: bool = True) -> Any:
    """Unless `timed`, the caller has its own bound on threads, and minds the attempt's clock."""
    dispatcher = attempt.host.dispatcher
    if dispatcher.bounded or not timed:
        return await _run(attempt, function)
    attempt.stop_clock()
    async with dispatcher.thread_room:
        attempt.start_clock()
        return await _run(attempt, function)


async def _run(attempt: Attempt, function: Callable[[], Any]) -> Any:
    dispatcher = attempt.host.dispatcher
    reported: asyncio.Future[None] = future_of_real_work(dispatcher.loop.create_future())
    variables = copy_context()
    outcome: list[Any] = []

    def job() -> None:
        try:
            outcome.extend((None if attempt.stop_cause else variables.run(function), None))
        except BaseException as error:
            outcome.extend((None, error))
        dispatcher.from_any_thread(report)

    def report() -> None:
        if not reported.done():
            reported.set_result(None)

    _POOL.submit(job)
    try:
        await reported
    except asyncio.CancelledError:
        if not outcome:
            reported = attempt.outlived_by = future_of_real_work(dispatcher.loop.create_future())
            attempt.eventful = True
        raise
    if (error := outcome.pop()) is not None:
        raise error
    return outcome.pop()


def to_completion(handler: Callable[..., Any], *arguments: Any) -> Any:
    """Call a handler away from the worker's event loop. An async one gets a loop of its own."""
    result = handler(*arguments)
    return asyncio.run(result) if iscoroutine(result) else result
