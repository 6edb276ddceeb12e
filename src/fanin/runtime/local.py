"""The ways to start a run with no store, and the handle on one."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any

from fanin.core.facts import Facts
from fanin.core.records import Record
from fanin.definition.names import count_problem
from fanin.errors import InvalidInput
from fanin.runtime.blocking import refuse_inside_loop
from fanin.runtime.context import Middleware, middleware_problem
from fanin.runtime.execution.local_driver import LocalDispatcher, LocalDriver, checked_input, runnable
from fanin.runtime.origin import Origin, new_id
from fanin.runtime.state import RunState, run_failed
from fanin.runtime.transitions import Transition, final_transition, transitions
from fanin.runtime.view import View

if TYPE_CHECKING:
    from fanin.definition.workflow import Workflow


class LocalRun:
    """A run with no store that is under way. It has the methods of a `Run` that make sense without one."""

    def __init__(
        self, workflow: Workflow, input: Any, concurrency: int | None, middleware: Sequence[Middleware]
    ) -> None:
        self._journal: list[Record] = []
        self._driver = _prepare(workflow, input, concurrency, middleware, self._journal)
        self._driver.dispatcher.loop.call_soon(self._driver.proceed)
        self.id = self._driver.origin.id

    async def state(self) -> RunState:
        driver = self._driver
        if driver.final:
            return driver.final
        facts = Facts(driver.facts.plan)
        facts.replay(self._journal)
        state = RunState(View(facts, driver.program, driver.origin), "running", None)
        if gates := driver.dispatcher.gates:
            state._holders = gates.holders()
        return state

    async def wait(self, timeout: float | None = None) -> RunState:
        """The final state, whatever it is. A `TimeoutError` leaves the run alone."""
        async with asyncio.timeout(timeout):
            return await self._driver.ended()

    async def cancel(self) -> bool:
        return self._driver.cancel()

    async def events(self) -> AsyncIterator[Transition]:
        """Every transition from the run's start to its end."""
        driver, journal, position = self._driver, self._journal, 0
        driver.watched = True
        facts = Facts(driver.facts.plan)
        while driver.final is None or position < len(journal):
            if position == len(journal):
                await driver.change()
            news, position = journal[position:], len(journal)
            for transition in transitions(self.id, facts, news):
                yield transition
        yield final_transition(driver.final)


async def run_to_end(
    workflow: Workflow, input: Any, concurrency: int | None, middleware: Sequence[Middleware]
) -> RunState:
    driver = _prepare(workflow, input, concurrency, middleware, None)
    driver.follow_caller()
    driver.proceed()
    state = driver.final or await driver.ended_or_cancelled()
    if driver.facts.outcome != "completed":
        await asyncio.sleep(0)  # The cancellation that ended the run may have yet to be raised here.
        raise run_failed(state) from driver.cause()
    return state


def run_on_new_loop(
    workflow: Workflow, input: Any, concurrency: int | None, middleware: Sequence[Middleware]
) -> RunState:
    refuse_inside_loop("workflow")
    return asyncio.run(run_to_end(workflow, input, concurrency, middleware))


def _prepare(
    workflow: Workflow,
    input: Any,
    concurrency: int | None,
    middleware: Sequence[Middleware],
    journal: list[Record] | None,
) -> LocalDriver:
    if concurrency is not None and (problem := count_problem("concurrency", concurrency)):
        raise InvalidInput(f"{problem}.")
    if middleware != () and (problem := middleware_problem(middleware)):
        raise InvalidInput(f"{problem}.")
    program = runnable(workflow)
    dispatcher = LocalDispatcher(concurrency, middleware)
    now = dispatcher.clock()
    driver = LocalDriver(program, Origin(new_id(now), now, checked_input(workflow, input)), dispatcher, journal)
    driver.facts.begin(now)
    return driver
