"""How a claimed run comes to life on its new owner, or is set aside if it cannot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fanin.core.machine import Machine
from fanin.definition.names import listed
from fanin.errors import StoreError
from fanin.runtime.durable.journal import UnreadableRun, records_in, restore
from fanin.runtime.durable.lanes import UNREADABLE, run_lane
from fanin.runtime.durable.link import log
from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.failures import storable
from fanin.runtime.program import Program
from fanin.stores.batch import NOW, RUNNING, Leave, Mail, Reply, StoredRun, Write

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker


async def revive_claimed(worker: Worker, reply: Reply) -> None:
    inboxes: dict[str, list[Mail]] = {}
    for item in reply.mail:
        inboxes.setdefault(item.run, []).append(item)
    catalog = worker.client._catalog
    for stored in reply.claimed:
        row = stored.row
        try:
            program = catalog.loaded(row.fingerprint) or await catalog.program(row)
            _revive(worker, stored, program, inboxes.get(row.id, ()))
        except Exception as error:
            if isinstance(error, StoreError) and not isinstance(error, UnreadableRun):
                # The store refused to show the run's graph, which is no fault of the run.
                _set_aside(worker, stored, run_lane(row.workflow, row.family), str(error), worker.link.clock() + 1)
            else:
                problem = error if isinstance(error, UnreadableRun) else UnreadableRun(row.id, error)
                log.error("%s", problem, extra={"run_id": row.id})
                _set_aside(worker, stored, UNREADABLE, str(problem))


def _revive(worker: Worker, stored: StoredRun, program: Program, inbox: Sequence[Mail]) -> None:
    id, now = stored.row.id, worker.link.clock()
    journal = records_in(id, stored.chunks)
    machine = Machine(program.plan, [])
    run = OwnedRun(worker, machine, program, restore(id, machine, journal))
    run.position = run.claimed_at = len(stored.chunks)
    run.size = sum(map(len, stored.chunks))
    started_runs = len(worker.outbox.runs)
    try:
        if len(journal) == 1:
            run.begin(now)
        else:
            run.recover(now)
        for item in inbox:
            run.deliver(item)
        if program.complete or not (missing := tuple(program.missing(machine))):
            worker.runs[id] = run
            _set_going(run, now)
            return
    except Exception:
        worker.release(run)
        raise
    worker.release(run)
    del worker.outbox.runs[started_runs:]
    note = f"no worker has a handler for {listed(missing)}. Deploy it again, or resume the run with upgrade"
    _set_aside(worker, stored, worker.intake.lanes.for_lack_of(missing, program), note)


def _set_going(run: OwnedRun, now: float) -> None:
    run.proceed()
    if run.has_timers:
        for at, node in sorted((at, node) for node, (at, _) in run.timers.items()):
            if at <= now:
                run.wake(node)


def _set_aside(worker: Worker, stored: StoredRun, lane: str, note: str, wake_at: float = NOW) -> None:
    if wake_at == NOW:
        worker.intake.wanted.discard(stored.row.id)
    leave = Leave(RUNNING, lane, stored.row.fingerprint, wake_at, note=storable(note, 600))
    worker.outbox.writes.append(Write(stored.row.id, len(stored.chunks), None, leave=leave))
    worker.wake()
