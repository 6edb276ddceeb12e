"""The event loop of a command, and the ways in which it is told to stop."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache
from threading import Timer
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_EXIT_PATIENCE = 5.0
_BLOCKED_AFTER = 2.0


def run_to_exit(command: Coroutine[Any, Any, int | None]) -> int:
    with asyncio.Runner() as runner:
        status = runner.run(command) or 0
        # An abandoned attempt may have left a task or a thread that Python would wait on for ever.
        _after(_EXIT_PATIENCE, lambda: os._exit(status))
    return status


def exit_unless_responsive(loop: asyncio.AbstractEventLoop) -> None:
    """A step that blocks the loop keeps it from acting on an order to stop."""
    loop.call_soon_threadsafe(_after(_BLOCKED_AFTER, _leave_at_once).cancel)


def _after(seconds: float, action: Callable[[], object]) -> Timer:
    timer = Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer


async def first_of(*futures: asyncio.Future[Any]) -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


@cache
def first_signal() -> asyncio.Future[int]:
    """Gives the number of the first SIGINT or SIGTERM. A second ends the process, even if a step blocks the loop."""
    loop = asyncio.get_running_loop()
    first: asyncio.Future[int] = loop.create_future()

    def on_first(number: int, _: object) -> None:
        for each in STOP_SIGNALS:
            signal.signal(each, _leave_at_once)
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(first.set_result, number)

    for each in STOP_SIGNALS:
        signal.signal(each, on_first)
    return first


def _leave_at_once(*_: object) -> None:
    with suppress(OSError):
        os.write(2, b"\nStopped without waiting for steps or clean-up.\n")
    os._exit(1)
