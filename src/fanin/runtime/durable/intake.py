"""How much work a worker asks the store for."""

import sys
from asyncio import TimerHandle
from typing import TYPE_CHECKING

from fanin.runtime.durable.lanes import run_lane
from fanin.runtime.durable.revival import revive_claimed
from fanin.runtime.durable.served_lanes import ServedLanes
from fanin.runtime.durable.starts import Start
from fanin.stores.batch import Batch, Claim, Reply, Take

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_MOST_AT_ONCE = 1000
_FIRST_BITE = 4
_LOOK_AHEAD = 32
"""The store knows no step's priority, so where steps have one, this many more runs are claimed to compare them."""


class Intake:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.backlog = True
        """Whether the store may have runs for this worker. A claim costs time, so it is made only then."""
        self.offers_waiting = True
        self.found_runs = False
        """Whether the last claim brought any."""
        self.wanted: set[str] = set()
        """The only runs that a worker claims if it works on its own runs alone."""
        self.lanes = ServedLanes(worker)
        self._checked_above: int | None = None
        self._lowest_started = 0
        self._crowded_to_check: list[str] = []
        """Workflows that the last claim left out for their waiting parents, and that may have more urgent runs."""
        self._bite = _FIRST_BITE
        self._timer: tuple[float, TimerHandle] | None = None

    def look(self) -> None:
        self.backlog = self.offers_waiting = True
        self._checked_above = None

    def has_room_for(self, start: Start) -> bool:
        """Whether the worker should own a run from its first commit."""
        worker = self._worker
        if worker.draining or start.origin.starts_at or start.target.name not in self.lanes.homes:
            return False
        if worker.own_only or start.place is not None:
            return True
        # While older work may be waiting in the store, a new run takes its turn behind it.
        if self.backlog or start.target.name in worker.parents.crowded:
            return False
        dispatcher = worker.dispatcher
        if worker.spreading.slow:
            room = dispatcher.free
        else:  # Owning a run spares it a claim, which is much of the cost of quick steps.
            room = 2 * dispatcher.free if worker.spreading.peers else sys.maxsize
        return len(dispatcher.queue) < room and worker.load < worker.most_runs

    def expect(self, wake_at: float | None) -> None:
        """Look again when a parked run is due."""
        link = self._worker.link
        if wake_at is not None and (self._timer is None or wake_at < self._timer[0]):
            self.close()
            self._timer = wake_at, link.loop.call_later(max(wake_at - link.clock(), 0) + 0.001, self._on_timer)

    def close(self) -> None:
        if self._timer:
            self._timer[1].cancel()
            self._timer = None

    def ask(self, batch: Batch) -> None:
        worker = self._worker
        if worker.own_only:
            if self.backlog:
                self.backlog = False
                batch.claim = Claim([], 0, ids=[run for run in self.wanted if run not in worker.runs])
            return
        room = min(self._room(), _MOST_AT_ONCE)
        if left_over := worker.spreading.left_over():
            batch.take = Take(list(set(left_over)), len(left_over))
            worker.wake()
        elif room > 0 and self.offers_waiting:
            lanes = [lane for lane in self.lanes.offers if not worker.guests.is_crowded(lane)]
            self.offers_waiting = len(lanes) < len(self.lanes.offers)
            batch.take = Take(lanes, room) if lanes else None
        if self.lanes.has_step_priorities and not worker.dispatcher.alone:
            room = max(room, min(worker.dispatcher.slots + _LOOK_AHEAD - worker.load, _LOOK_AHEAD))
        if self.lanes.any_has_drained():
            self.backlog, self._checked_above = True, None
        if self._crowded_to_check and room > 0:
            self._ask_past_parents(batch, room)
        elif self.backlog and room > 0:
            self.backlog = False
            if crowded := worker.parents.crowded:
                worker.parents.warn_of_crowds()
                self._crowded_to_check = list(crowded & self.lanes.homes)
                worker.wake()
            # Bites that start small and double leave some of a burst for the peers that heard of it too.
            batch.claim = Claim(self.lanes.for_claim(), min(room, self._bite) if worker.spreading.peers else room)
        elif self.backlog:
            self._ask_for_urgent_runs(batch)

    async def receive(self, batch: Batch, reply: Reply) -> None:
        if batch.take and len(reply.taken) == batch.take.count:
            self.offers_waiting = True
        if not batch.claim:
            return
        if batch.claim.above is None:
            full = 0 < batch.claim.count <= len(reply.claimed) + len(reply.taken)
            self._bite = min(2 * self._bite, _MOST_AT_ONCE) if full else _FIRST_BITE
            self.found_runs = bool(reply.claimed)
            if full:
                self.backlog = True
                self._worker.wake()
        elif reply.claimed:
            self.backlog, self._checked_above = True, None
        self.expect(reply.next_wake)
        if reply.claimed:
            await revive_claimed(self._worker, reply)

    def _room(self) -> int:
        """Slots that are about to be used count as free if steps are quick, so that no commit goes half empty."""
        worker = self._worker
        dispatcher = worker.dispatcher
        if dispatcher.alone:
            return 0
        soon_free = 0 if worker.spreading.slow else len(worker.starting)
        return dispatcher.free + soon_free - len(dispatcher.queue) - len(worker.guests.arriving)

    def _ask_for_urgent_runs(self, batch: Batch) -> None:
        """A full worker still takes runs that would go before whatever it would start next."""
        worker = self._worker
        if worker.starting:
            self._lowest_started = worker.starting[-1].host.origin.priority
        queue = worker.dispatcher.queue
        bar = queue[0][2].origin.priority if queue else self._lowest_started
        if bar != self._checked_above:
            self._checked_above = bar
            batch.claim = Claim(self.lanes.for_claim(), min(worker.dispatcher.slots, _MOST_AT_ONCE), above=bar)

    def _ask_past_parents(self, batch: Batch, room: int) -> None:
        parents, workflow = self._worker.parents, self._crowded_to_check.pop()
        if workflow in parents.crowded:
            batch.claim = Claim([run_lane(workflow)], room, above=parents.bar(workflow))
        self._worker.wake()

    def _on_timer(self) -> None:
        self._timer = None
        self._worker.look()
