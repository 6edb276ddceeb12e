"""Cancelling, resuming and signalling a run, from any process."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import DecodeError

from fanin.core.facts import Facts
from fanin.core.machine import Machine
from fanin.core.records import Record
from fanin.core.resuming import carried_over, cleanup_that_ran, resumption
from fanin.core.status import DONE, NAMES
from fanin.definition.names import listed, nearest
from fanin.definition.step import Step, StepRef, WaitStep
from fanin.errors import InvalidInput, RunConflict, UnknownWorkflow
from fanin.runtime.durable import mail
from fanin.runtime.durable.journal import UnreadableRun, encode_chunk, origin_record, records_in, restore
from fanin.runtime.durable.lanes import run_lane
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.starts import held_as, held_by_schema
from fanin.runtime.origin import new_id
from fanin.runtime.state import RunState
from fanin.runtime.view import View
from fanin.stores.batch import NOW, RUNNING, Batch, Leave, Message, StoredRun, Write

if TYPE_CHECKING:
    from fanin.runtime.durable.client import Client

_OWNER_PATIENCE = 20


def letters_in(stored: StoredRun) -> list[mail.Letter]:
    letters = []
    for item in stored.mail:
        with suppress(DecodeError):
            letters.append(mail.read_letter(item.data))
    return letters


async def cancel(client: Client, run: str) -> bool:
    """A run that no worker owns, and that has nothing to tidy up, ends here and now. Any other gets a message."""
    link, stored = client._link, await client._read(run)
    if stored.row.status != RUNNING:
        return False
    now, journal, state = link.clock(), list[Record](), None
    try:
        program = await client._catalog.program(stored.row)
        machine = Machine(program.plan, journal)
        origin = restore(run, machine, records_in(run, stored.chunks))
    except UnreadableRun:
        untidy = False
    else:
        if machine.cancelled or mail.Cancel() in letters_in(stored):
            return False
        plan = program.plan
        untidy = bool(plan.cleanup or plan.undoable or plan.shape.chains or machine.offers or machine.awaiting)
        if not untidy:
            machine.recount()
            machine.cancel(now)
            state = RunState(View(machine, program, origin), "cancelled", now)
    if not untidy and stored.row.owner is None:
        leave = Leave("cancelled", run_lane(stored.row.workflow), stored.row.fingerprint, None, now)
        batch = Batch(now, writes=[_foreign_write(stored, journal, leave)])
        if not (await link.send(batch, Notice(ended=[run]))).refused:
            if state:
                client._observe_end(state)
            return True
    return await _post(client, run, mail.Cancel())


async def signal(client: Client, run: str, step: StepRef, value: Any) -> None:
    name = step.name if isinstance(step, Step) else step
    stored = await client._read(run)
    view = await client._view(stored)
    facts, program, codec = view.facts, view.program, client._catalog.codec
    signals = {facts.plan.names[number]: number for number in facts.plan.shape.signals}
    if not isinstance(name, str) or name not in signals:
        hint = nearest(name, signals) or (f" It takes {listed(signals)}." if signals else " It takes none.")
        raise InvalidInput(f'Run "{run}" of "{program.name}" takes no signal "{name}".{hint}')
    number, what = signals[name], f'The signal "{name}"'
    if (binding := program.bindings[number]) and isinstance(binding.step, WaitStep):
        held = held_as(codec, value, binding.step.value_type, what)
    else:
        schema = None
        with suppress(UnknownWorkflow):
            schema = (await client._catalog.look_up(program.name)).signals.get(name)
        held = held_by_schema(codec, value, schema, what) if schema else codec.encode(value, Any, what)
    if stored.row.status == RUNNING:
        if number in facts.signals or any(isinstance(m, mail.Signal) and m.name == name for m in letters_in(stored)):
            raise RunConflict(f'Run "{run}" already has the signal "{name}", and only the first counts.')
        if facts.status[number] >= DONE:
            raise RunConflict(f'Run "{run}" no longer waits for "{name}": that step is {NAMES[facts.status[number]]}.')
        if await _post(client, run, mail.Signal(name, held, client._link.clock())):
            return
    raise RunConflict(f'Run "{run}" has ended, so it takes no signal. If it failed, resume it first.')


def from_step(run: str, step: StepRef | None) -> Callable[[View], Iterable[int]]:
    def choose(view: View) -> Iterable[int]:
        facts = view.facts
        if step is not None:
            return [view.program.number(step)]
        if ran := cleanup_that_ran(facts):
            raise RunConflict(
                f'The clean-up step {listed(facts.plan.names[number] for number in ran)} of run "{run}" has run, so '
                "what earlier steps set up may be gone. Say where to start again with from_step."
            )
        return ()

    return choose


async def resume(
    client: Client,
    run: str,
    choose: Callable[[View], Iterable[int]],
    *,
    token: str | None = None,
    upgrade: bool = False,
    completed: bool = False,
) -> None:
    """`choose` gives the steps to run again besides the failed ones. Only with `completed` may the run have none."""
    link, catalog = client._link, client._catalog
    token = token or new_id(link.clock())
    for _ in range(_OWNER_PATIENCE):
        stored = await client._read(run)
        view, row = await client._view(stored), stored.row
        running = row.status == RUNNING
        if view.facts.resume_token == token:
            return  # The reply to the last try was lost.
        if running and (not upgrade or completed):
            raise RunConflict(
                f'Run "{run}" is still running. Only a run that has ended can be resumed: cancel it first.'
            )
        if row.status == "completed" and not completed:
            raise RunConflict(f'Run "{run}" has completed. To run part of it again, say where with from_step.')
        if row.owner is not None:
            await asyncio.sleep(0.05)
            continue
        journal: list[Record] = []
        if upgrade:
            program = await catalog.program_of((await catalog.look_up(row.workflow)).fingerprint, run)
            carried = carried_over(records_in(run, stored.chunks), view.facts.plan, program.plan, running=running)
            journal = [origin_record(view.origin), *carried]
            view = View(Facts(program.plan), program, view.origin)
            view.facts.replay(journal)
        if not running:
            journal.append(resumption(view.facts, choose(view), token, link.clock()))
        wake_at = view.origin.starts_at if running and view.origin.starts_at else NOW
        leave = Leave(RUNNING, run_lane(row.workflow), view.program.fingerprint, wake_at)
        unread = [Message(run, item.data) for item in stored.mail]
        client._waiters.forget(run)
        batch = Batch(link.clock(), writes=[_foreign_write(stored, journal, leave)], messages=unread)
        if not (await link.send(batch, Notice(work=True))).refused:
            return
    raise RunConflict(f'A worker is busy with run "{run}". Upgrade it when it waits or has ended, or cancel it first.')


def _foreign_write(stored: StoredRun, journal: list[Record], leave: Leave) -> Write:
    chunk = encode_chunk(journal) if journal else None
    return Write(
        stored.row.id, len(stored.chunks), chunk, stored.mail[-1].id if stored.mail else 0, leave, foreign=True
    )


async def _post(client: Client, run: str, letter: mail.Letter) -> bool:
    link = client._link
    return not (
        await link.send(Batch(link.clock(), messages=[mail.message(run, letter)]), Notice(work=True))
    ).undelivered
