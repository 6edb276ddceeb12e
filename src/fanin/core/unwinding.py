"""The order of a saga's undos: dependents first."""

from fanin.core.facts import Facts
from fanin.core.status import DONE


class Unwinding:
    """Walks the graph backwards. A step is cleared once its dependents are, and it is undone if it needs to be.

    A step whose undo failed is never cleared, which holds back all its ancestors.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        plan = facts.plan
        self._uncleared = [sum(other not in plan.cleanup for other in dependents) for dependents in plan.dependents]
        self.active = 0

    def begin(self) -> list[int]:
        """The first steps to undo."""
        cleanup = self._facts.plan.cleanup
        return self._reach([step for step, count in enumerate(self._uncleared) if not count and step not in cleanup])

    def after(self, undone: int) -> list[int]:
        """The steps to undo now that this one is."""
        return self._reach([undone])

    def _reach(self, reached: list[int]) -> list[int]:
        plan, status = self._facts.plan, self._facts.status
        due = []
        while reached:
            step = reached.pop()
            if status[step] == DONE and step in plan.undoable:
                due.append(step)
                continue
            for source in plan.waits[step]:
                self._uncleared[source] -= 1
                if not self._uncleared[source]:
                    reached.append(source)
        return due
