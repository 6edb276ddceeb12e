"""When a full worker offers its ready steps to idle ones."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from heapq import heappop
from itertools import takewhile
from typing import TYPE_CHECKING

from fanin.errors import FaninError
from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.durable.peers import read_profile
from fanin.runtime.execution.attempt import Attempt
from fanin.runtime.execution.dispatcher import FIRST_PLACE
from fanin.stores.protocol import WorkerRow

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_SLOW_STEP = 0.005
_SLOW_LAUNCH = 0.001
_LOOK_EVERY = 0.05
_HUNGER_LASTS = 0.5
_PATIENCE = 1.0
"""Seconds after which a worker takes back an offer that its peers have left."""


class Spreading:
    """While peers have nothing of their own to do, it keeps one step on offer for each of their slots.

    Steps that are over sooner than they could travel are never offered.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.peers: list[WorkerRow] = []
        self.slow = True
        """Whether steps have lately kept their slots for a while."""
        self._latest: Attempt | None = None
        """While one attempt is being timed, the latest to have been launched and suspended."""
        self._looking: asyncio.Task[None] | None = None
        self._supply: dict[str, tuple[int, int]] = {}
        """For each lane, the idle slots of the peers that serve it, and all their slots."""
        self._hungry_until: dict[str, float] = {}
        self._untaken: dict[str, tuple[str, float]] = {}
        self._untaken_by_lane: Counter[str] = Counter()

    def meet(self, peers: list[WorkerRow]) -> None:
        changed = [peer.info for peer in peers] != [peer.info for peer in self.peers]
        self.peers, self._supply = peers, {}
        if changed and self._worker.intake.lanes.learn({}):
            self._worker.look()

    def launched(self, attempts: Sequence[Attempt], elapsed: float) -> None:
        suspended = next((attempt for attempt in attempts if attempt.task), None)
        if suspended is None:
            self.slow = elapsed > _SLOW_LAUNCH * len(attempts)
            return
        if self._latest is None:
            self._worker.link.loop.call_later(_SLOW_STEP, self._sample, suspended)
        self._latest = suspended

    def offer_surplus(self) -> None:
        worker = self._worker
        queue, now = worker.dispatcher.queue, worker.link.loop.time()
        while queue:
            place, node, run = queue[0]
            if not isinstance(run, OwnedRun) or place == FIRST_PLACE or node in run.attempts:
                return
            if not run.wants(node):
                heappop(queue)
                run.dismiss(node)
                continue
            lane = run.offer_lane(node)
            if self._untaken_by_lane[lane] >= self._demand(run, node, lane, now):
                self._looking = self._looking or worker.link.spawn(self._look_at_peers())
                return
            heappop(queue)
            self._untaken_by_lane[lane] += 1
            self._untaken[run.offer(node)] = lane, now

    def returned(self, token: str, *, hungry: bool = False) -> None:
        """An offer has been taken, or has ended."""
        if offer := self._untaken.pop(token, None):
            self._untaken_by_lane[offer[0]] -= 1
            if hungry:
                self._hungry_until[offer[0]] = self._worker.link.loop.time() + _HUNGER_LASTS

    def left_over(self) -> list[str]:
        """The lane of each offer that has waited too long. Such offers no longer count as on offer."""
        if not self._untaken:
            return []
        before = self._worker.link.loop.time() - _PATIENCE
        overdue = list(takewhile(lambda item: item[1][1] < before, self._untaken.items()))
        for token, _ in overdue:
            self.returned(token)
        return [lane for _, (lane, _) in overdue]

    def _demand(self, run: OwnedRun, node: int, lane: str, now: float) -> int:
        if lane not in self._supply:
            queue, workflow = run.queue_of(node), run.program.name
            profiles = ((peer.idle, read_profile(peer.info)) for peer in self.peers if not peer.gone)
            able = [(idle, p.slots) for idle, p in profiles if queue in p.queues and workflow in p.workflows]
            self._supply[lane] = sum(idle for idle, _ in able), sum(slots for _, slots in able)
        idle, slots = self._supply[lane]
        return slots if now < self._hungry_until.get(lane, 0.0) else idle

    async def _look_at_peers(self) -> None:
        """Heartbeats bring the same news, but too seldom for a run that lasts a second."""
        worker = self._worker
        with suppress(FaninError):
            await asyncio.sleep(_LOOK_EVERY / 5)
            rows = await worker.link.store.workers()
            self.meet([row for row in rows if row.id != worker.membership.id])
            worker.wake()
        await asyncio.sleep(_LOOK_EVERY)
        self._looking = None
        worker.wake()

    def _sample(self, attempt: Attempt) -> None:
        latest, self._latest = self._latest, None
        self.slow = attempt.host.attempts.get(attempt.node) is attempt
        if latest and latest is not attempt and not self.slow:
            self.launched([latest], 0.0)  # It may have filled the last slot for long.
        if self.slow and self.peers and self._worker.dispatcher.queue:
            self._worker.wake()
