"""Group commit: one batch at a time carries everything that waits, and the next forms while it is in flight."""

import asyncio
from collections import deque
from collections.abc import Sequence
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from fanin.errors import FaninError, StoreError, StoreUnavailable
from fanin.runtime.durable.link import PATIENT, Link, log
from fanin.runtime.durable.notices import Notice, notice_texts
from fanin.runtime.durable.starts import Start
from fanin.stores.batch import Batch, Reply

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

MAX_STARTS = 1000
MAX_BATCH_BYTES = 32 * 2**20
"""Large values wait for the next batch past this, far below what any store refuses."""


class Request(NamedTuple):
    starts: Sequence[Start]
    stored: asyncio.Future[None]
    gives_up_at: float


class JournalWriter:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.worker: Worker | None = None
        self._requests: deque[Request] = deque()
        self._sending: list[Request] = []
        self._wanted = False
        self._sleep: asyncio.Future[None] | None = None
        self._large_bytes = 0
        self._room = asyncio.Event()
        self.task = link.spawn(self._run())

    def wake(self) -> None:
        self._wanted = True
        if self._sleep:
            if not self._sleep.done():
                self._sleep.set_result(None)
            self._sleep = None

    async def create(self, starts: Sequence[Start]) -> None:
        """Returns once each run is stored, or is marked as having `existed`."""
        await self._request(starts, inf if PATIENT.get() else self._link.outage_timeout)

    async def room_for(self, size: int) -> None:
        while self._large_bytes > MAX_BATCH_BYTES:
            self._room.clear()
            self.wake()
            await self._room.wait()
        self._large_bytes += size

    async def flushed(self) -> None:
        """Returns once all that the worker has done so far is stored."""
        await self._request((), inf)

    def _request(self, starts: Sequence[Start], patience: float) -> asyncio.Future[None]:
        self._link.check_open()
        stored = self._link.loop.create_future()
        self._requests.append(Request(starts, stored, monotonic() + patience))
        self.wake()
        return stored

    async def _run(self) -> None:
        yielded = monotonic()
        try:
            while True:
                if not self._wanted:
                    self._sleep = self._link.loop.create_future()
                    await self._sleep
                elif self._sending or (self.worker and self.worker.expects_more()) or monotonic() - yielded > 0.002:
                    # What the last commit set going may have more to add. A chain has not, and is spared the turn.
                    await asyncio.sleep(0)
                    yielded = monotonic()
                self._wanted = False
                await self._write()
        except Exception as error:
            # A store's refusal says all there is to say, and anything else is a fault in fanin.
            log.error("This engine can store nothing more: %s", error, exc_info=not isinstance(error, StoreError))
            self._link.closed, self._link.breakdown = True, error
            if self.worker:
                self.worker.break_down()
        finally:
            self._link.closed = True
            self._refuse([*self._sending, *self._requests], FaninError("The engine closed before the run was stored."))

    async def _write(self) -> None:
        link, worker = self._link, self.worker
        batch, notice = Batch(link.clock()), Notice()
        starts = self._next_starts()
        if worker:
            wanted = worker.fill(batch, starts, notice)
            self._large_bytes = 0
            self._room.set()
            if not wanted:
                self._acknowledge(starts, ())
                return
        elif starts:
            batch.creates = [start.new_run() for start in starts]
            notice.work = True
        else:
            self._acknowledge(starts, ())
            return
        batch.notices = notice_texts(link.sender, notice)
        reply = await self._commit(batch, starts)
        if reply.applied:
            self._acknowledge(starts, reply.existing)
        elif self._sending:
            self._requests.extendleft(reversed(self._sending))
            self._wanted = True
        if worker:
            await worker.receive(batch, reply)

    def _next_starts(self) -> list[Start]:
        """A second start with one id finds the run that the first makes."""
        self._sending = []
        starts: dict[str, Start] = {}
        size = 0
        while self._requests and len(starts) < MAX_STARTS and size < MAX_BATCH_BYTES:
            request = self._requests.popleft()
            if not request.stored.done():
                self._sending.append(request)
                for start in request.starts:
                    start.existed = starts.setdefault(start.origin.id, start) is not start
                    size += len(start.origin.input)
        self._wanted = bool(self._requests)
        return list(starts.values())

    def _acknowledge(self, starts: list[Start], existing: Sequence[str]) -> None:
        if existing:
            taken = set(existing)
            for start in starts:
                start.existed |= start.origin.id in taken
        for request in self._sending:
            if not request.stored.done():
                request.stored.set_result(None)

    async def _commit(self, batch: Batch, starts: list[Start]) -> Reply:
        link, pause, may_be_stored = self._link, 0.02, False
        while True:
            try:
                reply = await link.store.commit(batch)
            except StoreUnavailable as error:
                may_be_stored = True
                self._give_up(monotonic(), error)
                link.note_outage(error, writing=True)
            except StoreError as error:
                # Such as a full disk. Callers hear of it now, and what the worker has done waits to be stored.
                self._give_up(inf, error)
                if may_be_stored or not self._take_back(batch, starts):
                    link.note_outage(error, writing=True)
            else:
                link.note_contact(writing=True)
                return reply
            if not batch.worker and all(request.stored.done() for request in self._sending):
                return Reply()
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.5)

    def _take_back(self, batch: Batch, starts: list[Start]) -> bool:
        """Drop the runs whose callers were told that they failed. Returns whether there were any."""
        awaited = {start.origin.id for r in self._sending if not r.stored.done() for start in r.starts}
        ids = {start.origin.id for start in starts} - awaited
        batch.creates = [run for run in batch.creates if run.id not in ids]
        starts[:] = [start for start in starts if start.origin.id in awaited]
        if self.worker:
            self.worker.discard_new(ids)
        return bool(ids)

    def _give_up(self, now: float, error: Exception) -> None:
        self._refuse([request for request in (*self._sending, *self._requests) if request.gives_up_at < now], error)
        self._requests = deque(request for request in self._requests if not request.stored.done())

    def _refuse(self, requests: list[Request], error: Exception) -> None:
        for request in requests:
            if not request.stored.done():
                request.stored.set_exception(type(error)(*error.args))
