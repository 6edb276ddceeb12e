"""The runs that need a person. Every running run is read, a few at each request, so that none is missed."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from fanin import Engine, RunState, RunSummary
from fanin.web.holdups import URGENCY, Holdup
from fanin.web.overview import Overview

MOST_SHOWN = 30
PAGE = 100
SEARCH_FOR = 0.05
"""How long one request goes on to further pages."""
_REST = 2
"""After a search comes a rest this many times as long."""
_FAILED_SHOWN = 10
_FAILED_WITHIN = timedelta(days=1)

type Found = tuple[RunSummary, Holdup]


class Attention:
    def __init__(self, engine: Engine, overview: Overview) -> None:
        self._engine = engine
        self._overview = overview
        self._lock = asyncio.Lock()
        self._found: dict[str, Found] = {}
        self._pages = deque[tuple[str, str | None]]()
        """For each workflow that the search has not finished with: its name, and the cursor of its next page."""
        self._checked = self._total = 0
        self._cost = self._rest_until = 0.0

    async def report(self) -> dict[str, Any]:
        async with self._lock:
            known = [run for run, _ in self._found.values()]
            self._keep(known, await self._overview.holdups(known))
            if not self._pages and time.monotonic() >= self._rest_until:
                await self._begin_search()
            await self._search()
            return {
                "running": [run.to_dict() | {"holdup": holdup} for run, holdup in self._found.values()],
                "failed": await self._latest_failed(),
                "searching": bool(self._pages),
                "checked": self._checked,
                "total": max(self._total, self._checked) if self._pages else self._checked,
            }

    async def _begin_search(self) -> None:
        running = {info.name: info.counts["running"] for info in await self._engine.workflows()}
        self._pages += [(name, None) for name, count in running.items() if count]
        self._checked, self._total, self._cost = 0, sum(running.values()), 0.0

    async def _search(self) -> None:
        """Workflows take turns, so that a crowd in one does not keep the others waiting."""
        deadline = time.monotonic() + SEARCH_FOR
        while self._pages:
            began, (name, cursor) = time.thread_time(), self._pages[0]
            page = await self._engine.list_runs(workflow=name, status="running", limit=PAGE, cursor=cursor)
            states = await asyncio.gather(*(self._read(run.id) for run in page), return_exceptions=True)
            self._keep(page, await self._overview.judged(page, states))
            self._pages.popleft()
            if page.cursor:
                self._pages.append((name, page.cursor))
            self._checked += len(page.items)
            self._cost += time.thread_time() - began
            self._rest_until = time.monotonic() + self._cost * _REST
            if time.monotonic() >= deadline:
                return

    async def _read(self, run: str) -> RunState:
        return await (await self._engine.get(run)).state()

    def _keep(self, runs: Iterable[RunSummary], holdups: Iterable[Holdup | None]) -> None:
        """Only a few stay, so memory does not grow with the store."""
        for run, holdup in zip(runs, holdups, strict=True):
            if holdup:
                self._found[run.id] = run, holdup
            else:
                self._found.pop(run.id, None)
        self._found = {run.id: (run, holdup) for run, holdup in _in_turns(self._found.values())[:MOST_SHOWN]}

    async def _latest_failed(self) -> list[dict[str, Any]]:
        earliest = datetime.now(UTC) - _FAILED_WITHIN
        failed = await self._engine.list_runs(status="failed", limit=_FAILED_SHOWN)
        return [run.to_dict() for run in failed if (run.ended_at or earliest) > earliest]


def _in_turns(found: Iterable[Found]) -> list[Found]:
    """The longest held of each workflow and kind, then the next of each, so that no crowd hides another."""
    seen, turns = Counter[tuple[str, str]](), dict[str, int]()
    by_urgency = sorted(found, key=lambda each: (URGENCY.index(each[1].kind), each[1].since))
    for run, holdup in by_urgency:
        seen[run.workflow, holdup.kind] += 1
        turns[run.id] = seen[run.workflow, holdup.kind]
    return sorted(by_urgency, key=lambda each: turns[each[0].id])
