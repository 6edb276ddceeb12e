"""Making handlers, errors and log records fit to cross into another process."""

import logging
import pickle
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any, NoReturn

from fanin.definition.step import Step
from fanin.errors import Fatal
from fanin.runtime.failures import failure_of


class RemoteTraceback(Exception):
    """The cause of an error from another process, whose own traceback could not travel."""


def findable(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Pickle finds a function by module and name, but a decorated function's name now leads to its step."""
    name = getattr(handler, "__qualname__", "")
    found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(handler.__module__))
    if isinstance(found, Step) and found.handler is handler:
        handler.__qualname__ = f"{name}.handler"
    return handler


class ShippedError:
    def __init__(self, error: BaseException) -> None:
        self._type, self._message, self._traceback = failure_of(error)
        self._error: BaseException | None = error
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            self._error = None
        self._fatal = isinstance(error, Fatal)

    def restored(self) -> BaseException:
        """The error, or where it cannot be pickled, one with the same name and message."""
        error = self._error or type(self._type, (Fatal if self._fatal else Exception,), {})(self._message)
        error.__cause__ = RemoteTraceback(f"\n{self._traceback}")
        return error


def flattened(record: logging.LogRecord) -> logging.LogRecord:
    record.msg, record.args = logging.Formatter().format(record), None
    record.exc_info = record.exc_text = record.stack_info = None
    return record


def refuse_child() -> NoReturn:
    raise Fatal("ctx.run needs the worker's event loop: call it from an async handler that has no executor.")
