"""The inside of a process that runs steps, one after another, for its parent."""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

from fanin.errors import EncodingError, Fatal
from fanin.runtime.context import Context
from fanin.runtime.execution import shipping
from fanin.runtime.execution.shipping import LOADING, ShippedError, flattened
from fanin.runtime.execution.threads import to_completion

if TYPE_CHECKING:
    pass

_PICKLE_ERRORS = (pickle.PicklingError, TypeError, AttributeError)


def pickled(value: Any, what: str) -> bytes:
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
            self._pipe.send_bytes(pickled((method, arguments), f"A value given to ctx.{method}"))
            value, error = self._pipe.recv()
        if error is not None:
            raise error
        return value


def serve(pipe: Connection) -> None:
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
            answer = pickled(("ended", (_perform(pipe, job), None)), "The result")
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
        kill_group(os.getpid())
        os._exit(1)


def kill_group(leader: int) -> None:
    """What the handler started dies with it."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
