"""A run as its attempts see it: something to read from, to take a slot for, and to report to."""

from contextvars import Context as Variables
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any

from fanin.core import records
from fanin.core.status import PENDING
from fanin.runtime.execution.attempt import Attempt
from fanin.runtime.execution.dispatcher import Dispatcher
from fanin.runtime.execution.gates import Gate, Gates, Permit, needs_of
from fanin.runtime.execution.verdict import Verdict, judge
from fanin.runtime.program import AGE_SHIFT, RUN_PRIORITY_SHIFT, Binding
from fanin.runtime.view import View

if TYPE_CHECKING:
    from fanin.definition.workflow import WorkflowRef
    from fanin.runtime.execution.children import ChildCall
    from fanin.runtime.state import RunState

ALONE_AFTER_CRASHES = 2
_arrivals = count()


class Host(View):
    """Subclasses decide what starting and reporting mean: a local run, a run that a worker owns, or another's."""

    durable = False
    dispatcher: Dispatcher
    variables: Variables
    attempts: dict[int, Attempt]
    queued = 0
    """Nodes in the dispatcher's queue or at a gate."""
    stragglers = 0
    """Attempts whose task has ended while their thread has not."""
    gated = False

    def __lt__(self, other: Host) -> bool:
        """Sibling children share a place in the queue."""
        return False

    @cached_property
    def place(self) -> int:
        """Priority, then age. Runs created in the same microsecond keep their order of arrival."""
        age = int(self.origin.created_at * 1e6) << 20 | next(_arrivals) & 0xFFFFF
        return (age << AGE_SHIFT) - (self.origin.priority << RUN_PRIORITY_SHIFT)

    @cached_property
    def permits(self) -> dict[int, Permit]:
        """Granted to nodes that have yet to start."""
        return {}

    def binding(self, node: int) -> Binding:
        facts = self.facts
        step = facts.step_of(node)
        return self.program.undos[step] if facts.is_undo(node) else self.program.bindings[step]

    def log_fields(self, node: int) -> dict[str, Any]:
        facts = self.facts
        step, attempt = facts.label(node), facts.detail(node).spent + 1
        return {"run_id": self.origin.id, "workflow": self.program.name, "step": step, "attempt": attempt}

    def hold_result(self, node: int, value: Any) -> Any:
        facts = self.facts
        if node >= facts.plan.size and facts.is_undo(node):
            return None
        return self.program.values.hold_result(facts.step_of(node), value)

    def enqueue(self, node: int) -> None:
        """Queue one node, behind its limits if it has any. One that has waited for a child is not a new start."""
        limits = self.binding(node).step.limits
        try:
            needs = needs_of(limits, self, node) if limits else ()
        except Exception as error:
            self.report(node, judge(error, None, 1), error)
            return
        if node in self.attempts:
            needs = tuple(need for need in needs if not need.linger)
        self.queued += 1
        if needs:
            self.gated = True
            step = self.facts.step_of(node)
            keys = [need.key for need in needs]
            if node == step or not self.facts.detail(step).gates:
                self.note(records.GATE, step, keys)
            self.waits_at(self.gates().wait((self.place + self.program.places[step], node, self), needs))
        elif self._must_run_alone(node):
            self.dispatcher.add_alone(self, node)
        else:
            self.dispatcher.add(self, (node,))

    def wants(self, node: int) -> bool:
        """Whether a queued node is still to be started."""
        if attempt := self.attempts.get(node):
            return attempt.rejoining is not None and not attempt.rejoining.done()
        return self.facts.status[node] == PENDING

    def dismiss(self, node: int) -> None:
        """A queued node is not wanted after all."""
        self.queued -= 1
        if self.gated and (permit := self.permits.pop(node, None)):
            permit.release()

    def seat(self, node: int, slots: int) -> Attempt | None:
        """Give a queued node its slots and permit. Returns the attempt, if it is a new one."""
        if not self.wants(node):
            self.dismiss(node)
            return None
        if slots < self.dispatcher.slots and self._must_run_alone(node):
            self.dispatcher.add_alone(self, node)
            return None
        self.queued -= 1
        attempt = self.attempts.get(node) or self.attempts.setdefault(node, Attempt(self, node, self.binding(node)))
        self.dispatcher.free -= slots
        attempt.slots = slots
        attempt.permit = self.permits.pop(node, None)
        attempt.eventful = True
        if attempt.rejoining is None:
            return attempt
        attempt.rejoining.set_result(None)
        return None

    def unseat(self, attempt: Attempt) -> None:
        self.dispatcher.free += attempt.slots
        attempt.slots = 0
        if attempt.permit:
            attempt.permit.release()

    def _must_run_alone(self, node: int) -> bool:
        return self.facts.detail(node).crashes >= ALONE_AFTER_CRASHES

    def launch(self, attempt: Attempt) -> None:
        """The attempt's start is stored, though it may have been stopped meanwhile."""
        if not attempt.stop_cause:
            attempt.launch()

    def succeeded(self, attempt: Attempt, result: Any) -> None:
        """The common end of an attempt: a result and nothing else."""
        self.concluded(attempt, Verdict(result), None)

    def concluded(self, attempt: Attempt, verdict: Verdict, error: BaseException | None) -> None:
        """The attempt has stopped, or has been abandoned."""
        del self.attempts[attempt.node]
        self.unseat(attempt)
        self.report(attempt.node, verdict, error)
        self.proceed()

    def straggles(self, attempt: Attempt, verdict: Verdict | None, error: BaseException | None) -> None:
        """The attempt's task has ended but its thread goes on. It will still be `concluded`."""

    def waits_at(self, gate: Gate) -> None:
        """One of the run's nodes has joined this gate."""

    async def complete(self, attempt: Attempt, verdict: Verdict) -> None:
        """Finish the verdict of an attempt that is about to succeed."""

    def start(self, node: int, now: float, slots: int) -> None:
        """The dispatcher has slots for a queued node."""
        raise NotImplementedError

    def report(self, node: int, verdict: Verdict, error: BaseException | None) -> None:
        raise NotImplementedError

    def note(self, kind: int, node: int, data: Any) -> None:
        """Record something that changes no status."""
        raise NotImplementedError

    def proceed(self) -> None:
        """Act on whatever has changed."""
        raise NotImplementedError

    def gates(self) -> Gates:
        raise NotImplementedError

    async def child(self, call: ChildCall, workflow: WorkflowRef, input: Any) -> tuple[RunState, BaseException | None]:
        """Start, find or resume a child, and give its final state with the error that failed it, if that is at hand."""
        raise NotImplementedError
