"""Group commit: one batch at a time carries everything that waits, and the next forms while it is in flight."""

import asyncio
from collections import deque
from collections.abc import Sequence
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
        self._idle = asyncio.Event()
        self._large_bytes = 0
        self._room = asyncio.Event()
        self.task = link.spawn(self._run())

    def wake(self) -> None:
        self._wanted = True
        if self._sleep:
            self._idle.clear()
            if not self._sleep.done():
                self._sleep.set_result(None)
            self._sleep = None

    async def create(self, starts: Sequence[Start]) -> None:
        """Returns once each run is stored, or is marked as having `existed`."""
        link = self._link
        link.check_open()
        stored = link.loop.create_future()
        patience = float("inf") if PATIENT.get() else link.outage_timeout
        self._requests.append(Request(starts, stored, monotonic() + patience))
        self.wake()
        await stored

    async def room_for(self, size: int) -> None:
        while self._large_bytes > MAX_BATCH_BYTES:
            self._room.clear()
            self.wake()
            await self._room.wait()
        self._large_bytes += size

    async def flushed(self) -> None:
        await self._idle.wait()

    async def _run(self) -> None:
        yielded = monotonic()
        try:
            while True:
                if not self._wanted:
                    self._idle.set()
                    self._sleep = self._link.loop.create_future()
                    await self._sleep
                elif self._sending or (self.worker and self.worker.expects_more()) or monotonic() - yielded > 0.002:
                    # What the last commit set going may have more to add. A chain has not, and is spared the turn.
                    await asyncio.sleep(0)
                    yielded = monotonic()
                self._wanted = False
                await self._write()
        except Exception:
            log.exception("The journal writer has failed, so this engine can store nothing more.")
            self._link.closed = True
            if self.worker:
                self.worker.break_down()
        finally:
            self._idle.set()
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
        link, pause = self._link, 0.02
        while True:
            try:
                reply = await link.store.commit(batch)
            except StoreUnavailable as error:
                now = monotonic()
                self._refuse([r for r in (*self._sending, *self._requests) if r.gives_up_at < now], error)
                link.note_outage(error)
            except StoreError as error:
                # Such as a full disk. Callers hear of it now, and what the worker has done waits to be stored.
                self._refuse([r for r in (*self._sending, *self._requests) if r.gives_up_at < float("inf")], error)
                if starts and all(request.stored.done() for request in self._sending):
                    self._take_back(batch, starts)
                    if not self.worker:
                        return Reply()
                    continue
                link.note_outage(error)
            else:
                link.note_contact()
                return reply
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.5)

    def _take_back(self, batch: Batch, starts: list[Start]) -> None:
        ids = {start.origin.id for start in starts if not start.existed}
        batch.creates = [run for run in batch.creates if run.id not in ids]
        starts.clear()
        if self.worker:
            self.worker.discard_new(ids)

    def _refuse(self, requests: list[Request], error: Exception) -> None:
        for request in requests:
            if not request.stored.done():
                request.stored.set_exception(type(error)(*error.args))
