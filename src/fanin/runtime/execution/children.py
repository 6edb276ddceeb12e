"""`ctx.run`: a step that waits for another run, and gives up its slot and permits while it does."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from fanin.core import records
from fanin.core.facts import Facts
from fanin.core.resuming import cleanup_that_ran
from fanin.definition.names import name_of
from fanin.errors import Fatal, RunConflict
from fanin.runtime.origin import Origin, derived_id
from fanin.runtime.program import AGE_SHIFT
from fanin.runtime.state import RunState, RunStatus, run_failed

if TYPE_CHECKING:
    from fanin.definition.workflow import WorkflowRef
    from fanin.runtime.execution.attempt import Attempt

MAX_DEPTH = 100

type Ending = tuple[RunState, BaseException | None]
"""A final state, and the exception that failed the run if it was raised in this process."""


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


class Brood:
    """The children of one node that have not ended.

    A task of its own follows each, and cancelling that task cancels the child. So a child can outlast an attempt
    that will be retried, and its undos and clean-up are not held to the time that a cancelled attempt has to stop.
    """

    def __init__(self) -> None:
        self.tasks: dict[asyncio.Task[Ending], ChildCall] = {}
        self.calls: dict[str, int] = {}
        """How many tasks follow each child."""
        self.then: Callable[[], None] | None = None
        """Concludes an attempt that has ended, once its children have."""
        self._cancelled = False

    def cancel(self) -> None:
        if not self._cancelled:
            self._cancelled = True
            for task in self.tasks:
                if not task.cancelling():
                    task.cancel()


def restart_points(facts: Facts) -> Sequence[int]:
    """Where a child resumes from besides its failures: the very start, if clean-up has undone its set-up."""
    return facts.plan.roots if cleanup_that_ran(facts) else ()


async def run_child(attempt: Attempt, workflow: WorkflowRef, input: Any, key: object) -> RunState:
    host = attempt.host
    if asyncio.get_running_loop() is not host.dispatcher.loop:
        passed = asyncio.run_coroutine_threadsafe(_for_a_thread(attempt, workflow, input, key), host.dispatcher.loop)
        return await asyncio.wrap_future(passed)
    if host.origin.depth >= MAX_DEPTH:
        raise Fatal(f"Child runs may nest {MAX_DEPTH} levels deep. Use a map or chain workflows instead of recursing.")
    if not _is_under_way(attempt):
        raise Fatal("ctx.run was called after its step had ended. Await it before the handler returns.")
    call = ChildCall(attempt, name_of(workflow), key)
    attempt.children += 1
    if attempt.rejoining and not attempt.rejoining.done():
        attempt.rejoining.set_result(None)  # It would only have to give the slot up again.
    host.unseat(attempt)
    task = _follow(call, workflow, input)
    host.proceed()
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        if _is_under_way(attempt) and not attempt.stop_cause:
            # The handler itself has given up on this child, as `asyncio.timeout` and task groups do.
            task.cancel()
            await asyncio.wait([task])
        raise
    finally:
        attempt.children -= 1
        if task.done():
            await _rejoin(attempt)
    state, cause = task.result()
    if state.status is not RunStatus.COMPLETED:
        raise run_failed(state) from cause
    return state


def _is_under_way(attempt: Attempt) -> bool:
    host = attempt.host
    brood = host.broods.get(attempt.node)
    return host.attempts.get(attempt.node) is attempt and not (brood and brood.then)


def _follow(call: ChildCall, workflow: WorkflowRef, input: Any) -> asyncio.Task[Ending]:
    host, node = call.attempt.host, call.attempt.node
    host.has_had_children = True
    brood = host.broods.get(node) or host.broods.setdefault(node, Brood())
    host.note(records.CHILD, node, (call.id, True))
    # Eagerly, so that the child is in the queue before the slot that its parent gave up is filled.
    task = asyncio.Task(host.child(call, workflow, input), loop=host.dispatcher.loop, eager_start=True)
    brood.tasks[task] = call
    brood.calls[call.id] = brood.calls.get(call.id, 0) + 1
    task.add_done_callback(partial(_child_ended, brood))
    return task


def _child_ended(brood: Brood, task: asyncio.Task[Ending]) -> None:
    call = brood.tasks.pop(task)
    host, node = call.attempt.host, call.attempt.node
    if not task.cancelled():
        task.exception()  # Its attempt may be gone, and then nobody needs it.
    brood.calls[call.id] -= 1
    if not brood.calls[call.id]:
        del brood.calls[call.id]
        host.note(records.CHILD, node, (call.id, False))
    if not brood.tasks:
        del host.broods[node]
        (brood.then or host.proceed)()


async def _rejoin(attempt: Attempt) -> None:
    """Take a slot again, unless other children of this attempt might need it."""
    host, waiting = attempt.host, attempt.rejoining
    if attempt.children or attempt.stop_cause or not _is_under_way(attempt):
        return
    if waiting is None or waiting.done():
        waiting = attempt.rejoining = host.dispatcher.loop.create_future()
        host.enqueue(attempt.node)
        host.proceed()
    await asyncio.shield(waiting)


async def _for_a_thread(attempt: Attempt, workflow: WorkflowRef, input: Any, key: object) -> RunState:
    """A thread cannot be cancelled, but its wait for a child can."""
    dispatcher, handler, waiting = attempt.host.dispatcher, attempt.task, asyncio.current_task()
    assert handler is not None and waiting is not None

    def stop_waiting(_: object) -> None:
        waiting.cancel()

    # Threads that wait must leave room for the threads of their children.
    if has_room := not dispatcher.bounded and attempt.binding.step.executor in (None, "thread"):
        dispatcher.thread_room.release()
    handler.add_done_callback(stop_waiting)
    try:
        return await run_child(attempt, workflow, input, key)
    finally:
        handler.remove_done_callback(stop_waiting)
        if has_room:
            await dispatcher.thread_room.acquire()
