"""A worker's place among the others: joining, keeping up with the store's catalog, and leaving."""

import asyncio
import os
import socket
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from msgspec import msgpack

from fanin.errors import FaninError, StoreError
from fanin.runtime.durable.heartbeat import Heartbeat
from fanin.runtime.durable.lanes import LANES, SideLane
from fanin.runtime.durable.link import log
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.peers import Profile
from fanin.runtime.durable.schedules import Ticker
from fanin.runtime.execution.attempt import HANDOVER, Attempt
from fanin.stores.batch import Batch
from fanin.stores.protocol import WorkerRow

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_REFRESH_PAUSE = 0.5
_LAST_WORDS = 5.0
"""Seconds that a leaving worker waits for the store to take its last records."""


class EndlessLease:
    """For a store that no other worker can reach."""

    safe_until = inf

    def joined(self, worker: str, asked_at: float) -> None: ...
    def nudge(self) -> None: ...
    async def stop(self) -> None: ...


class Membership:
    def __init__(self, worker: Worker, lease: float, stall_timeout: float) -> None:
        self._worker = worker
        self._link = link = worker.link
        self._lease_seconds = lease
        self._started_at = link.clock()
        self.id = ""
        self._batches = 0
        self.lease = EndlessLease() if link.private else Heartbeat(link, lease, stall_timeout, self._on_beat)
        self._ticker = Ticker(worker.client)
        self._stale = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._served: set[str] = set()

    @property
    def profile(self) -> Profile:
        worker = self._worker
        names = () if worker.own_only else tuple(sorted(worker.client._catalog.current))
        slots = worker.dispatcher.slots
        return Profile(
            socket.gethostname(), os.getpid(), self._started_at, slots, self._lease_seconds, worker.queues, names
        )

    async def begin(self, peers: list[WorkerRow]) -> None:
        worker, link = self._worker, self._link
        worker.spreading.meet(peers)
        link.hearers.append(self._hear)
        await link.listen()
        await self._join()
        await self.serve_what_is_registered()
        await self._refresh()
        worker.client._writer.worker = worker
        worker.look()
        self._tasks.append(link.spawn(self._keep_up()))
        if not worker.own_only:
            self._tasks.append(link.spawn(self._ticker.run()))

    async def serve_what_is_registered(self) -> None:
        worker, link = self._worker, self._link
        new = [name for name in worker.client._catalog.current if name not in self._served]
        if worker.client._writer.worker and not new:
            return
        self._served.update(new)
        worker.intake.lanes.learn({})
        await worker.durations.load(new)
        if worker.client._writer.worker:
            await link.call(link.store.describe, self.id, msgpack.encode(self.profile))
            self._ticker.look()
            worker.look()

    def stamp(self, batch: Batch) -> None:
        self._batches += 1
        batch.worker, batch.number = self.id, self._batches

    async def rejoin(self) -> None:
        while True:
            try:
                return await self._join()
            except StoreError as error:
                self._link.note_outage(error)
                await asyncio.sleep(0.5)

    def stop_beating(self) -> None:
        self._link.spawn(self.lease.stop())

    async def leave(self, drain: float, hurry: asyncio.Event) -> None:
        """Take no more work, give attempts `drain` seconds unless told to `hurry`, and hand back the rest."""
        worker, link = self._worker, self._link
        worker.draining = worker.dispatcher.paused = True
        for task in self._tasks:
            task.cancel()
        try:
            worker.guests.return_unstarted()
            try:
                await self._let_attempts_end(drain, hurry)
            finally:  # A drain that is cancelled is still no crash.
                await self._stop_attempts()
                await self._hand_back()
        finally:
            worker.client._writer.worker = None
            for host in worker.hosts():
                host.let_go()
            worker.runs.clear()
            worker.guests.let_go()
            worker.gates.close()
            worker.intake.close()
            if self._hear in link.hearers:
                link.hearers.remove(self._hear)
            await self.lease.stop()

    async def _let_attempts_end(self, drain: float, hurry: asyncio.Event) -> None:
        worker, loop = self._worker, self._link.loop
        dispatcher = worker.dispatcher
        for run in worker.runs.values():
            run.proceed()
        ends = loop.time() + drain
        while dispatcher.free < dispatcher.slots and loop.time() < ends and not hurry.is_set():
            if self._link.closed:
                return  # No result could be stored.
            await asyncio.sleep(min(0.005, ends - loop.time()))

    async def _stop_attempts(self) -> None:
        for attempt in self._attempts():
            attempt.stop(HANDOVER)
        # A cancelled task gets a moment for its `finally`. A thread cannot be waited for.
        if tasks := [attempt.task for attempt in self._attempts() if attempt.task]:
            await asyncio.wait(tasks, timeout=1)
        for attempt in self._attempts():
            attempt.let_go()

    async def _hand_back(self) -> None:
        link, writer = self._link, self._worker.client._writer
        try:
            async with asyncio.timeout(_LAST_WORDS):
                if link.closed:
                    await link.store.evict(self.id)
                    return
                await writer.flushed()
                writer.worker = None
                await link.call(link.store.evict, self.id)
                await link.send(Batch(link.clock()), Notice(work=True, peers=True))
        except TimeoutError, FaninError:
            if self.id:
                log.warning("The store did not hear that this worker left, so its runs will move on as after a crash.")

    def _attempts(self) -> list[Attempt]:
        return [attempt for host in self._worker.hosts() for attempt in host.attempts.values()]

    async def _join(self) -> None:
        link, profile = self._link, self.profile
        id, asked_at = f"{profile.host[:40]}-{profile.pid}-{os.urandom(4).hex()}", monotonic()
        await link.call(link.store.join, id, msgpack.encode(profile))
        self.id, self._batches = id, 0
        self.lease.joined(id, asked_at)
        self._worker.announce()

    def _hear(self, notice: Notice | None) -> None:
        worker = self._worker
        if notice is None or notice.work:
            worker.look()
        if notice is None or notice.peers:  # A worker's permits go with it.
            worker.gates.reopen()
        elif notice.permits:
            worker.gates.reopen(notice.permits)
        if notice is None or notice.catalog:
            self._stale.set()
        if notice and notice.catalog:
            self._ticker.look()
        if notice and notice.peers:
            self.lease.nudge()

    def _on_beat(self, rows: list[WorkerRow], evicted: bool) -> None:
        worker = self._worker
        if worker.client._writer.worker is not worker:
            return
        peers = [row for row in rows if row.id != self.id]
        if len(peers) < len(worker.spreading.peers):
            self._stale.set()
            worker.look()  # One that stalled gave up its runs without a notice.
        worker.spreading.meet(peers)
        if evicted:
            worker.gates.reopen()
            worker.announce(work=True)
        if len(peers) == len(rows):
            worker.poll()  # The reply will say that this worker was evicted.
        else:
            worker.launch()
            if peers and worker.has_surplus:
                worker.wake()

    async def _keep_up(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            try:
                await self._refresh()
            except StoreError as error:
                log.debug("The catalog could not be refreshed: %s", error)
            self._ticker.look()
            await asyncio.sleep(_REFRESH_PAUSE)

    async def _refresh(self) -> None:
        worker, client = self._worker, self._worker.client
        if worker.intake.lanes.learn(await client._catalog.read(LANES, SideLane)):
            worker.look()
        await worker.durations.load(list(client._catalog.current))
        stored = await client._catalog.refresh()
        await client._registry.reconcile(stored, self.profile)
