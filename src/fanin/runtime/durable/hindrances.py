"""What keeps a stored run from moving that its journal cannot show."""

from dataclasses import replace
from typing import TYPE_CHECKING

from fanin.core.facts import Facts
from fanin.definition.names import listed
from fanin.runtime.clock import moment, moment_text
from fanin.runtime.durable import mail, steering
from fanin.runtime.durable.link import Link
from fanin.runtime.durable.peers import read_profile
from fanin.runtime.view import View
from fanin.runtime.waits import BEING_CANCELLED, Wait, WaitKind, run_wait
from fanin.stores.batch import NOW, RunRow, StoredRun
from fanin.stores.protocol import WorkerRow

if TYPE_CHECKING:
    from fanin.runtime.durable.client import Client


async def hindrance_of(client: Client, stored: StoredRun, view: View) -> Wait | None:
    row, link = stored.row, client._link
    if row.wake_at == NOW and row.note.startswith("no worker"):
        return Wait(WaitKind.HANDLER, row.note)
    if mail.Cancel() in steering.letters_in(stored):
        return BEING_CANCELLED
    if row.owner is not None:
        if await _has_stopped(client, row):
            return Wait(WaitKind.WORKER, "its worker has stopped, and none has taken over")
    elif row.wake_at and row.wake_at == view.origin.starts_at and row.wake_at > link.clock():
        return Wait(WaitKind.START, f"starts at {moment_text(row.wake_at)}", until=moment(row.wake_at))
    elif row.wake_at is not None and row.wake_at <= link.clock():
        if not await _queues_served(client, row.workflow):
            return _for_a_worker(f'"{row.workflow}"')
        if len(stored.chunks) == 1:
            return Wait(WaitKind.SLOT, "waiting for a worker to have room")
    return await _for_an_unserved_queue(client, row.workflow, view.facts)


async def _has_stopped(client: Client, row: RunRow) -> bool:
    """Whether the run's owner has."""
    if row.id in client._waiters.owned:
        return False
    return any(worker.id == row.owner and not is_alive(worker, client._link) for worker in await client._roster())


async def _for_an_unserved_queue(client: Client, workflow: str, facts: Facts) -> Wait | None:
    if facts.offers and (wait := run_wait(facts, {})) and wait.kind is WaitKind.QUEUE:
        wanted = {queue for _, queue in facts.offers.values()}
        if unserved := wanted - await _queues_served(client, workflow):
            return replace(_for_a_worker(f"the queue {listed(sorted(unserved))}"), step=wait.step)
    return None


async def _queues_served(client: Client, workflow: str) -> set[str]:
    alive = [read_profile(worker.info) for worker in await client._roster() if is_alive(worker, client._link)]
    return {queue for worker in alive if workflow in worker.workflows for queue in worker.queues}


def _for_a_worker(served: str) -> Wait:
    return Wait(WaitKind.WORKER, f"waiting for a worker: none is running that serves {served}")


def is_alive(worker: WorkerRow, link: Link) -> bool:
    return not worker.gone and (link.private or worker.silent_for < read_profile(worker.info).lease)
