"""`executor="process"`: a pool of processes, each of which can be killed without harm to the others."""

import asyncio
import atexit
import multiprocessing
import os
import pickle
import sys
from collections import deque
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any

from fanin.errors import WorkerLost
from fanin.runtime.execution import shipping
from fanin.runtime.execution.shipping import GUARD_HINT, LOADING, Home, findable
from fanin.runtime.execution.step_process import kill_group, pickled, serve
from fanin.runtime.execution.threads import run_in_thread

if TYPE_CHECKING:
    from fanin.runtime.execution.attempt import Attempt


class StepProcess:
    """A child process. It asks over its pipe for what its context needs, so nothing is sent that is not read."""

    def __init__(self) -> None:
        self._pipe, self._far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(None, serve, LOADING, (self._far_end,))
        self._lock = Lock()
        self._killed = False

    def call(self, attempt: Attempt, job: bytes) -> Any:
        """Blocks until the handler has ended, or the process has."""
        with self._lock:
            if self._process.pid is None and not self._killed:
                self._process.start()
                self._far_end.close()
        began = False
        try:
            self._pipe.send((sys.path, os.getcwd(), dict(os.environ), job))  # noqa: PTH109
            while True:
                match self._pipe.recv():
                    case "began", _:
                        began = True
                        attempt.host.dispatcher.from_any_thread(attempt.start_clock)
                    case "ended", outcome:
                        return outcome
                    case method, arguments:
                        self._answer(getattr(attempt, method), arguments)
        except EOFError, OSError:
            self.kill()
            if self._process.pid is not None:
                self._process.join()
        hint = "" if began else f" as it started. {GUARD_HINT}"
        raise WorkerLost(f"The step's process exited with code {self._process.exitcode}{hint}.")

    def is_alive(self) -> bool:
        return not self._killed and self._process.is_alive()

    def kill(self) -> None:
        with self._lock:
            self._killed = True
            self._far_end.close()
            if self._process.pid is not None and self._process.is_alive():
                kill_group(self._process.pid)
                self._process.kill()

    def _answer(self, method: Any, arguments: tuple[Any, ...]) -> None:
        try:
            answer = pickled((method(*arguments), None), "A value that the handler read")
        except Exception as error:
            answer = pickle.dumps((None, error))
        self._pipe.send_bytes(answer)


_idle: deque[StepProcess] = deque()
_all: set[StepProcess] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_all.clear)


@atexit.register
def _kill_all() -> None:
    for process in list(_all):
        process.kill()


async def run_in_process(attempt: Attempt, items: tuple[Any, ...]) -> Any:
    shipping.refuse_run_on_import()
    binding, home = attempt.binding, Home(attempt.binding.handler)
    home.register()
    job = pickled((home, findable(binding.handler), binding.arguments, items), "The handler or its item")
    attempt.stop_clock()
    async with attempt.host.dispatcher.process_room:
        process = _free_process()
        try:
            result, error = await run_in_thread(attempt, partial(process.call, attempt, job), timed=False)
        except BaseException:
            process.kill()
            _all.discard(process)
            if attempt.outlived_by:
                await asyncio.shield(attempt.outlived_by)  # The attempt ends only once its process is gone.
            raise
        _idle.append(process)
    if error is not None:
        raise error.restored()
    return result


def _free_process() -> StepProcess:
    while _idle:
        if (process := _idle.pop()).is_alive():
            return process
        _all.discard(process)
    _all.add(process := StepProcess())
    return process
