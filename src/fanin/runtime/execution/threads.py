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
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, Any

from fanin.runtime.clock import future_of_real_work

if TYPE_CHECKING:
    from fanin.runtime.execution.attempt import Attempt

MAX_THREADS = 256
"""For a run with no bound on its slots. Otherwise each slot may have a thread."""
_IDLE_SECONDS = 30


class Pool:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._jobs: SimpleQueue[Callable[[Callable[[], None]], None]] = SimpleQueue()
        self._idle: deque[None] = deque()
        """A token for each thread that no job has spoken for."""

    def submit(self, job: Callable[[Callable[[], None]], None]) -> None:
        """The job calls its argument before it reports, so that a follow-up job finds this thread free."""
        try:
            self._idle.pop()
        except IndexError:
            Thread(target=self._work, name="fanin-step", daemon=True).start()
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)(self._free)
            except Empty:
                with suppress(IndexError):
                    return self._idle.pop()

    def _free(self) -> None:
        self._idle.append(None)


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

    def job(free: Callable[[], None]) -> None:
        try:
            outcome.extend((None if attempt.stop_cause else variables.run(function), None))
        except BaseException as error:
            outcome.extend((None, error))
        free()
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
