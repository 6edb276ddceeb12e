"""Making handlers, errors and log records fit to cross into another process."""

import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from inspect import unwrap
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from fanin.definition.step import Step
from fanin.errors import Fatal
from fanin.runtime.failures import failure_of

LOADING = "fanin-step (loading)"
"""The name of a step's process until it has found its handler."""
GUARD_HINT = "A script must run workflows under `if __name__ == '__main__':`"


class RemoteTraceback(Exception):
    """The cause of an error from another process, whose own traceback could not travel."""


class Home:
    """Pickled ahead of a handler, it loads the handler's file where the module's name alone would not find it."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self._function = _function_of(handler)
        self._name: str = getattr(self._function, "__module__", None) or "builtins"

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self._name, getattr(sys.modules.get(self._name), "__file__", None))

    def register(self) -> None:
        """Pickle looks in `sys.modules`, where a file that was loaded by path need not be."""
        variables = getattr(unwrap(self._function), "__globals__", None)
        if variables and isinstance(sys.modules.get(self._name), _Unregistered | None):
            sys.modules[self._name] = module = _Unregistered()  # type: ignore[assignment]
            module.__dict__ = variables
        _provide_package(self._name)


class _Unregistered:
    """Stands in for a module of which only the variables are at hand."""


def _function_of(handler: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(handler, partial):
        handler = handler.func
    return handler


def _provide_package(name: str) -> None:
    """Pickle imports the first part of a dotted name, which for a file loaded by path may be made up."""
    package = name.partition(".")[0]
    if package != name and package not in sys.modules and not find_spec(package):
        sys.modules[package] = ModuleType(package)


def _load(name: str, path: str | None) -> None:
    if name in ("__main__", "__mp_main__") or not (path and Path(path).is_file()):
        return
    if getattr(sys.modules.get(name), "__file__", None) == path:
        return
    sys.modules.pop(name, None)
    with suppress(ImportError, ValueError):
        if (spec := find_spec(name)) and spec.origin == path:
            return
    spec = spec_from_file_location(name, path)
    if spec and spec.loader:
        _provide_package(name)
        module = sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise


def findable(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Pickle finds a function by module and name, but a decorated function's name now leads to its step."""
    name, module = getattr(handler, "__qualname__", ""), sys.modules.get(getattr(handler, "__module__", ""))
    found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    if isinstance(found, Step) and found.handler is handler:
        handler.__qualname__ = f"{name}.handler"
    return handler


def refuse_run_on_import() -> None:
    """A new process imports its handler's file. If that starts a run, steps would be repeated, without end."""
    if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.current_process().name == LOADING:
        raise SystemExit(f"A file with a process step started a run when it was imported. {GUARD_HINT}.")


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
    raise Fatal("ctx.run cannot be called from another process. Call it from a step that has no executor=.")
