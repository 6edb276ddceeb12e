"""Slots, and the queue of nodes that are ready for one."""

import os
import sys
from asyncio import Semaphore, get_running_loop
from collections import deque
from collections.abc import Sequence
from functools import cached_property, partial
from heapq import heappop, heappush
from time import monotonic
from typing import TYPE_CHECKING, Any

from fanin.runtime.clock import clock_of
from fanin.runtime.context import Middleware
from fanin.runtime.execution.doorway import doorway_of
from fanin.runtime.execution.threads import MAX_THREADS

if TYPE_CHECKING:
    from fanin.runtime.execution.host import Host

type Entry = tuple[int, int, Host]
"""A place in the order, a node, and its run."""

FIRST_PLACE = -(1 << 200)
_TURN = 0.002
"""Seconds for which steps that never suspend may follow each other before the event loop gets a turn."""


class Dispatcher:
    def __init__(self, slots: int | None, middleware: Sequence[Middleware]) -> None:
        self.loop = get_running_loop()
        self.clock = clock_of(self.loop)
        self.middleware = middleware
        self.paused = self._pumping = False
        self.alone: Sequence[Entry] = ()
        """Nodes that must have the worker to themselves. Nothing else starts until they have."""
        self.bounded = slots is not None
        self.slots = self.free = slots or sys.maxsize
        self.from_any_thread = doorway_of(self.loop).call
        # Order matters only when slots are short.
        self.queue: Any = [] if slots else deque()

    @cached_property
    def thread_room(self) -> Semaphore:
        return Semaphore(MAX_THREADS)

    @cached_property
    def process_room(self) -> Semaphore:
        return Semaphore(max(8, os.process_cpu_count() or 1))

    def add(self, host: Host, nodes: Sequence[int]) -> None:
        queue = self.queue
        if not self.bounded:
            for node in nodes:
                queue.append((0, node, host))
            return
        base, places, size = host.place, host.program.places, host.facts.plan.size
        for node in nodes:
            heappush(queue, (base + places[node if node < size else host.facts.step_of(node)], node, host))

    def add_first(self, host: Host, node: int) -> None:
        (partial(heappush, self.queue) if self.bounded else self.queue.append)((FIRST_PLACE, node, host))

    def add_alone(self, host: Host, node: int) -> None:
        self.alone = [*self.alone, (0, node, host)]

    def pump(self) -> None:
        """Start nodes until the slots or the queue run out. A start may end at once and call this again."""
        if self._pumping or self.paused:
            return
        self._pumping = True
        queue, clock, bounded = self.queue, self.clock, self.bounded
        turn_ends = monotonic() + _TURN
        try:
            while self.alone:
                if self.free < self.slots:
                    return
                (_, node, host), *self.alone = self.alone
                host.start(node, clock(), self.slots)
            while queue and self.free > 0:
                _, node, host = heappop(queue) if bounded else queue.popleft()
                host.start(node, clock(), 1)
                if queue and not host.durable and monotonic() > turn_ends:
                    self.paused = True
                    self.loop.call_soon(self._take_turn)
                    return
        finally:
            self._pumping = False

    def _take_turn(self) -> None:
        self.paused = False
        self.pump()
