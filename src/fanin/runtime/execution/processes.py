"""`executor="process"`: a pool of processes, each of which can be killed without harm to the others."""

import asyncio
import atexit
import logging
import multiprocessing
import os
import pickle
import signal
import sys
from collections import deque
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

from fanin.errors import EncodingError, Fatal, WorkerLost
from fanin.runtime.context import Context
from fanin.runtime.execution import shipping
from fanin.runtime.execution.shipping import GUARD_HINT, LOADING, Home, ShippedError, findable, flattened
from fanin.runtime.execution.threads import run_in_thread, to_completion

if TYPE_CHECKING:
    from fanin.runtime.execution.attempt import Attempt

_PICKLE_ERRORS = (pickle.PicklingError, TypeError, AttributeError)


class Helper:
    """A child process. It asks over its pipe for what its context needs, so nothing is sent that is not read."""

    def __init__(self) -> None:
        self._pipe, self._far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(None, _serve, LOADING, (self._far_end,))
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
                _kill_group(self._process.pid)
                self._process.kill()

    def _answer(self, method: Any, arguments: tuple[Any, ...]) -> None:
        try:
            answer = _pickled((method(*arguments), None), "A value that the handler read")
        except Exception as error:
            answer = pickle.dumps((None, error))
        self._pipe.send_bytes(answer)


_idle: deque[Helper] = deque()
_all: set[Helper] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_all.clear)


@atexit.register
def _kill_all() -> None:
    for helper in list(_all):
        helper.kill()


async def run_in_process(attempt: Attempt, items: tuple[Any, ...]) -> Any:
    shipping.refuse_run_on_import()
    binding, home = attempt.binding, Home(attempt.binding.handler)
    home.register()
    job = _pickled((home, findable(binding.handler), binding.arguments, items), "The handler or its item")
    attempt.stop_clock()
    async with attempt.host.dispatcher.process_room:
        helper = _free_helper()
        try:
            result, error = await run_in_thread(attempt, partial(helper.call, attempt, job), timed=False)
        except BaseException:
            helper.kill()
            _all.discard(helper)
            if attempt.outlived_by:
                await asyncio.shield(attempt.outlived_by)  # The attempt ends only once its process is gone.
            raise
        _idle.append(helper)
    if error is not None:
        raise error.restored()
    return result


def _free_helper() -> Helper:
    while _idle:
        if (helper := _idle.pop()).is_alive():
            return helper
        _all.discard(helper)
    _all.add(helper := Helper())
    return helper


def _pickled(value: Any, what: str) -> bytes:
    try:
        return pickle.dumps(value)
    except _PICKLE_ERRORS as error:
        raise EncodingError(f"{what} cannot pass between processes: {error}. Use what pickle can handle.") from None


class PipeScope:
    """The child's side: each method of a scope becomes a question to the parent."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = Lock()

    def __getattr__(self, method: str) -> Any:
        return partial(self._ask, method)

    def log(self, record: logging.LogRecord) -> None:
        self._ask("log", flattened(record))

    async def run_child(self, *_: object) -> Any:
        shipping.refuse_child()

    def _ask(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            self._pipe.send_bytes(_pickled((method, arguments), f"A value given to ctx.{method}"))
            value, error = self._pipe.recv()
        if error is not None:
            raise error
        return value


def _serve(pipe: Connection) -> None:
    # Ctrl-C reaches the whole process group, and it is for the parent to decide what stops.
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    else:
        os.setpgid(0, 0)
    Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        try:
            sys.path[:], folder, environment, job = pipe.recv()
        except EOFError:
            return
        try:
            # This process may be older than the parent's latest change to either.
            os.chdir(folder)
            if os.environ != environment:
                os.environ.clear()
                os.environ.update(environment)
            answer = _pickled(("ended", (_perform(pipe, job), None)), "The result")
        except BaseException as error:
            answer = pickle.dumps(("ended", (None, ShippedError(error))))
        sys.stdout.flush()
        pipe.send_bytes(answer)


def _perform(pipe: Connection, job: bytes) -> Any:
    process = multiprocessing.current_process()
    process.name = LOADING
    try:
        _, handler, count, items = pickle.loads(job)
    except (ImportError, AttributeError) as error:
        raise Fatal(f"The handler was not found in a new process: {error}. Put it in an importable module.") from None
    process.name = "fanin-step"
    pipe.send(("began", None))
    return to_completion(handler, *((Context(PipeScope(pipe)), *items) if count else ()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        _kill_group(os.getpid())
        os._exit(1)


def _kill_group(leader: int) -> None:
    """What the handler started dies with it."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
