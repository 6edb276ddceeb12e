"""The bound on steps that wait for children. They hold no slot, but their handlers stay in the worker's memory."""

from collections import Counter, defaultdict
from collections.abc import Callable

from fanin.runtime.durable.link import log
from fanin.runtime.execution.host import Host

_WAITS_PER_SLOT = 50
_LEAST_WAITS = 5000


class Parents:
    """Counts the `ctx.run` calls that are under way.

    A workflow whose topmost runs have too many is crowded, and its other runs stay in the store. Children wait in
    lanes of their own, which are never left out, so whatever a parent waits for can always run.
    """

    def __init__(self, slots: int, on_room: Callable[[], None]) -> None:
        self.runs: Counter[Host] = Counter()
        """The calls of each run that the worker owns."""
        self.crowded: set[str] = set()
        self._most = max(_WAITS_PER_SLOT * slots, _LEAST_WAITS)
        self._on_room = on_room
        self._by_workflow: Counter[str] = Counter()
        self._by_priority: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._warned: set[str] = set()

    def add(self, parent: Host) -> None:
        if parent.owns_run:
            self.runs[parent] += 1
        if not parent.origin.family:
            workflow = parent.program.name
            self._by_priority[workflow][parent.origin.priority] += 1
            self._by_workflow[workflow] += 1
            if self._by_workflow[workflow] == self._most:
                self.crowded.add(workflow)

    def remove(self, parent: Host) -> None:
        if parent.owns_run:
            _count_down(self.runs, parent)
        if not parent.origin.family:
            workflow = parent.program.name
            _count_down(self._by_priority[workflow], parent.origin.priority)
            self._by_workflow[workflow] -= 1
            if self._by_workflow[workflow] == self._most - 1:
                self.crowded.remove(workflow)
                self._on_room()

    def bar(self, workflow: str) -> int:
        """The priority that a run of a crowded workflow must exceed. Only calls as urgent as itself hold it back."""
        calls = self._by_priority[workflow]
        priorities, room = sorted(calls), self._most
        while (room := room - calls[priorities[-1]]) > 0:
            priorities.pop()
        return priorities[-1]

    def warn_of_crowds(self) -> None:
        """Once for each workflow."""
        for workflow in self.crowded - self._warned:
            self._warned.add(workflow)
            log.warning(
                'This worker waits for %d children of "%s", so it takes no more runs of that workflow until some end. '
                "To have more under way, raise concurrency or add workers.",
                self._most,
                workflow,
            )


def _count_down[T](counts: Counter[T], key: T) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
