"""Traces, metrics and log fields, as observers for `Engine(observers=[...])`.

Each name is imported on first use, so one extra is not needed for the sake of another.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanin.telemetry.logs import LogFields
    from fanin.telemetry.metrics import Metrics
    from fanin.telemetry.tracing import Tracing

__all__ = ["LogFields", "Metrics", "Tracing"]

# name: (module, its extra, the package in that extra)
_HOMES = {
    "LogFields": ("logs", None, None),
    "Metrics": ("metrics", "prometheus", "prometheus-client"),
    "Tracing": ("tracing", "otel", "opentelemetry-api"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'fanin.telemetry' has no attribute {name!r}")
        module, extra, package = _HOMES[name]
        try:
            return getattr(import_module(f"fanin.telemetry.{module}"), name)
        except ModuleNotFoundError as error:
            message = f"{name} needs the extra fanin[{extra}]. Add it with: pip install {package}"
            raise ModuleNotFoundError(message, name=error.name) from None
