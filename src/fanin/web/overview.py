"""The store at a glance, and runs judged against what is usual in it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from fanin import Engine, FaninError, RunState, RunSummary, StoreError, StoreUnavailable, UnknownRun, WorkflowInfo
from fanin.web.holdups import Holdup, holdup_of
from fanin.web.readings import Readings

SLOW_AFTER = 10.0
_SLOW_FACTOR = 3
_DURATIONS_FROM = 50

type Reading = RunState | BaseException | None
"""A run's state, or why it could not be read. `None` if there was no need to read it."""


class Overview:
    def __init__(self, engine: Engine, readings: Readings) -> None:
        self._engine = engine
        self._readings = readings
        self._durations: dict[str, tuple[int, dict[str, Any] | None]] = {}

    async def summary(self) -> dict[str, Any]:
        engine = self._engine
        return {
            "store": engine.store,
            "namespace": engine.namespace,
            "backlog": await engine.backlog(),
            "workflows": [
                {"name": info.name, "counts": info.counts, "durations": await self._durations_of(info)}
                for info in await engine.workflows()
            ],
            "workers": [info.to_dict() for info in await engine.workers()],
            "schedules": [info.to_dict() for info in await engine.schedules()],
            "subscriptions": [info.to_dict() for info in await engine.subscriptions()],
        }

    async def holdups(self, runs: Iterable[RunSummary]) -> list[Holdup | None]:
        """For runs that are looked at again and again, whose readings are worth sharing."""
        return await self.judged(runs, [await self._read(run) for run in runs])

    async def judged(self, runs: Iterable[RunSummary], readings: Iterable[Reading]) -> list[Holdup | None]:
        silent = await self._readings.silent_workers()
        judged = [(run, _holdup(run, reading, silent)) for run, reading in zip(runs, readings, strict=True)]
        await self._mark_slow([(run, holdup) for run, holdup in judged if holdup and holdup.kind == "running"])
        return [holdup for _, holdup in judged]

    async def _read(self, run: RunSummary) -> Reading:
        try:
            return await self._readings.state(run.id) if run.status == "running" else None
        except StoreUnavailable:
            raise
        except FaninError as error:
            return error

    async def _mark_slow(self, moving: list[tuple[RunSummary, Holdup]]) -> None:
        """A step that hangs looks like one that works, but for how long whole runs of its workflow usually take."""
        workflows = {info.name: info for info in await self._engine.workflows()} if moving else {}
        for run, holdup in moving:
            if (info := workflows.get(run.workflow)) and (usual := await self._durations_of(info)):
                taken = (datetime.now(UTC) - holdup.since).total_seconds()
                if taken > max(SLOW_AFTER, _SLOW_FACTOR * usual["p95"]):
                    holdup.kind, holdup.reason = "slow", f"{holdup.reason}, far longer than whole runs usually take"

    async def _durations_of(self, workflow: WorkflowInfo) -> dict[str, Any] | None:
        completed = workflow.counts["completed"]
        if self._durations.get(workflow.name, (0,))[0] != completed:
            page = await self._engine.list_runs(workflow=workflow.name, status="completed", limit=_DURATIONS_FROM)
            self._durations[workflow.name] = completed, _spread([run.duration or 0.0 for run in reversed(page.items)])
        return self._durations.get(workflow.name, (0, None))[1]


def _holdup(run: RunSummary, reading: Reading, silent_workers: set[str]) -> Holdup | None:
    match reading:
        case RunState():
            return holdup_of(reading, silent_workers)
        case None | UnknownRun():
            return None
        case StoreError() if not isinstance(reading, StoreUnavailable):
            return Holdup("worker", None, run.created_at, str(reading))  # One damaged run must not hide the others.
    raise reading


def _spread(recent: list[float]) -> dict[str, Any] | None:
    if not (ranked := sorted(recent)):
        return None
    return {"median": ranked[len(ranked) // 2], "p95": ranked[len(ranked) * 95 // 100], "recent": recent}
