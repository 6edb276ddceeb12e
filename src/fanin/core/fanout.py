"""The progress of one map through its items."""

from collections import deque

from fanin.core.facts import Facts
from fanin.core.status import DONE, FAILED, PENDING, RUNNING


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
