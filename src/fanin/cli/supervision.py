"""`--processes`: a parent that keeps worker processes running, and each one's line to it.

The parent gives its orders over a socket, not by signal. A terminal or systemd signals every process of the group,
and a child that also got a signal from its parent would take that for a second one and skip its drain.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from threading import Thread
from typing import Self

from fanin.cli.lifetime import STOP_SIGNALS, first_of
from fanin.cli.text import span

_VARIABLE = "FANIN_LIFELINE"
_READY = _DRAIN = b"."
_ORPHAN_PATIENCE = 8.0
_STEADY = 10.0
"""A process that lives this long was not doomed from its start."""
_LONGEST_PAUSE = 30.0

log = logging.getLogger("fanin.worker")


class Supervisor:
    def __init__(self, count: int) -> None:
        self._count = count
        self._lines: set[socket.socket] = set()
        self._working = asyncio.Event()
        self._stopping = asyncio.Event()

    async def run(self) -> int:
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        # The first goes alone, so that a bad file or store is reported once.
        first, working = asyncio.create_task(self._keep_one(0)), asyncio.create_task(self._working.wait())
        await first_of(first, working)
        others = [self._keep_one(place) for place in range(1, self._count)] if working.done() else []
        return max(await asyncio.gather(first, *others))

    async def _keep_one(self, place: int) -> int:
        pause = 0.0
        while not self._stopping.is_set():
            began = time.monotonic()
            pid, status = await self._run_child(place)
            if self._stopping.is_set():
                break
            if not self._working.is_set():
                return status if status > 0 else 1
            pause = 0.0 if time.monotonic() - began > _STEADY else min(2 * pause or 0.25, _LONGEST_PAUSE)
            end = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            log.warning("Process %d %s. Another starts %s.", pid, end, f"in {span(pause)}" if pause else "now")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)
        return 0

    async def _run_child(self, place: int) -> tuple[int, int]:
        line, far_end = socket.socketpair()
        line.setblocking(False)
        self._lines.add(line)
        with line:
            with far_end:
                child = await asyncio.create_subprocess_exec(
                    sys.executable,
                    *sys.orig_argv[1:],
                    env=os.environ | {_VARIABLE: f"{far_end.fileno()} {place}"},
                    pass_fds=[far_end.fileno()],
                )
            listening = asyncio.create_task(self._hear_ready(line))
            status = await child.wait()
            listening.cancel()
            await asyncio.wait([listening])
            self._lines.remove(line)
        return child.pid, status

    async def _hear_ready(self, line: socket.socket) -> None:
        with suppress(OSError):
            if await asyncio.get_running_loop().sock_recv(line, 1):
                self._working.set()

    def _on_signal(self) -> None:
        for line in self._lines:
            with suppress(OSError):
                line.shutdown(socket.SHUT_WR) if self._stopping.is_set() else line.send(_DRAIN)
        self._stopping.set()


class Lifeline:
    """A byte from the parent means drain. The line's end means stop now: the parent is dead, or out of patience."""

    def __init__(self, descriptor: int, place: int) -> None:
        self.place = place
        """From 0. A process that replaces another has the same."""
        self._line = socket.socket(fileno=descriptor)
        self._line.set_inheritable(False)
        self._stop: object = None
        self._signals = 0
        Thread(target=self._obey, daemon=True).start()

    @classmethod
    def inherited(cls) -> Self | None:
        given = os.environ.pop(_VARIABLE, None)
        return cls(*map(int, given.split())) if given else None

    def hold(self) -> None:
        """Call this once the engine serves, and so has its handler for the signals in place."""
        self._stop = signal.getsignal(signal.SIGTERM)
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: self._escalate(1))
        with suppress(OSError):
            self._line.send(_READY)

    def _obey(self) -> None:
        with suppress(OSError):
            while self._line.recv(1):
                self._escalate(1)
        self._escalate(2)
        time.sleep(_ORPHAN_PATIENCE)  # In case a step blocks the event loop.
        os._exit(1)

    def _escalate(self, level: int) -> None:
        """Have the engine see this many signals, however many came."""
        if not callable(self._stop):
            os._exit(1)  # It has taken no work yet.
        while self._signals < level:
            self._signals += 1
            with suppress(RuntimeError):  # The loop has closed.
                self._stop(signal.SIGTERM, None)
