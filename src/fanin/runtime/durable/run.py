"""A handle on one stored run."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

from fanin.core.facts import Facts
from fanin.core.records import RESUME
from fanin.core.status import DONE
from fanin.definition.durations import Duration, seconds
from fanin.definition.step import StepRef
from fanin.runtime.durable import steering
from fanin.runtime.durable.hindrances import hindrance_of
from fanin.runtime.durable.journal import UnreadableRun, records_in, restore, starts_afresh
from fanin.runtime.execution.children import Ending
from fanin.runtime.state import RunState
from fanin.runtime.transitions import Transition, final_transition, transitions
from fanin.runtime.view import View
from fanin.stores.batch import RUNNING

if TYPE_CHECKING:
    from fanin.runtime.durable.client import Client

_MOST_LIMITS_SHOWN = 200


class Run:
    __slots__ = ("_client", "_created_at", "_next", "id")

    def __init__(self, client: Client, id: str, created_at: float | None = None) -> None:
        self._client = client
        self._created_at = created_at
        """Set while this is the handle that started the run, and it has not yet waited."""
        self._next: Run | None = None
        """The run that was started after it in the same call."""
        self.id = id

    def __repr__(self) -> str:
        return f"<run {self.id!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    async def state(self) -> RunState:
        """The run as the store has it now."""
        client = self._client
        stored = await client._read(self.id)
        state = await client._state_of(stored)
        if stored.row.status == RUNNING:
            facts, link = state._view.facts, client._link
            state.worker = stored.row.owner
            state._hindrance = await hindrance_of(client, stored, state._view)
            keys = {key for node, detail in facts.details.items() if facts.status[node] < DONE for key in detail.gates}
            if keys:
                state._holders = await link.call(link.store.holders, sorted(keys)[:_MOST_LIMITS_SHOWN])
        return state

    async def wait(self, timeout: Duration | None = None) -> RunState:
        """The final state, whatever it is. A `TimeoutError` leaves the run alone."""
        if timeout is None:
            return (await self._ending())[0]
        limit = seconds(timeout)
        with suppress(TimeoutError):
            async with asyncio.timeout(limit):
                return (await self._ending())[0]
        if limit < 0.1:  # A timeout shorter than a trip to the store must still find a run that has ended.
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    if (stored := await self._client._read(self.id)).row.status != RUNNING:
                        return await self._client._state_of(stored)
        raise TimeoutError(f'Run "{self.id}" did not end within {limit:g} s, and is left alone.')

    async def cancel(self) -> bool:
        """True if this call cancelled the run, which is then sure to end as cancelled."""
        return await steering.cancel(self._client, self.id)

    async def resume(self, *, from_step: StepRef | Sequence[StepRef] | None = None, upgrade: bool = False) -> None:
        """Rerun what failed, was cancelled or was undone, and `from_step` (one or a list), with all that is downstream.

        With `upgrade`, the run first moves to today's graph, and keeps the results of steps that are still there.
        """
        self._created_at = None
        steps: Any = from_step if isinstance(from_step, list | tuple) else [] if from_step is None else [from_step]
        choose = steering.from_steps(self.id, steps)
        await steering.resume(self._client, self.id, choose, upgrade=upgrade, completed=bool(steps))
        self._adopt()

    async def signal(self, name: StepRef, value: Any = None) -> None:
        """Give a `wait_for` step its result. It is kept if the step is not waiting yet."""
        await steering.signal(self._client, self.id, name, value)

    async def events(self) -> AsyncIterator[Transition]:
        """Every transition from the run's start, and then each as it is stored, up to the run's end."""
        client, position, pause = self._client, 0, 0.02
        view: View | None = None
        with client._waiters.watch(self.id) as changed:
            await client._link.listen()
            while True:
                changed.clear()
                stored = await client._read(self.id, position)
                position += len(stored.chunks)
                chunks = [records_in(self.id, [chunk]) for chunk in stored.chunks]
                origins = [index for index, chunk in enumerate(chunks) if starts_afresh(chunk)]
                if view:
                    for transition in transitions(self.id, view.facts, chain(*chunks[: min(origins, default=None)])):
                        yield transition
                if origins:
                    # An upgrade writes the past anew, which a watcher has been told, and may end with a resume.
                    first, *rest = chunks[origins[-1] :]
                    told = len(first) - (first[-1][0] == RESUME) if view else 1
                    program = await client._catalog.program(stored.row)
                    facts = Facts(program.plan)
                    view = View(facts, program, restore(self.id, facts, first[:told]))
                    for transition in transitions(self.id, facts, chain(first[told:], *rest)):
                        yield transition
                if view is None:
                    raise UnreadableRun(self.id, "it has no beginning")
                if stored.row.status != RUNNING:
                    yield final_transition(RunState(view, stored.row.status, stored.row.ended_at))
                    return
                # Workers announce only the end of a run, since a notice for every step would slow them all.
                pause = 0.02 if chunks else min(pause * 1.5, 0.25)
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), None if client._link.private else pause)

    def _ending(self) -> Awaitable[Ending]:
        created_at, self._created_at = self._created_at, None
        return self._client._waiters.wait(self.id, created_at=created_at, following=self._following())

    def _following(self) -> Iterator[str]:
        run = self._next
        while run and run._created_at:
            yield run.id
            run = run._next

    def _adopt(self) -> None:
        if (worker := self._client._worker) and worker.own_only:
            worker.intake.wanted.add(self.id)
            worker.look()
