"""When a full worker offers its ready steps to idle ones."""

from collections import Counter
from collections.abc import Sequence
from heapq import heappop
from typing import TYPE_CHECKING

from fanin.runtime.durable.lanes import offer_lane
from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.durable.peers import read_profile
from fanin.runtime.execution.attempt import Attempt
from fanin.runtime.execution.dispatcher import FIRST_PLACE
from fanin.stores.protocol import WorkerRow

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_SLOW_STEP = 0.005
_SLOW_LAUNCH = 0.001


class Spreading:
    """Each lane has a credit of offers: twice the peers' idle slots, and one more whenever an idle peer takes one.

    Steps that are over sooner than they could travel are never offered.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.peers: list[WorkerRow] = []
        self.slow = True
        """Whether steps have lately kept their slots for a while."""
        self._sampling = False
        self._credit: dict[str, int] = {}
        self._untaken: dict[str, str] = {}
        self._untaken_by_lane: Counter[str] = Counter()

    def meet(self, peers: list[WorkerRow]) -> None:
        self.peers = peers
        self._credit.clear()

    def launched(self, attempts: Sequence[Attempt], elapsed: float) -> None:
        suspended = next((attempt for attempt in attempts if attempt.task), None)
        if suspended is None:
            self.slow = elapsed > _SLOW_LAUNCH * len(attempts)
        elif not self._sampling:
            self._sampling = True
            self._worker.link.loop.call_later(_SLOW_STEP, self._sample, suspended)

    def offer_surplus(self) -> None:
        queue = self._worker.dispatcher.queue
        while queue:
            place, node, run = queue[0]
            if not isinstance(run, OwnedRun) or not run.position or place == FIRST_PLACE or node in run.attempts:
                return
            if run.gone:
                heappop(queue)
                continue
            step_queue, workflow = run.queue_of(node), run.program.name
            lane = offer_lane(step_queue, workflow)
            if lane not in self._credit:
                self._credit[lane] = 2 * self._idle_slots(step_queue, workflow) - self._untaken_by_lane[lane]
            if self._credit[lane] <= 0:
                return
            self._credit[lane] -= 1
            heappop(queue)
            run.offer(node)

    def offered(self, token: str, lane: str) -> None:
        if lane in self._credit:
            self._untaken[token] = lane
            self._untaken_by_lane[lane] += 1

    def returned(self, token: str) -> None:
        if lane := self._untaken.pop(token, None):
            self._untaken_by_lane[lane] -= 1

    def encourage(self, token: str) -> None:
        if (lane := self._untaken.get(token)) in self._credit:
            self._credit[lane] += 1

    def _idle_slots(self, queue: str, workflow: str) -> int:
        profiles = ((peer.idle, read_profile(peer.info)) for peer in self.peers)
        return sum(idle for idle, profile in profiles if queue in profile.queues and workflow in profile.workflows)

    def _sample(self, attempt: Attempt) -> None:
        self._sampling = False
        self.slow = attempt.host.attempts.get(attempt.node) is attempt
        if self.slow and self.peers and self._worker.dispatcher.queue:
            self._worker.wake()
