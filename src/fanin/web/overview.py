"""The store at a glance. The work is bounded however many runs it holds."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import chain, islice, zip_longest
from typing import Any

from fanin import Engine, RunSummary, StoreError, StoreUnavailable, UnknownRun, WorkflowInfo
from fanin.web.holdups import URGENCY, holdup_of
from fanin.web.readings import REST, Readings

SLOW_AFTER = 10.0
_SLOW_FACTOR = 3
_DURATIONS_FROM = 50
RUNNING_SEARCHED = 2000
_RUNNING_READ = 30
_FAILED_SHOWN = 10
_FAILED_WITHIN = timedelta(days=1)


class Overview:
    def __init__(self, engine: Engine, readings: Readings) -> None:
        self._engine = engine
        self._readings = readings
        self._durations: dict[str, tuple[int, dict[str, Any] | None]] = {}
        self._attention: dict[str, Any] = {}
        self._attention_until = 0.0
        self._attention_lock = asyncio.Lock()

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

    async def attention(self) -> dict[str, Any]:
        """The oldest running runs of each workflow, most urgent first, and the latest failures."""
        async with self._attention_lock:
            if time.monotonic() >= self._attention_until:
                began = time.thread_time()
                self._attention = await self._find_attention()
                self._attention_until = time.monotonic() + (time.thread_time() - began) * REST
            return self._attention

    def forget(self) -> None:
        self._attention_until = 0.0

    async def explained(self, runs: Iterable[RunSummary]) -> list[dict[str, Any]]:
        """Each summary with its `holdup`, which takes reading the run."""
        silent = await self._readings.silent_workers()
        rows = []
        for run in runs:
            rows.append(row := run.to_dict() | {"holdup": None})
            if run.status == "running":
                try:
                    row["holdup"] = holdup_of(await self._readings.state(run.id), silent)
                except StoreUnavailable:
                    raise
                except (StoreError, UnknownRun) as error:
                    # One damaged run must not hide the others.
                    row["holdup"] = {"kind": "worker", "step": None, "since": row["created_at"], "reason": str(error)}
        await self._mark_slow([row for row in rows if row["holdup"] and row["holdup"]["kind"] == "running"])
        return rows

    async def _find_attention(self) -> dict[str, Any]:
        busy = [info.name for info in await self._engine.workflows() if info.counts["running"]]
        # Runs take turns by workflow and by what holds them, so that a crowd of one sort hides no other.
        groups: dict[tuple[str, bool, bool], list[RunSummary]] = defaultdict(list)
        for name in busy:
            share = max(1, RUNNING_SEARCHED // len(busy))
            for run in reversed((await self._engine.list_runs(workflow=name, status="running", limit=share)).items):
                groups[name, run.worker is None, run.wake_at is None].append(run)
        chosen = islice(filter(None, chain.from_iterable(zip_longest(*groups.values()))), _RUNNING_READ)
        running = [row for row in await self.explained(chosen) if row["holdup"]]
        running.sort(key=lambda row: (URGENCY.index(row["holdup"]["kind"]), row["holdup"]["since"]))
        earliest = datetime.now(UTC) - _FAILED_WITHIN
        failed = await self._engine.list_runs(status="failed", limit=_FAILED_SHOWN)
        return {
            "running": running,
            "failed": [run.to_dict() for run in failed if (run.ended_at or earliest) > earliest],
        }

    async def _mark_slow(self, rows: list[dict[str, Any]]) -> None:
        """A step that hangs looks like one that works, but for how long whole runs of its workflow usually take."""
        workflows = {info.name: info for info in await self._engine.workflows()} if rows else {}
        for row in rows:
            holdup, info = row["holdup"], workflows.get(row["workflow"])
            if info and (usual := await self._durations_of(info)):
                taken = (datetime.now(UTC) - datetime.fromisoformat(holdup["since"])).total_seconds()
                if taken > max(SLOW_AFTER, _SLOW_FACTOR * usual["p95"]):
                    holdup |= {"kind": "slow", "reason": f"{holdup['reason']}, far longer than whole runs usually take"}

    async def _durations_of(self, workflow: WorkflowInfo) -> dict[str, Any] | None:
        completed = workflow.counts["completed"]
        if self._durations.get(workflow.name, (0,))[0] != completed:
            page = await self._engine.list_runs(workflow=workflow.name, status="completed", limit=_DURATIONS_FROM)
            self._durations[workflow.name] = completed, _spread([run.duration or 0.0 for run in reversed(page.items)])
        return self._durations.get(workflow.name, (0, None))[1]


def _spread(recent: list[float]) -> dict[str, Any] | None:
    if not (ranked := sorted(recent)):
        return None
    return {"median": ranked[len(ranked) // 2], "p95": ranked[len(ranked) * 95 // 100], "recent": recent}
