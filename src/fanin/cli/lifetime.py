"""The event loop of a command, and the ways in which it is told to stop."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from contextlib import suppress
from functools import cache
from threading import Event, Thread, Timer
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_EXIT_PATIENCE = 5.0
_BLOCKED_AFTER = 2.0


def run_to_exit(command: Coroutine[Any, Any, int | None]) -> int:
    with asyncio.Runner() as runner:
        status = runner.run(command) or 0
        # An abandoned attempt may have left a task or a thread that Python would wait on for ever.
        deadline = Timer(_EXIT_PATIENCE, os._exit, [status])
        deadline.daemon = True
        deadline.start()
    return status


def exit_on_second_signal_if_blocked() -> None:
    """A step that blocks the loop keeps it from stopping, and inside an extension it keeps handlers from running too.

    So a thread hears of signals through the wake-up descriptor, to which Python writes their numbers at once.
    """
    loop, (heard, told) = asyncio.get_running_loop(), os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told, warn_on_full_buffer=False)

    def listen() -> None:
        signals = 0
        while not loop.is_closed():
            signals += os.read(heard, 1)[0] in STOP_SIGNALS
            answered = Event()
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(answered.set)
                if signals > 1 and not answered.wait(_BLOCKED_AFTER):
                    _leave_at_once()

    Thread(target=listen, daemon=True).start()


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
