"""Schedules, and the loop that fires them."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack
from msgspec.structs import replace

from fanin.definition.durations import seconds
from fanin.definition.timetable import Cron, Every
from fanin.errors import StoreError
from fanin.runtime.durable.catalog import entry
from fanin.runtime.durable.journal import DAMAGE
from fanin.runtime.durable.link import SLOW_POLL, Link, log
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.starts import Start
from fanin.runtime.origin import Origin
from fanin.stores.batch import Batch, Entry

if TYPE_CHECKING:
    from fanin.runtime.durable.client import Client

SCHEDULES = "schedules"


class Schedule(Struct, omit_defaults=True):
    workflow: str
    input: bytes
    declared: bool
    """Whether it comes from `Workflow(schedule=)`, and so goes when the code no longer says it."""
    cron: str | None = None
    tz: str = "UTC"
    every: float = 0.0
    next_at: float = 0.0
    last_run: str | None = None

    @classmethod
    def of(cls, workflow: str, timetable: Cron | Every, input: bytes, *, declared: bool) -> Schedule:
        if isinstance(timetable, Cron):
            return cls(workflow, input, declared, timetable.line, timetable.tz)
        return cls(workflow, input, declared, every=seconds(timetable.interval))

    @property
    def timetable(self) -> Cron | Every:
        return Every(self.every) if self.cron is None else Cron(self.cron, self.tz)


async def put_schedule(link: Link, name: str, schedule: Schedule | None, *, only_declared: bool = False) -> bool:
    """Store or remove one. An unchanged timetable keeps its next tick. Returns whether there was one before."""
    existed = False
    while True:
        stored = (await link.call(link.store.entries, SCHEDULES, [name])).get(name)
        existed |= stored is not None
        old = None if stored is None else msgpack.decode(stored, type=Schedule)
        if schedule:
            schedule.last_run = old.last_run if old else None
            if old and (old.cron, old.tz, old.every) == (schedule.cron, schedule.tz, schedule.every):
                schedule.next_at = old.next_at
            else:
                schedule.next_at = schedule.timetable.next_after(link.clock())
        if schedule == old or (only_declared and old and not old.declared):
            return existed
        batch = Batch(link.clock(), guard=Entry(SCHEDULES, name, stored), puts=[entry(SCHEDULES, name, schedule)])
        if (await link.send(batch, Notice(catalog=True))).applied:
            return existed


class Ticker:
    """Every worker that serves a workflow tries to fire it. The guard on the stored tick lets one succeed."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._changed = asyncio.Event()

    def look(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        link = self._client._link
        while True:
            self._changed.clear()
            try:
                next_at = await self._fire_what_is_due(link)
            except StoreError as error:
                link.note_outage(error)
                next_at = link.clock() + SLOW_POLL
            with suppress(TimeoutError):
                async with asyncio.timeout(None if next_at is None else max(next_at - link.clock(), 0.001)):
                    await self._changed.wait()

    async def _fire_what_is_due(self, link: Link) -> float | None:
        ticks = []
        for name, stored in (await link.call(link.store.entries, SCHEDULES)).items():
            try:
                schedule = msgpack.decode(stored, type=Schedule)
                if schedule.workflow in self._client._catalog.current:
                    due = schedule.next_at <= link.clock()
                    ticks.append(await self._fire(link, name, stored, schedule) if due else schedule.next_at)
            except DAMAGE as error:
                log.error("The schedule %r cannot be fired by this worker: %s", name, error)
        return min(ticks, default=None)

    async def _fire(self, link: Link, name: str, stored: bytes, schedule: Schedule) -> float:
        """However many ticks were missed, one run makes up for them."""
        now = link.clock()
        tick = datetime.fromtimestamp(schedule.next_at, UTC).isoformat(timespec="milliseconds")
        origin = Origin(f"{name[:400]}@{tick.removesuffix('+00:00').removesuffix('.000')}Z", now, schedule.input, False)
        origin.trace = self._client._trace_for(None)
        following = replace(schedule, next_at=schedule.timetable.next_after(now, schedule.next_at), last_run=origin.id)
        run = Start(self._client._catalog.known[schedule.workflow], origin).new_run()
        guard = Entry(SCHEDULES, name, stored)
        await link.send(
            Batch(now, guard=guard, puts=[entry(SCHEDULES, name, following)], creates=[run]), Notice(work=True)
        )
        return following.next_at
