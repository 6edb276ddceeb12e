"""The state machine of a run.

Its driver tells it what happened and when. It answers by appending to `journal` and to three lists, which the driver
empties: `ready` (run these nodes), `timers` (call `wake` at these times) and `halts` (stop these attempts). The run
is over when it has an `outcome`. Each step counts what it still waits for, so a run costs O(steps + edges).
"""

from functools import cached_property
from typing import Any, Protocol

from fanin.core import records as r
from fanin.core.deciding import decide
from fanin.core.facts import Facts
from fanin.core.fanout import Fanout, fan_out, item_ended
from fanin.core.records import Failure, Record
from fanin.core.status import BLOCKED, DONE, FAILED, PENDING, RUNNING, WAITING
from fanin.core.unwinding import Unwinding
from fanin.core.winding_down import stop, stop_reason, undo_ended, wind_down
from fanin.definition.plan import Plan


class Oracle(Protocol):
    """The answers that take user code or data."""

    def condition(self, step: int) -> bool | Failure: ...
    def item_count(self, step: int) -> int | Failure: ...
    def map_width(self, step: int) -> int | None: ...


class Machine(Facts):
    # Every step reads these, and a slot stays quick to read once a cached property has given the object a dict.
    __slots__ = ("has_news", "journal", "outcome", "ready", "smooth", "undecided", "unfinished", "unmet")

    oracle: Oracle
    stopping = False
    unwinding: Unwinding | None = None

    def __init__(self, plan: Plan, journal: list[Record] | None) -> None:
        Facts.__init__(self, plan)
        self.journal = journal
        self.unmet = plan.counts.copy()
        self.unfinished = plan.size - len(plan.cleanup)
        """Steps that have not ended, clean-up aside."""
        self.unfinished_cleanup = len(plan.cleanup)
        self.ready: list[int] = []
        self.undecided: list[int] = []
        self.outcome: str | None = None
        self.smooth = True
        """Whether every step that has ended is done, so that a simple step needs no second look."""
        self.has_news = False
        """Whether there are timers, halts or an outcome to pick up."""

    @cached_property
    def timers(self) -> list[tuple[float, int]]:
        return []

    @cached_property
    def halts(self) -> list[int]:
        return []

    @cached_property
    def lingering(self) -> set[int]:
        """Nodes that have ended while their attempt has not stopped. Undos and clean-up wait for them."""
        return set()

    @cached_property
    def fanouts(self) -> dict[int, Fanout]:
        return {}

    @cached_property
    def held_cleanup(self) -> list[int]:
        return []

    @property
    def doomed(self) -> bool:
        return not self.smooth and bool(self.cancelled or self.abort or self.blamed)

    def record(self, kind: int, node: int, now: float, data: Any = None) -> None:
        self.apply(kind, node, now, data)
        if self.journal is not None:
            self.journal.append((kind, node, now, data))

    def begin(self, now: float) -> None:
        """Set a new run going."""
        if self.plan.simple_start:
            self.ready += self.plan.roots
        else:
            self.carry_on(now)

    def recount(self) -> None:
        """Work out the counters from the facts, once, after a replay."""
        plan, status = self.plan, self.status
        for step in range(plan.size):
            if status[step] >= DONE:
                self.smooth &= status[step] == DONE
                self.unfinished -= step not in plan.cleanup
                self.unfinished_cleanup -= step in plan.cleanup
                for dependent in plan.dependents[step]:
                    self.unmet[dependent] -= 1
        self.smooth &= not (self.cancelled or self.abort)
        self.stopping = bool(self.cancelled or self.abort or (self.blamed and plan.shape.fail_fast))
        self.lingering.update(node for node in self.offers if status[node] >= DONE)

    def carry_on(self, now: float) -> None:
        """Go on from the counters. Running nodes are left to the driver."""
        plan, status, offers = self.plan, self.status, self.offers
        if self.deadline is None and plan.shape.timeout is not None:
            self.record(r.DEADLINE, r.RUN, now, now + plan.shape.timeout)
        if self.deadline is not None and not self.stopping:
            self.set_timer(self.deadline, r.RUN)
        for node, detail in self.details.items():
            if status[node] == WAITING and detail.wake_at is not None:
                self.set_timer(detail.wake_at, node)
        waiting = (step for step in range(plan.size) if status[step] == PENDING and step not in offers)
        self.undecided += (step for step in waiting if not self.unmet[step])
        for step in list(self.items):
            if status[step] == RUNNING:  # One map's end may have stopped the next.
                fan_out(self, step, now)
        self._advance(now)

    # These two run for every step, so they write their facts directly.

    def start(self, node: int, now: float) -> None:
        self.status[node] = RUNNING
        self.started[node] = now
        if self.journal is not None:
            self.journal.append((r.START, node, now, None))

    def succeed(self, node: int, result: Any, now: float) -> None:
        self.status[node] = DONE
        self.results[node] = result
        self.finished[node] = now
        if self.journal is not None:
            self.journal.append((r.DONE, node, now, result))
        plan = self.plan
        if node >= plan.size or not self.smooth or plan.cleanup:
            self._ended(node, now)
            if self.undecided or not self.unfinished:
                self._advance(now)
            return
        unmet = self.unmet
        for step in plan.dependents[node]:
            unmet[step] -= 1
            if not unmet[step]:
                (self.ready if plan.simple[step] else self.undecided).append(step)
        self.unfinished -= 1
        if self.undecided or not self.unfinished:
            self._advance(now)

    def fail(self, node: int, failure: Failure, now: float) -> None:
        self.end_with(r.FAIL, node, now, failure)
        self._advance(now)

    def may_retry(self, node: int) -> bool:
        return not self.stopping or node >= self.plan.size or node in self.plan.cleanup

    def retry(self, node: int, failure: Failure, wake_at: float, spent: bool, now: float) -> None:
        self.record(r.RETRY, node, now, (failure, wake_at, spent))
        self.set_timer(wake_at, node)
        if fanout := self.fanouts.get(self.step_of(node)):
            fanout.room += 1
            fanout.let_through(self.ready)

    def wake(self, node: int, now: float) -> None:
        """A timer is due."""
        shape = self.plan.shape
        if node == r.RUN:
            if not self.stopping and self.unfinished:
                self.give_up(("TimeoutError", f"the run timed out after {shape.timeout:g} s", ""), now)
        elif self.status[node] != WAITING:
            return
        elif node in shape.sleeps:
            self.succeed(node, None, now)
        elif node in shape.signals:
            self.fail(node, ("TimeoutError", f"no signal came within {shape.signals[node]:g} s", ""), now)
        else:
            self.record(r.WAKE, node, now)
            if fanout := self.fanouts.get(self.step_of(node)):
                fanout.queue.appendleft(node)
                fanout.let_through(self.ready)
            else:
                self.ready.append(node)

    def signal(self, step: int, value: Any, sent_at: float, now: float) -> None:
        """The first signal counts, unless it was sent after the wait had timed out."""
        waiting = self.status[step] == WAITING
        if step not in self.signals and not (waiting and sent_at > (self.detail(step).wake_at or sent_at)):
            self.record(r.SIGNAL, step, now, value)
            if waiting:
                self.succeed(step, value, now)

    def interrupt(self, node: int, cause: str, now: float) -> None:
        """The node's attempt came to nothing, so it runs again if it is still wanted."""
        if self.status[node] == RUNNING or cause == r.UNLAUNCHED:
            self.record(r.INTERRUPT, node, now, cause)
        if self.status[node] != PENDING:
            return
        if self.may_start(node):
            self.ready.append(node)
        else:
            self.end_with(r.DROP, node, now, stop_reason(self))
            self._advance(now)

    def may_start(self, node: int) -> bool:
        """A stopping run starts only undos and clean-up, and finishes what an undo will have to reverse."""
        return self.status[node] < DONE and (self.may_retry(node) or self.detail(node).interrupted)

    def stopped(self, node: int, now: float) -> None:
        """A lingering attempt has stopped, or has been abandoned."""
        self.lingering.discard(node)
        self._advance(now)

    def cancel(self, now: float) -> None:
        if not self.cancelled:
            self.record(r.CANCEL, r.RUN, now)
            stop(self, now)
            self._advance(now)

    def give_up(self, failure: Failure, now: float) -> None:
        self.record(r.ABORT, r.RUN, now, failure)
        stop(self, now)
        self._advance(now)

    def abandon(self, now: float) -> None:
        """End a cancelled run at once, with no more undos or clean-up."""
        if not self.cancelled:  # A child may have yet to hear of the first cancel.
            self.record(r.CANCEL, r.RUN, now)
        self.stopping, self.smooth = True, False
        for node, status in enumerate(self.status):
            if status < DONE:
                self.halt(node)
                self.record(r.DROP, node, now, "the run was cancelled twice")
        self.unfinished, self.outcome, self.has_news = -1, "cancelled", True

    def turn_down(self, now: float) -> None:
        """End a run that its subscriber's filter does not want."""
        self.record(r.FILTER, r.RUN, now)
        for step in range(self.plan.size):
            self.record(r.SKIP, step, now, ("the filter turned the event down", False))

    def set_timer(self, at: float, node: int) -> None:
        self.timers.append((at, node))
        self.has_news = True

    def end_with(self, kind: int, node: int, now: float, data: Any) -> None:
        self.smooth &= kind == r.DONE
        self.record(kind, node, now, data)
        self._ended(node, now)

    def _ended(self, node: int, now: float) -> None:
        plan = self.plan
        if node >= plan.size:
            (undo_ended if self.is_undo(node) else item_ended)(self, node, now)
            return
        self.unfinished -= node not in plan.cleanup
        self.unfinished_cleanup -= node in plan.cleanup
        for step in plan.dependents[node]:
            self.unmet[step] -= 1
            if not self.unmet[step]:
                self.undecided.append(step)
        if self.status[node] == FAILED and self.is_unhandled(node):
            self.blame(node, now)

    def is_unhandled(self, step: int) -> bool:
        plan = self.plan
        handler = plan.shape.on_failure.get(step)
        return step not in plan.tolerated and (handler is None or self.status[handler] >= BLOCKED)

    def blame(self, step: int, now: float) -> None:
        self.record(r.BLAME, step, now)
        if self.plan.shape.fail_fast:
            stop(self, now)

    def _advance(self, now: float) -> None:
        """Decide every step that can be, and then see whether undos, clean-up or the end are due."""
        while True:
            while self.undecided:
                steps, self.undecided = self.undecided, []
                for step in steps:
                    if self.status[step] == PENDING:
                        decide(self, step, now)
            if self.unfinished or not wind_down(self, now):
                return

    def halt(self, node: int) -> None:
        if self.status[node] == RUNNING or node in self.offers:
            self.lingering.add(node)
            self.halts.append(node)
        self.has_news = True
