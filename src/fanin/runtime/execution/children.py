"""`ctx.run`: a step that waits for another run, and gives up its slot while it does."""

from asyncio import get_running_loop
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fanin.core import records
from fanin.core.facts import Facts
from fanin.core.resuming import cleanup_that_ran
from fanin.definition.names import name_of
from fanin.errors import Fatal, RunConflict
from fanin.runtime.execution.shipping import refuse_child
from fanin.runtime.origin import Origin, derived_id
from fanin.runtime.program import AGE_SHIFT
from fanin.runtime.state import RunState, RunStatus, run_failed

if TYPE_CHECKING:
    from fanin.definition.workflow import WorkflowRef
    from fanin.runtime.execution.attempt import Attempt

MAX_DEPTH = 100


class ChildCall:
    def __init__(self, attempt: Attempt, workflow: str, key: object) -> None:
        host = attempt.host
        self.attempt = attempt
        self.workflow = workflow
        self.id = derived_id(workflow, attempt.idempotency_key(), None if key is None else str(key))
        self.token = f"{host.facts.resumes}.{host.facts.detail(attempt.node).retries}"
        """Changes with each retry or resume of the parent, but not with a crash."""
        # Just ahead of its parent, so that children finish before the parent's other steps start yet more.
        self.place = host.place - (1 << AGE_SHIFT)

    def describe(self, origin: Origin) -> Origin:
        """Make a new run's origin that of this child."""
        parent = self.attempt.host.origin
        origin.priority, origin.depth, origin.token = parent.priority, parent.depth + 1, self.token
        origin.parent_id, origin.root_id, origin.family = (
            parent.id,
            parent.root_id or parent.id,
            parent.family or parent.id,
        )
        return origin

    def conflict(self) -> RunConflict:
        label = self.attempt.host.facts.label(self.attempt.node)
        return RunConflict(
            f'Step "{label}" has already run "{self.workflow}" with other input. Give each a key= of its own.'
        )

    def is_new_try(self, facts: Facts, origin: Origin) -> bool:
        """Whether the child's failure belongs to an earlier try of its parent, so that it should be resumed."""
        return (facts.resume_token or origin.token) != self.token


def restart_points(facts: Facts) -> Sequence[int]:
    """Where a child resumes from besides its failures: the very start, if clean-up has undone its set-up."""
    return facts.plan.roots if cleanup_that_ran(facts) else ()


async def run_child(attempt: Attempt, workflow: WorkflowRef, input: Any, key: object) -> RunState:
    host, node = attempt.host, attempt.node
    if get_running_loop() is not host.dispatcher.loop:
        refuse_child()
    if host.origin.depth >= MAX_DEPTH:
        raise Fatal(f"Child runs may nest {MAX_DEPTH} levels deep. Use a map or chain workflows instead of recursing.")
    call = ChildCall(attempt, name_of(workflow), key)
    host.note(records.CHILD, node, (call.id, True))
    attempt.children += 1
    if attempt.rejoining and not attempt.rejoining.done():
        attempt.rejoining.set_result(None)  # It would only have to give the slot up again.
    host.unseat(attempt)
    host.proceed()
    try:
        state, cause = await host.child(call, workflow, input)
    except Exception:
        await _rejoin(call)
        raise
    except BaseException:
        attempt.children -= 1
        raise
    await _rejoin(call)
    if state.status is not RunStatus.COMPLETED:
        raise run_failed(state) from cause
    return state


async def _rejoin(call: ChildCall) -> None:
    """Take a slot again, unless other children of this attempt might need it."""
    attempt = call.attempt
    host = attempt.host
    host.note(records.CHILD, attempt.node, (call.id, False))
    attempt.children -= 1
    if not attempt.children and host.attempts.get(attempt.node) is attempt:
        rejoining = attempt.rejoining = host.dispatcher.loop.create_future()
        host.enqueue(attempt.node)
        host.proceed()
        await rejoining
