"""Prometheus metrics for the work that one process does."""

import asyncio
from collections.abc import Awaitable, Callable
from math import nan
from time import monotonic
from typing import TYPE_CHECKING, Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram

from fanin.definition.durations import Duration, checked_seconds
from fanin.errors import StoreError
from fanin.runtime.context import Context
from fanin.runtime.durable.observer import Observer
from fanin.runtime.state import RunState
from fanin.telemetry.attempts import outcome_of

if TYPE_CHECKING:
    from fanin.runtime.durable.engine import Engine

# The client's own buckets stop at 10 s, and a run may wait for days.
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800, 7200, 86_400, 604_800)
_LOADS = {
    "slots": ("fanin_slots", "Attempts that this process may run at once."),
    "busy": ("fanin_slots_busy", "Slots in use."),
    "queued": ("fanin_steps_queued", "Steps that are ready here and have no slot."),
    "runs": ("fanin_runs_owned", "Runs that this process owns."),
}


class Metrics(Observer):
    """Make one for a registry. Several engines may share it.

    With `per_step=False` the `step` label is left empty, for workflows with thousands of steps.
    """

    def __init__(
        self, registry: CollectorRegistry = REGISTRY, *, per_step: bool = True, backlog_every: Duration = 5.0
    ) -> None:
        self._per_step = per_step
        self._backlog_every = checked_seconds("backlog_every", backlog_every)
        self._engines: list[Engine] = []

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, ("workflow", *labels), registry=registry)

        def histogram(name: str, about: str, *labels: str) -> Histogram:
            return Histogram(name, about, ("workflow", *labels), registry=registry, buckets=_BUCKETS)

        self._runs = counter("fanin_runs", "Runs that have ended.", "status")
        self._steps = counter("fanin_steps", "Steps of the runs that have ended.", "status")
        self._attempts = counter("fanin_attempts", "Attempts that have ended.", "step", "outcome")
        self._run_time = histogram("fanin_run_duration_seconds", "From a run's creation to its end.")
        self._attempt_time = histogram("fanin_attempt_duration_seconds", "How long attempts took.", "step")
        self._backlog = Gauge("fanin_backlog_runs", "Ready runs with no worker.", ["namespace"], registry=registry)
        for member, (name, about) in _LOADS.items():
            Gauge(name, about, registry=registry).set_function(self._total(member))

    def _total(self, member: str) -> Callable[[], float]:
        return lambda: sum(getattr(engine.load, member) for engine in tuple(self._engines))

    async def watch(self, engine: Engine) -> None:
        backlog = self._backlog.labels(engine.namespace)
        self._engines.append(engine)
        try:
            while True:
                try:
                    async with asyncio.timeout(max(self._backlog_every, 1)):
                        backlog.set(await engine.backlog())
                except StoreError, TimeoutError:
                    backlog.set(nan)  # A stale count would hide the outage.
                await asyncio.sleep(self._backlog_every)
        finally:
            self._engines.remove(engine)
            backlog.set(nan)

    async def attempt(self, ctx: Context, call_next: Callable[[], Awaitable[Any]]) -> Any:
        began, error = monotonic(), None
        try:
            return await call_next()
        except BaseException as raised:
            error = raised
            raise
        finally:
            step = (f"{ctx.step}:undo" if ctx.undoing else ctx.step) if self._per_step else ""
            self._attempts.labels(ctx.workflow, step, outcome_of(ctx, error)).inc()
            self._attempt_time.labels(ctx.workflow, step).observe(monotonic() - began)

    def run_ended(self, state: RunState) -> None:
        self._runs.labels(state.workflow, state.status.value).inc()
        self._run_time.labels(state.workflow).observe(max(state.duration or 0, 0))
        for status, count in state.counts.items():
            self._steps.labels(state.workflow, status.value).inc(count)
