"""Cancelling, resuming and signalling a run, from any process."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from math import inf
from typing import TYPE_CHECKING, Any

from msgspec import DecodeError
from msgspec.structs import replace

from fanin.core.facts import Facts
from fanin.core.machine import Machine
from fanin.core.records import SIGNAL, Record
from fanin.core.resuming import carried_over, cleanup_that_ran, resumption
from fanin.core.status import DONE, NAMES, WAITING
from fanin.definition.names import listed, name_of, nearest
from fanin.definition.step import StepRef, WaitStep
from fanin.errors import InvalidInput, RunConflict
from fanin.runtime.durable import mail
from fanin.runtime.durable.journal import UnreadableRun, encode_chunk, origin_record, records_in, restore
from fanin.runtime.durable.lanes import run_lane, through_lane
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.orders import Order
from fanin.runtime.durable.starts import held_as, held_by_schema
from fanin.runtime.origin import new_id
from fanin.runtime.program import Program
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
    link, stored = client._link, await _read_freed(client, run)
    row = stored.row
    if row.status != RUNNING:
        return False
    now, journal, state = link.clock(), list[Record](), None
    try:
        program = await client._catalog.program(row)
        machine = Machine(program.plan, journal)
        origin = restore(run, machine, records_in(run, stored.chunks))
    except UnreadableRun:
        untidy = False
    else:
        if machine.cancelled or mail.Cancel() in letters_in(stored):
            return False
        plan = program.plan
        untidy = bool(plan.cleanup or plan.undoable or plan.shape.chains or machine.offers or machine.awaiting)
        if not untidy and row.owner is None:
            machine.recount()
            machine.cancel(now)
            state = RunState(View(machine, program, origin), "cancelled", now)
    order = Order([mail.message(run, mail.Cancel())])
    if row.owner is None and not untidy:
        # The message is kept only if the write is refused.
        leave = Leave("cancelled", run_lane(row.workflow), row.fingerprint, None, now)
        order.write = _foreign_write(stored, journal, leave)
    elif row.owner is None:
        # It may be in a lane that no worker asks for.
        order.write = _foreign_write(stored, [], Leave(RUNNING, through_lane(row.workflow), row.fingerprint, NOW))
        order.messages[:0] = _unread(stored)
    written, delivered = await client._orders(order)
    if delivered:
        return True
    if not written:
        # It has ended, perhaps by an earlier try of this very call whose reply was lost.
        ended = (await client._read(run, len(stored.chunks))).row
        if ended.ended_at != now:
            return ended.status == "cancelled" and state is None
    if state:
        client._observe_end(state)
    return True


async def signal(client: Client, run: str, step: StepRef, value: Any) -> None:
    link, name, stored = client._link, name_of(step), await client._read(run)
    view = await client._view(stored)
    facts = view.facts
    signals = {facts.plan.names[number]: number for number in facts.plan.shape.signals}
    if not isinstance(name, str) or name not in signals:
        hint = nearest(name, signals) or (f" It takes {listed(signals)}." if signals else " It takes none.")
        raise InvalidInput(f'Run "{run}" of "{view.program.name}" takes no signal "{name}".{hint}')
    number = signals[name]
    letter = mail.Signal(name, await _held_signal(client, view.program, number, value), link.clock())
    second = RunConflict(f'Run "{run}" already has the signal "{name}", and only the first counts.')
    if stored.row.status != RUNNING:
        raise RunConflict(f'Run "{run}" has ended, so it takes no signal. If it failed, resume it first.')
    if number in facts.signals or _first_signal(replace(stored, chunks=[]), name, number):
        raise second
    late = facts.status[number] == WAITING and letter.sent_at > (facts.detail(number).wake_at or inf)
    if late or facts.status[number] >= DONE:
        status = "has timed out" if late else f"is {NAMES[facts.status[number]]}"
        raise RunConflict(f'Run "{run}" no longer waits for "{name}": that step {status}.')
    await client._orders(Order([mail.message(run, letter)]))
    # Of two signals that race, such as an approval and a refusal, only the one that counts may be acknowledged.
    first = _first_signal(await client._read(run, len(stored.chunks)), name, number)
    if first != letter.value:
        raise second if first else RunConflict(f'Run "{run}" stopped waiting for "{name}" just before it came.')


async def _held_signal(client: Client, program: Program, number: int, value: Any) -> bytes:
    codec, name = client._catalog.codec, program.plan.names[number]
    what = f'The signal "{name}"'
    if (binding := program.bindings[number]) and isinstance(binding.step, WaitStep):
        return held_as(codec, value, binding.step.value_type, what)
    schema = (await client._catalog.look_up(program.name)).signals.get(name)
    return held_by_schema(codec, value, schema, what) if schema else codec.encode(value, Any, what)


def _first_signal(stored: StoredRun, name: str, number: int) -> Any:
    """Its value, if it is in these chunks or in the mail."""
    journal = records_in(stored.row.id, stored.chunks)
    taken = (data for kind, node, _, data in journal if kind == SIGNAL and node == number)
    unread = (letter.value for letter in letters_in(stored) if isinstance(letter, mail.Signal) and letter.name == name)
    return next(chain(taken, unread), None)


def from_steps(run: str, steps: Sequence[StepRef]) -> Callable[[View], Iterable[int]]:
    def choose(view: View) -> Iterable[int]:
        facts = view.facts
        if steps:
            return [view.program.number(step) for step in steps]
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
        stored = await _read_freed(client, run)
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
        latest = (await catalog.look_up(row.workflow)).fingerprint if upgrade else row.fingerprint
        if row.owner is not None:
            if running and latest == row.fingerprint:
                return  # It is moving, and on today's graph, which is all that was asked.
            await asyncio.sleep(0.05)
            continue
        journal: list[Record] = []
        if upgrade:
            program = await catalog.program_of(latest, run)
            carried = carried_over(records_in(run, stored.chunks), view.facts.plan, program.plan, running=running)
            journal = [origin_record(view.origin), *carried]
            view = View(Facts(program.plan), program, view.origin)
            view.facts.replay(journal)
        if not running:
            journal.append(resumption(view.facts, choose(view), token, link.clock()))
        wake_at = view.origin.starts_at if running and view.origin.starts_at else NOW
        leave = Leave(RUNNING, run_lane(row.workflow, row.family), view.program.fingerprint, wake_at)
        client._waiters.forget(run)
        if (await client._orders(Order(_unread(stored), _foreign_write(stored, journal, leave)))).written:
            return
    raise RunConflict(
        f'A worker is busy with run "{run}", and a graph cannot change under running steps. Left alone, it finishes '
        "on its own graph. To move it, try again when it waits, or cancel it and then resume it with the upgrade."
    )


def _foreign_write(stored: StoredRun, journal: list[Record], leave: Leave) -> Write:
    chunk = encode_chunk(journal) if journal else None
    return Write(
        stored.row.id, len(stored.chunks), chunk, stored.mail[-1].id if stored.mail else 0, leave, foreign=True
    )


def _unread(stored: StoredRun) -> list[Message]:
    """A foreign write clears the run's mail, so this goes with it."""
    return [Message(stored.row.id, item.data) for item in stored.mail]


async def _read_freed(client: Client, run: str) -> StoredRun:
    """The run, with no owner if the store knows that its owner's process has ended."""
    link, stored = client._link, await client._read(run)
    if stored.row.owner is None or run in client._waiters.owned:
        return stored
    if not any(row.gone and row.id == stored.row.owner for row in await client._roster()):
        return stored
    await link.call(link.store.evict, stored.row.owner)
    await link.send(Batch(link.clock()), Notice(work=True, peers=True))
    return await client._read(run)
