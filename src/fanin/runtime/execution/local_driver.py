"""Drives a run that has no store, and its children."""

import asyncio
from contextvars import copy_context
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fanin.core.machine import Machine
from fanin.core.records import Record
from fanin.core.resuming import resumption
from fanin.definition.names import listed
from fanin.errors import DefinitionError, UnknownWorkflow
from fanin.runtime.execution.attempt import Attempt
from fanin.runtime.execution.children import ChildCall, restart_points
from fanin.runtime.execution.dispatcher import Dispatcher
from fanin.runtime.execution.driver import Driver
from fanin.runtime.execution.local_permits import LocalGates
from fanin.runtime.execution.shipping import refuse_run_on_import
from fanin.runtime.origin import Origin
from fanin.runtime.program import Program, local_program
from fanin.runtime.state import RunState
from fanin.runtime.values.codec import DEFAULT_CODEC
from fanin.runtime.view import View

if TYPE_CHECKING:
    from fanin.definition.workflow import Workflow, WorkflowRef


class LocalDispatcher(Dispatcher):
    """Shared by a run and its children."""

    gates: LocalGates | None = None


class LocalDriver(Driver):
    dispatcher: LocalDispatcher
    final: RunState | None = None
    _changed: asyncio.Event | None = None
    watched: bool
    """Whether someone wants to hear of every change, not only of the end."""

    def __init__(
        self, program: Program, origin: Origin, dispatcher: LocalDispatcher, journal: list[Record] | None
    ) -> None:
        self.facts = Machine(program.plan, journal)
        self.facts.oracle = self
        self.program = program
        self.origin = origin
        self.dispatcher = dispatcher
        self.variables = copy_context()
        self.attempts = {}
        self.queued = self._earlier_cancels = 0
        self.caller: asyncio.Task[Any] | None = None
        self.particular = program.has_limits
        self.watched = self._proceeding = False

    @cached_property
    def _children(self) -> dict[str, LocalDriver]:
        return {}

    def follow_caller(self) -> None:
        """A task hears of its cancellation only at its next turn, and no step may start in between."""
        if caller := asyncio.current_task():
            self.caller, self._earlier_cancels = caller, caller.cancelling()

    def start(self, node: int, now: float, slots: int) -> None:
        if self.caller is not None and self.caller.cancelling() > self._earlier_cancels:
            self.caller = None
            self.cancel()
        if (attempt := self.begin_attempt(node, now, slots)) is not None:
            if self.watched:
                self._announce()
            attempt.launch()

    def succeeded(self, attempt: Attempt, result: Any) -> None:
        machine, dispatcher = self.facts, self.dispatcher
        del self.attempts[attempt.node]
        dispatcher.free += 1
        machine.succeed(attempt.node, result, dispatcher.clock())
        if machine.has_news or self.watched or dispatcher.gates or self.particular:
            self.proceed()
            return
        if ready := machine.ready:
            self.queued += len(ready)
            dispatcher.add(self, ready)
            ready.clear()
        dispatcher.pump()

    def proceed(self) -> None:
        machine = self.facts
        if machine.ready or machine.has_news:
            self.carry_out()
        if machine.outcome and len(self.attempts) == self.stragglers and not (self.final or self._has_children()):
            self._finish(machine.outcome)
        elif self.watched:
            self._announce()
        if self.dispatcher.gates:
            self.dispatcher.gates.nudge()
        self.dispatcher.pump()

    def gates(self) -> LocalGates:
        self.dispatcher.gates = self.dispatcher.gates or LocalGates(self.dispatcher)
        return self.dispatcher.gates

    def cancel(self) -> bool:
        if self.final or self.facts.cancelled:
            return False
        self.facts.cancel(self.dispatcher.clock())
        self.proceed()
        return True

    async def change(self) -> None:
        self._changed = self._changed or asyncio.Event()
        await self._changed.wait()

    async def ended(self) -> RunState:
        while self.final is None:
            await self.change()
        return self.final

    async def ended_or_cancelled(self) -> RunState:
        """If the caller is cancelled, so is the run, and its clean-up is waited for unless that is cancelled too."""
        try:
            return await self.ended()
        except asyncio.CancelledError:
            self.cancel()
            try:
                await self.ended()
            except asyncio.CancelledError:
                self._break_off()
                raise
            raise

    async def child(self, call: ChildCall, workflow: WorkflowRef, input: Any) -> tuple[RunState, BaseException | None]:
        if isinstance(workflow, str):
            raise UnknownWorkflow(
                f'With no engine, the name "{workflow}" cannot be looked up. Pass the workflow itself.'
            )
        program, now = runnable(workflow), self.dispatcher.clock()
        input = checked_input(workflow, input)
        child = self._children.get(call.id)
        if child and not program.values.same(child.origin.input, input):
            raise call.conflict()
        if child is None:
            child = LocalDriver(program, call.describe(Origin(call.id, now, input)), self.dispatcher, [])
            child.facts.begin(now)
        elif child.facts.outcome in ("failed", "cancelled") and call.is_new_try(child.facts, child.origin):
            journal = [
                *(child.facts.journal or ()),
                resumption(child.facts, restart_points(child.facts), call.token, now),
            ]
            child = LocalDriver(program, child.origin, self.dispatcher, journal)
            child.facts.replay(journal)
            child.facts.recount()
            child.facts.carry_on(now)
        self._children[call.id] = child
        child.place = call.place
        child.proceed()
        return await child.ended_or_cancelled(), child.cause()

    def _has_children(self) -> bool:
        return self.has_had_children and self.cancel_children()

    def _break_off(self) -> None:
        """Start nothing more, not even clean-up."""
        for child in self._children.values():
            if child.final is None:
                child._break_off()
        self.facts.abandon(self.dispatcher.clock())
        self.proceed()

    def _finish(self, outcome: str) -> None:
        self.cancel_timers()
        self.final = RunState(View(self.facts, self.program, self.origin), outcome, self.dispatcher.clock())
        if self.facts.smooth:
            del self.facts.oracle  # With no cycle left, the run is freed without the garbage collector.
        if (gates := self.dispatcher.gates) and not self.origin.depth:
            gates.close()
        self._announce()

    def _announce(self) -> None:
        if self._changed:
            self._changed.set()
            self._changed = None


def runnable(workflow: Workflow) -> Program:
    if workflow._program is None:
        refuse_run_on_import()
    program = local_program(workflow)
    if signals := program.plan.shape.signals:
        raise DefinitionError(
            f'Workflow "{workflow.name}" waits for the signal {listed(program.plan.names[step] for step in signals)}, '
            'and signals need an engine. Run it with Engine, for example on the store "memory://".'
        )
    return program


def checked_input(workflow: Workflow, input: Any) -> Any:
    if workflow.input is None:
        return input
    return DEFAULT_CODEC.convert(input, workflow.input, f'The input of workflow "{workflow.name}"')
