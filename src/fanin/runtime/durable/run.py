"""A handle on one stored run."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fanin.core.facts import Facts
from fanin.core.status import DONE
from fanin.definition.durations import Duration, seconds
from fanin.definition.step import StepRef
from fanin.runtime.clock import moment_text
from fanin.runtime.durable import mail, steering
from fanin.runtime.durable.journal import records_in, restore, starts_afresh
from fanin.runtime.durable.peers import read_profile
from fanin.runtime.durable.waiters import Ending
from fanin.runtime.state import RunState
from fanin.runtime.transitions import Transition, final_transition, transitions
from fanin.runtime.view import View
from fanin.stores.batch import NOW, RUNNING, StoredRun

if TYPE_CHECKING:
    from fanin.runtime.durable.client import Client

_MOST_LIMITS_SHOWN = 200


class Run:
    __slots__ = ("_client", "_just_started", "id")

    def __init__(self, client: Client, id: str, *, just_started: bool = False) -> None:
        self._client = client
        self._just_started = just_started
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
            state._hindrance = await self._hindrance(stored, state._view)
            keys = {key for node, detail in facts.details.items() if facts.status[node] < DONE for key in detail.gates}
            if keys:
                state._holders = await link.call(link.store.holders, sorted(keys)[:_MOST_LIMITS_SHOWN])
        return state

    async def wait(self, timeout: Duration | None = None) -> RunState:
        """The final state, whatever it is. A `TimeoutError` leaves the run alone."""
        if timeout is None:
            return (await self._ending())[0]
        try:
            async with asyncio.timeout(seconds(timeout)):
                return (await self._ending())[0]
        except TimeoutError:
            # A timeout shorter than a trip to the store must still find a run that has ended.
            if seconds(timeout) < 0.1 and (stored := await self._client._read(self.id)).row.status != RUNNING:
                return await self._client._state_of(stored)
            raise TimeoutError(
                f'Run "{self.id}" did not end within {seconds(timeout):g} s, and is left alone.'
            ) from None

    async def cancel(self) -> bool:
        """True if this call cancelled the run, which is then sure to end as cancelled."""
        return await steering.cancel(self._client, self.id)

    async def resume(self, *, from_step: StepRef | None = None, upgrade: bool = False) -> None:
        """Rerun what failed, was cancelled or was undone, and `from_step`, with all that is downstream.

        With `upgrade`, the run first moves to today's graph, and keeps the results of steps that are still there.
        """
        self._just_started = False
        choose = steering.from_step(self.id, from_step)
        await steering.resume(self._client, self.id, choose, upgrade=upgrade, completed=from_step is not None)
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
                news = records_in(self.id, stored.chunks)
                position += len(stored.chunks)
                if view is None or starts_afresh(news):
                    program = await client._catalog.program(stored.row)
                    view = View(Facts(program.plan), program, restore(self.id, Facts(program.plan), news[:1]))
                for transition in transitions(self.id, view.facts, news):
                    yield transition
                if stored.row.status != RUNNING:
                    yield final_transition(RunState(view, stored.row.status, stored.row.ended_at))
                    return
                # Workers announce only the end of a run, since a notice for every step would slow them all.
                pause = 0.02 if news else min(pause * 1.5, 0.25)
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), None if client._link.private else pause)

    def _ending(self) -> Awaitable[Ending]:
        just_started, self._just_started = self._just_started, False
        return self._client._waiters.wait(self.id, just_started=just_started)

    def _adopt(self) -> None:
        if (worker := self._client._worker) and worker.own_only:
            worker.intake.wanted.add(self.id)
            worker.look()

    async def _hindrance(self, stored: StoredRun, view: View) -> str | None:
        row, link = stored.row, self._client._link
        if row.wake_at == NOW and row.note.startswith("no worker"):
            return row.note
        if mail.Cancel() in steering.letters_in(stored):
            return "being cancelled"
        if row.owner is not None:
            return None
        if row.wake_at and row.wake_at == view.origin.starts_at and row.wake_at > link.clock():
            return f"starts at {moment_text(row.wake_at)}"
        if row.wake_at is None or row.wake_at > link.clock():
            return None
        workers = [read_profile(worker.info) for worker in await link.call(link.store.workers) if not worker.gone]
        if any(row.workflow in worker.workflows for worker in workers):
            return "waiting for a worker to have room" if len(stored.chunks) == 1 else None
        return f'waiting for a worker: none is running that serves "{row.workflow}"'
