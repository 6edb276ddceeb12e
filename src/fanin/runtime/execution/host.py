"""A run as its attempts see it: something to read from, to take a slot for, and to report to."""

from contextvars import Context as Variables
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Any

from fanin.core.status import PENDING
from fanin.runtime.execution.attempt import HALT, HANDOVER, Attempt
from fanin.runtime.execution.dispatcher import Dispatcher
from fanin.runtime.execution.gates import Gate, Gates, Permit
from fanin.runtime.execution.needs import Needs, needs_of
from fanin.runtime.execution.verdict import Verdict, judge
from fanin.runtime.program import AGE_SHIFT, RUN_PRIORITY_SHIFT, Binding
from fanin.runtime.view import View

if TYPE_CHECKING:
    from fanin.definition.workflow import WorkflowRef
    from fanin.runtime.execution.children import Brood, ChildCall, Ending

ALONE_AFTER_CRASHES = 2
_arrivals = count()


class Host(View):
    """Subclasses decide what starting and reporting mean: a local run, a run that a worker owns, or another's."""

    durable = False
    owns_run = True
    dispatcher: Dispatcher
    variables: Variables
    attempts: dict[int, Attempt]
    queued = 0
    """Nodes in the dispatcher's queue or at a gate."""
    stragglers = 0
    """Attempts whose task has ended while their thread has not."""
    gated = False
    """Whether any of its nodes has had limits."""
    has_had_children = False

    def __lt__(self, other: Host) -> bool:
        """Sibling children share a place in the queue."""
        return False

    @cached_property
    def place(self) -> int:
        """Priority, then age. Runs created in the same microsecond keep their order of arrival."""
        age = int(self.origin.created_at * 1e6) << 20 | next(_arrivals) & 0xFFFFF
        return (age << AGE_SHIFT) - (self.origin.priority << RUN_PRIORITY_SHIFT)

    @cached_property
    def permits(self) -> dict[int, list[Permit]]:
        """Granted to nodes that have yet to start, one for each time that the node is in the queue."""
        return {}

    @cached_property
    def waits_at(self) -> set[Gate]:
        return set()

    @cached_property
    def broods(self) -> dict[int, Brood]:
        return {}

    @cached_property
    def _needs(self) -> dict[int, Needs]:
        return {}

    def binding(self, node: int) -> Binding:
        facts, program = self.facts, self.program
        step = facts.step_of(node)
        return program.undos[step] if facts.plan.undoable and facts.is_undo(node) else program.bindings[step]

    def log_fields(self, node: int) -> dict[str, Any]:
        facts = self.facts
        step, attempt = facts.label(node), facts.detail(node).spent + 1
        return {"run_id": self.origin.id, "workflow": self.program.name, "step": step, "attempt": attempt}

    def hold_result(self, node: int, value: Any) -> Any:
        facts = self.facts
        if facts.plan.undoable and facts.is_undo(node):
            return None
        return self.program.values.hold_result(facts.step_of(node), value)

    def enqueue(self, node: int) -> None:
        self.queued += 1
        if self.binding(node).step.limits:
            self.gated = True
            self.gates().line_up(self, node)
        elif self._must_run_alone(node):
            self.dispatcher.add_alone(self, node)
        else:
            self.dispatcher.add(self, (node,))

    def needs_of(self, node: int) -> Needs | None:
        """The permits for a queued node, or `None` if a limit's `key` has raised and so failed it."""
        attempt = self.attempts.get(node)
        try:
            needs = self._needs.get(node) or needs_of(self.binding(node).step.limits, self, node)
        except (Exception, SystemExit) as error:
            self.dismiss(node)
            if attempt and attempt.rejoining:
                attempt.rejoining.set_exception(error)
            else:
                self.report(node, judge(error, None, 1), error)
                self.proceed()
            return None
        self._needs[node] = needs
        # One that has waited for a child is not a new start, so it counts against no rate.
        return tuple(need for need in needs if not need.linger) if attempt else needs

    def wants(self, node: int) -> bool:
        """Whether a queued node is still to be started."""
        if attempt := self.attempts.get(node):
            return not (attempt.rejoining is None or attempt.rejoining.done() or attempt.slots or attempt.stop_cause)
        return self.facts.status[node] == PENDING

    def dismiss(self, node: int) -> None:
        """A queued node is not wanted after all."""
        self.queued -= 1
        if self.gated and (permit := self._take_permit(node)):
            permit.release()

    def seat(self, node: int, slots: int) -> Attempt | None:
        """Give a queued node its slots and permits. Returns the attempt, if it is a new one."""
        if not self.wants(node):
            self.dismiss(node)
            return None
        binding = self.binding(node)
        if binding.step.limits and not self._has_permit(node):
            return None
        if slots < self.dispatcher.slots and self._must_run_alone(node):
            self.dispatcher.add_alone(self, node)
            return None
        self.queued -= 1
        attempt = self.attempts.get(node) or self.attempts.setdefault(node, Attempt(self, node, binding))
        self.dispatcher.free -= slots
        attempt.slots = slots
        attempt.permit = self._take_permit(node) if self.gated else None
        attempt.eventful = True
        if attempt.rejoining is None:
            return attempt
        self.rejoined(attempt)
        return None

    def rejoined(self, attempt: Attempt) -> None:
        """An attempt that waited for children has a slot again."""
        if attempt.slots and attempt.rejoining and not attempt.rejoining.done():
            attempt.rejoining.set_result(None)

    def unseat(self, attempt: Attempt) -> None:
        self.dispatcher.free += attempt.slots
        attempt.slots = 0
        if attempt.permit:
            attempt.permit.release()

    def cancel_children(self) -> bool:
        """Returns whether any have yet to end."""
        for brood in self.broods.values():
            brood.cancel()
        return bool(self.broods)

    def _has_permit(self, node: int) -> bool:
        if node in self.permits:
            return True
        if not (needs := self.needs_of(node)):
            return needs is not None
        if permit := self.gates().admit(self, node, needs):
            self.permits[node] = [permit]
        return permit is not None

    def _take_permit(self, node: int) -> Permit | None:
        self._needs.pop(node, None)
        if not (permits := self.permits.get(node)):
            return None
        if len(permits) == 1:
            del self.permits[node]
        return permits.pop()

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
        self.unseat(attempt)
        goes_on = verdict.retry_in is not None or attempt.stop_cause == HANDOVER
        if self.has_had_children and not goes_on and (brood := self.broods.get(attempt.node)):
            # Nothing will wait for these children again. They end first, and so before the parent's undos and clean-up.
            attempt.stop_cause = attempt.stop_cause or HALT
            brood.then = partial(self.concluded, attempt, verdict, error)
            brood.cancel()
            self.proceed()
            return
        del self.attempts[attempt.node]
        self.report(attempt.node, verdict, error)
        self.proceed()

    def straggles(self, attempt: Attempt, verdict: Verdict | None, error: BaseException | None) -> None:
        """The attempt's task has ended but its thread goes on. It will still be `concluded`."""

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

    async def child(self, call: ChildCall, workflow: WorkflowRef, input: Any) -> Ending:
        """Start, find or resume a child, and give its final state with the error that failed it, if that is at hand."""
        raise NotImplementedError
