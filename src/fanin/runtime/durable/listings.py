"""What a store holds, summed up for lists and dashboards."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from fanin.definition.durations import Duration, checked_seconds
from fanin.definition.graph import Graph
from fanin.definition.names import name_of, name_problem
from fanin.definition.workflow import WorkflowRef
from fanin.errors import InvalidInput
from fanin.runtime.clock import moment
from fanin.runtime.durable.catalog import WORKFLOWS, Registration
from fanin.runtime.durable.client import Client
from fanin.runtime.durable.hindrances import is_alive
from fanin.runtime.durable.peers import read_profile
from fanin.runtime.durable.schedules import SCHEDULES, Schedule
from fanin.runtime.json_form import as_json
from fanin.runtime.state import RunStatus
from fanin.stores.batch import STATUSES, RunRow

MAX_PAGE = 100_000


class Listed:
    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        return as_json(self)  # type: ignore[no-any-return]


@dataclass(frozen=True, slots=True)
class RunSummary(Listed):
    id: str
    workflow: str
    status: RunStatus
    priority: int
    created_at: datetime
    ended_at: datetime | None
    duration: float | None
    family: str | None
    """For a child: its topmost ancestor."""
    worker: str | None
    wake_at: datetime | None
    reason: str | None
    """Why it failed, or why no worker has it."""


@dataclass(frozen=True, slots=True)
class Page(Listed):
    """Newest first. `cursor` leads to the next page, and is `None` on the last."""

    items: list[RunSummary]
    cursor: str | None

    def __iter__(self) -> Iterator[RunSummary]:
        return iter(self.items)


@dataclass(frozen=True, slots=True)
class WorkflowInfo(Listed):
    name: str
    counts: dict[str, int]
    input_schema: Any
    signals: dict[str, Any]
    """The JSON Schema of each, or `None`."""


@dataclass(frozen=True, slots=True)
class WorkerInfo(Listed):
    id: str
    host: str
    pid: int
    started_at: datetime | None
    slots: int
    idle: int
    queues: list[str]
    workflows: list[str]
    silent_for: float
    alive: bool


@dataclass(frozen=True, slots=True)
class ScheduleInfo(Listed):
    name: str
    workflow: str
    cron: str | None
    tz: str | None
    every: float | None
    next_at: datetime | None
    last_run: str | None
    declared: bool


@dataclass(frozen=True, slots=True)
class SubscriptionInfo(Listed):
    event: str
    workflow: str
    filtered: bool


class Listings(Client):
    async def list_runs(
        self,
        *,
        workflow: WorkflowRef | None = None,
        status: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page:
        if type(limit) is not int or not 1 <= limit <= MAX_PAGE:
            raise InvalidInput(f"limit must be a whole number from 1 to {MAX_PAGE:,}, not {limit!r}.")
        if cursor is not None and not (
            isinstance(cursor, str) and cursor.isascii() and cursor.isdigit() and len(cursor) < 16
        ):
            raise InvalidInput(f"cursor must be the cursor of an earlier page, not {cursor!r:.80}.")
        link, before = self._link, None if cursor is None else int(cursor)
        rows, following = await link.call(
            link.store.list_runs, workflow=_name(workflow), status=_status(status), limit=limit, before=before
        )
        return Page([_summary(row) for row in rows], None if following is None else str(following))

    async def workflows(self) -> list[WorkflowInfo]:
        """Every workflow that has been registered in the store, with its runs counted by status."""
        stored, counts = (
            await self._catalog.read(WORKFLOWS, Registration),
            await self._link.call(self._link.store.counts),
        )
        return [
            WorkflowInfo(
                name,
                {status: counts.get(name, {}).get(status, 0) for status in STATUSES},
                _schema(registration.input_schema),
                {signal: _schema(schema) for signal, schema in registration.signals.items()},
            )
            for name, registration in sorted(stored.items())
        ]

    async def graph(self, workflow: WorkflowRef) -> Graph:
        """The graph that a run started now would have."""
        target = await self._target(workflow)
        return Graph((await self._catalog.program_of(target.fingerprint, target.name)).plan)

    async def workers(self) -> list[WorkerInfo]:
        workers = []
        for row in sorted(await self._link.call(self._link.store.workers), key=lambda row: row.id):
            about = read_profile(row.info)
            alive = is_alive(row, self._link)
            who = row.id, about.host, about.pid, moment(about.started_at)
            workers.append(
                WorkerInfo(*who, about.slots, row.idle, [*about.queues], [*about.workflows], row.silent_for, alive)
            )
        return workers

    async def schedules(self) -> list[ScheduleInfo]:
        await self._settled()
        return [
            ScheduleInfo(
                name, s.workflow, s.cron, s.cron and s.tz, s.every or None, moment(s.next_at), s.last_run, s.declared
            )
            for name, s in sorted((await self._catalog.read(SCHEDULES, Schedule)).items())
        ]

    async def subscriptions(self) -> list[SubscriptionInfo]:
        await self._settled()
        return [
            SubscriptionInfo(event, name, subscription.coded_filter or subscription.match is not None)
            for name, subscription in await self._catalog.subscriptions()
            for event in subscription.events
        ]

    async def backlog(self) -> int:
        """How many runs are ready and have no worker."""
        return await self._link.call(self._link.store.backlog)

    async def prune(
        self, older_than: Duration, *, workflow: WorkflowRef | None = None, status: str | None = None
    ) -> int:
        """Delete runs that ended longer ago than this, with their children. Returns how many went."""
        link, name = self._link, _name(workflow)
        before = link.clock() - checked_seconds("older_than", older_than, zero=True)
        if (status := _status(status)) == RunStatus.RUNNING:
            raise InvalidInput("Only ended runs can be pruned. Cancel a running run first.")
        total = 0
        while pruned := await link.call(link.store.prune, ended_before=before, workflow=name, status=status, limit=500):
            total += pruned
        return total


def _name(workflow: WorkflowRef | None) -> str | None:
    name = name_of(workflow)
    if name is not None and (problem := name_problem("workflow", name)):
        raise InvalidInput(f"{problem}.")
    return name


def _status(status: str | None) -> str | None:
    if status is not None and status not in STATUSES:
        raise InvalidInput(f"status must be one of {', '.join(STATUSES)}, not {status!r:.80}.")
    return status and str(status)


def _schema(text: bytes | None) -> Any:
    return text and msgspec.json.decode(text)


def _summary(row: RunRow) -> RunSummary:
    return RunSummary(
        row.id,
        row.workflow,
        RunStatus(row.status),
        row.priority,
        datetime.fromtimestamp(row.created_at, UTC),
        moment(row.ended_at),
        None if row.ended_at is None else row.ended_at - row.created_at,
        row.family,
        row.owner,
        moment(row.wake_at),
        row.note or None,
    )
