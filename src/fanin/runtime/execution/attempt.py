"""One attempt at a node, from its launch until it has really stopped."""

import logging
from asyncio import CancelledError, Future, Task, TimerHandle, current_task, wait
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from fanin.runtime.context import Context
from fanin.runtime.execution.calling import call
from fanin.runtime.execution.effects import WritingScope
from fanin.runtime.execution.verdict import Verdict, judge
from fanin.runtime.program import Binding

if TYPE_CHECKING:
    from fanin.definition.workflow import WorkflowRef
    from fanin.runtime.execution.gates import Permit
    from fanin.runtime.execution.host import Host
    from fanin.runtime.state import RunState

GRACE = 5.0
"""Seconds that a cancelled attempt has to stop."""
LARGE_RESULT = 2**16

TIMEOUT = "timeout"
HALT = "halt"
"""The node has ended without it."""
HANDOVER = "handover"
"""The worker is giving the run up."""

log = logging.getLogger("fanin")


class Attempt(WritingScope):
    # What every attempt reads is set in `__init__`, since falling back on the class is slower.
    slots = 1
    task: Task[None] | None = None
    outlived_by: Future[Any] | None = None
    """A thread or remote call that goes on after the task was cancelled."""
    straggling = False
    children = 0
    rejoining: Future[None] | None = None
    """Resolved once it has a slot again, after waiting for children."""
    _timer: TimerHandle | None = None
    _timed = False
    _verdict: Verdict | None = None
    _error: BaseException | None = None
    _over = False

    def __init__(self, host: Host, node: int, binding: Binding) -> None:
        self.host = host
        self.node = node
        self.binding = binding
        self.permit: Permit | None = None
        self.stop_cause: str | None = None
        self.launched = self.eventful = False

    def launch(self) -> None:
        host = self.host
        self.launched = True
        if self.permit:
            self.permit.launched()
        began = 0.0 if self.binding.timeout is None else monotonic()
        task = Task(self._run(), loop=host.dispatcher.loop, context=host.variables.copy(), eager_start=True)
        if task.done():
            return
        self.task = task
        if self.stop_cause:
            task.cancel()
        elif began and not self._timed:
            self.start_clock(monotonic() - began)

    async def _run(self) -> None:
        host, binding = self.host, self.binding
        verdict = None
        try:
            if not binding.direct or host.dispatcher.middleware:
                result = await call(self)
            elif binding.arguments == 2:
                result = await binding.handler(Context(self), host.item(self.node))
            else:
                result = await (binding.handler(Context(self)) if binding.arguments else binding.handler())
            if host.durable:
                result = host.hold_result(self.node, result)
                self.eventful |= result is not None and len(result) > LARGE_RESULT
            if self.eventful and not self.stop_cause:
                self.stop_clock()
                verdict = Verdict(result, self.writes and self.writes.copy())
                await host.complete(self, verdict)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # SystemExit and a stray CancelledError fail the step, not the worker.
            if isinstance(error, GeneratorExit) and self.task and self.task is not current_task(host.dispatcher.loop):
                raise  # The garbage collector is closing a task that its loop left behind.
            self._task_ended(None, error)
        else:
            if self.eventful:
                self._task_ended(verdict, None)
            else:
                host.succeeded(self, result)

    def start_clock(self, elapsed: float = 0.0) -> None:
        """Executors stop and start it, so that a wait for a thread or process is not held against the handler."""
        self.stop_clock()
        if self.binding.timeout is not None and not self.stop_cause:
            self.eventful = True
            self._timer = self.host.dispatcher.loop.call_later(self.binding.timeout - elapsed, self.stop, TIMEOUT)

    def stop_clock(self) -> None:
        self._timed = True
        if self._timer and not self.stop_cause:
            self._timer.cancel()

    def is_cancelled(self) -> bool:
        return self.stop_cause is not None

    def may_be_retried(self) -> bool:
        """For an attempt that has been stopped."""
        retry = self.binding.retry
        return self.stop_cause == TIMEOUT and retry is not None and self.number < retry.attempts

    async def run_child(self, workflow: WorkflowRef, input: Any, key: object) -> RunState:
        from fanin.runtime.execution.children import run_child

        self.eventful = True
        return await run_child(self, workflow, input, key)

    def stop(self, cause: str) -> None:
        first = self.stop_cause is None
        self.stop_clock()
        self.stop_cause, self.eventful = cause, True
        if not self.launched:
            self._release()
        elif first:
            self._timer = self.host.dispatcher.loop.call_later(GRACE, self._abandon)
            if self.task and not self.straggling:
                self.task.cancel()

    def _task_ended(self, verdict: Verdict | None, error: BaseException | None) -> None:
        if self._over:
            return
        self._verdict, self._error = verdict, error
        self._judge()
        if self.outlived_by is None or self.outlived_by.done():
            self._release()
            return
        self.straggling = True
        self.host.stragglers += 1
        self.stop(self.stop_cause or TIMEOUT)
        self.outlived_by.add_done_callback(lambda _: self._release())
        # Only a retry has to wait for the thread. Any other end is known now.
        verdict = self._verdict
        self.host.straggles(self, None if verdict and verdict.retry_in is not None else verdict, self._error)

    def _judge(self) -> None:
        if self.stop_cause == TIMEOUT:
            cancellation, self._error = self._error, TimeoutError(f"timed out after {self.binding.timeout:g} s")
            # The cancellation's traceback shows where the handler was stuck.
            self._error.__traceback__ = cancellation.__traceback__ if cancellation else None
        elif self.stop_cause:
            self._verdict, self._error = Verdict(cut_short=True), None
        if self._error is not None:
            self._verdict = judge(self._error, self.binding.retry, self.number)

    def _abandon(self) -> None:
        label, run = self.host.facts.label(self.node), self.host.origin.id
        message = "Step %r of run %r has not stopped %g s after it was cancelled, so it is abandoned and not retried."
        log.warning(message, label, run, GRACE, extra=self.host.log_fields(self.node))
        self.let_go()

    def let_go(self) -> None:
        """Wait no longer for a stopped attempt."""
        if not self.straggling:
            self._judge()
            if self.task and self.task.cancel():
                # The loop holds its tasks only weakly.
                self._keeper = self.host.dispatcher.loop.create_task(_close_with_the_loop(self.task))
        if self._verdict:
            self._verdict.retry_in = None
        self._release()
        if self.outlived_by:
            self.outlived_by.cancel()

    def _release(self) -> None:
        if not self._over:
            self._over = True
            if self._timer:
                self._timer.cancel()
            self.host.stragglers -= self.straggling
            self.host.concluded(self, self._verdict or Verdict(cut_short=True, spent=self.launched), self._error)
            self._error = None


async def _close_with_the_loop(abandoned: Task[None]) -> None:
    """`asyncio.run` ends by cancelling all tasks and waiting for them, which this one would make it do for ever."""
    try:
        await wait([abandoned])
    except CancelledError:
        with suppress(Exception):
            abandoned.get_coro().cr_await.close()  # type: ignore[union-attr]
        abandoned.cancel()
        raise
