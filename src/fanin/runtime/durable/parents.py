"""The bound on steps that wait for children. They hold no slot, but their handlers stay in the worker's memory."""

from collections import Counter, defaultdict
from collections.abc import Callable

from fanin.runtime.durable.link import log

_WAITS_PER_SLOT = 50
_LEAST_WAITS = 5000


class Parents:
    """Counts the `ctx.run` calls under way in runs that are not children themselves.

    A workflow with too many is crowded, and its further runs stay in the store. Children wait in lanes of their own,
    which are never left out, so whatever a parent waits for can always run.
    """

    def __init__(self, slots: int, on_room: Callable[[], None]) -> None:
        self.most = max(_WAITS_PER_SLOT * slots, _LEAST_WAITS)
        self.crowded: set[str] = set()
        self._on_room = on_room
        self._waits: Counter[str] = Counter()
        self._by_priority: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._warned: set[str] = set()

    def add(self, workflow: str, priority: int) -> None:
        self._by_priority[workflow][priority] += 1
        self._waits[workflow] += 1
        if self._waits[workflow] == self.most:
            self.crowded.add(workflow)
            self._warn_once(workflow)

    def remove(self, workflow: str, priority: int) -> None:
        waits = self._by_priority[workflow]
        waits[priority] -= 1
        if not waits[priority]:
            del waits[priority]
        self._waits[workflow] -= 1
        if workflow in self.crowded and self._waits[workflow] < self.most:
            self.crowded.remove(workflow)
            self._on_room()

    def bar(self, workflow: str) -> int:
        """The priority that a run of a crowded workflow must exceed. Only waits as urgent as itself hold it back."""
        room = self.most
        for priority, waits in sorted(self._by_priority[workflow].items(), reverse=True):
            if (room := room - waits) <= 0:
                return priority
        raise ValueError(f"{workflow} is not crowded")

    def _warn_once(self, workflow: str) -> None:
        if workflow not in self._warned:
            self._warned.add(workflow)
            log.warning(
                'This worker waits for %d children of "%s", so it takes no more runs of that workflow until some end. '
                "To have more under way, raise concurrency or add workers.",
                self.most,
                workflow,
            )
