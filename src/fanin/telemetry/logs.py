"""The run and step on every log record, whichever logger made it."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from fanin.runtime.context import Context
from fanin.runtime.durable.observer import Observer
from fanin.telemetry.attempts import attempt_behind

_OUTSIDE = MappingProxyType(dict.fromkeys(("run_id", "workflow", "step", "attempt"), "-"))
_fields: ContextVar[Mapping[str, Any]] = ContextVar("fanin.log_fields", default=_OUTSIDE)


class LogFields(Observer):
    """Pass it to the engine and to `handler.addFilter`. Outside an attempt, each field is `-`."""

    async def attempt(self, ctx: Context, call_next: Callable[[], Awaitable[Any]]) -> Any:
        attempt = attempt_behind(ctx)
        with _fields.set(attempt.host.log_fields(attempt.node)):
            return await call_next()

    def filter(self, record: logging.LogRecord) -> bool:
        for name, value in _fields.get().items():
            vars(record).setdefault(name, value)
        return True
