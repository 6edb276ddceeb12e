"""The progress of one map through its items."""

from collections import deque
from typing import TYPE_CHECKING

from fanin.core import records as r
from fanin.core.facts import Facts
from fanin.core.status import DONE, FAILED, PENDING, RUNNING

if TYPE_CHECKING:
    from fanin.core.machine import Machine


class Fanout:
    """Lets items through `width` at a time. One that waits for a retry makes room for another."""

    __slots__ = ("failed", "queue", "remaining", "room")

    def __init__(self, facts: Facts, step: int, width: int | None) -> None:
        items, status, offers = facts.items[step], facts.status, facts.offers
        self.queue = deque(item for item in items if status[item] == PENDING and item not in offers)
        self.remaining = sum(status[item] < DONE for item in items)
        self.failed = next((item for item in items if status[item] == FAILED), None)
        self.room = width or len(items)
        self.room -= sum(status[item] == RUNNING or item in offers for item in items)

    def let_through(self, ready: list[int]) -> None:
        while self.room > 0 and self.queue:
            self.room -= 1
            ready.append(self.queue.popleft())


def fan_out(machine: Machine, step: int, now: float) -> None:
    """Start a map on its items, or take it up again after a replay."""
    machine.fanouts[step] = fanout = Fanout(machine, step, machine.oracle.map_width(step))
    _go_on(machine, step, fanout, now)


def item_ended(machine: Machine, item: int, now: float) -> None:
    step = machine.step_of(item)
    fanout = machine.fanouts[step]
    fanout.remaining -= 1
    fanout.room += 1
    if machine.status[item] == FAILED and fanout.failed is None:
        fanout.failed = item
        if machine.plan.shape.fail_fast and machine.is_unhandled(step):
            drop_items(machine, step, f'"{machine.label(item)}" failed', now)
            fanout.remaining = 0
    _go_on(machine, step, fanout, now)


def drop_items(machine: Machine, step: int, reason: str, now: float) -> None:
    for item in machine.items[step]:
        if machine.status[item] < DONE:
            machine.halt(item)
            machine.record(r.DROP, item, now, reason)


def _go_on(machine: Machine, step: int, fanout: Fanout, now: float) -> None:
    if fanout.remaining:
        fanout.let_through(machine.ready)
        return
    del machine.fanouts[step]
    if fanout.failed is None:
        machine.end_with(r.DONE, step, now, None)
    else:
        machine.end_with(r.FAIL, step, now, machine.detail(fanout.failed).failure)
