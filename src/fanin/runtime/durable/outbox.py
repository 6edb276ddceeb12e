"""From what a worker's runs have done to the writes, offers and messages of one batch."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Raw, msgpack

from fanin.core import records
from fanin.core.status import DONE, PENDING
from fanin.runtime.durable import mail
from fanin.runtime.durable.journal import encode_chunk
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.durable.parking import parking_of
from fanin.runtime.durable.starts import Start
from fanin.runtime.failures import storable
from fanin.runtime.origin import Origin, derived_id
from fanin.runtime.state import RunState
from fanin.runtime.view import View
from fanin.stores.batch import Batch, Entry, Leave, Message, NewRun, Offer, Write

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_MOST_OFFERS = 5000
_STEP_PRIORITIES = 2**20
_CHAINS = {
    "completed": ("on_success", "on_complete"),
    "failed": ("on_failure", "on_complete"),
    "cancelled": ("on_complete",),
}


class Outbox:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.runs: list[NewRun] = []
        self.writes: list[Write] = []
        self.messages: list[Message] = []
        self.withdrawn: list[str] = []
        self.settled: list[str] = []
        self.puts: list[Entry] = []
        self.ending: list[tuple[OwnedRun, RunState]] = []
        """Runs whose end is in the batch in flight."""

    def chunk_of(self, run: OwnedRun) -> bytes | None:
        if not (journal := run.facts.journal):
            return None
        chunk = encode_chunk(journal)
        journal.clear()
        run.position += 1
        run.size += len(chunk)
        return chunk

    def write(self, run: OwnedRun, batch: Batch, notice: Notice) -> None:
        machine = run.facts
        if run.to_offer:
            batch.offers += self._offers(run, batch.now)
        if run.may_have_deserted or (machine.outcome and machine.details):
            self._cancel_deserted_children(run, batch.now)
        leave = None
        if machine.outcome:
            if len(run.attempts) == run.stragglers and not run.leaving:
                leave = self._end(run, machine.outcome, batch.now, notice)
        elif not run.attempts and (leave := parking_of(run, batch.now)):
            self._worker.release(run)
            del machine.oracle  # With no cycle left, a parked run is freed without the garbage collector.
            self._worker.intake.expect(leave.wake_at)
            notice.work = True
        position, chunk = run.position, self.chunk_of(run)
        if chunk or leave or run.mail_unacknowledged:
            batch.writes.append(
                Write(run.origin.id, position, chunk, run.mail_seen if run.mail_unacknowledged else 0, leave)
            )
            run.mail_unacknowledged = False

    def empty_into(self, batch: Batch, notice: Notice) -> None:
        if self.writes:
            batch.writes += self.writes
            self.writes = []
            notice.work = True
        if self.runs:
            taken = {*(run.id for run in batch.creates), *(write.run for write in batch.writes)}
            batch.creates += {run.id: run for run in self.runs if run.id not in taken}.values()
            self.runs = []
            notice.work = True
        if self.messages or self.withdrawn or self.settled or batch.offers:
            batch.messages, batch.withdrawn, batch.settled = self.messages, self.withdrawn, self.settled
            self.messages, self.withdrawn, self.settled = [], [], []
            notice.work = True
        if self.puts:
            batch.puts, self.puts = self.puts, []
            notice.catalog = True

    def _offers(self, run: OwnedRun, now: float) -> Iterator[Offer]:
        facts, origin, places = run.facts, run.origin, run.program.places
        waiting = sorted(run.to_offer, key=lambda offer: places[facts.step_of(offer[0])])
        offers, run.to_offer = waiting[:_MOST_OFFERS], waiting[_MOST_OFFERS:]
        run.queued -= len(offers)
        if run.to_offer:
            run.proceed()
        for node, token in offers:
            if facts.status[node] == PENDING:
                queue = run.queue_of(node)
                # Only a run with no owner can be resumed or upgraded.
                since = run.position + 1 if facts.detail(node).history or facts.is_undo(node) else run.claimed_at
                ticket = msgpack.encode(mail.Ticket(token, node, run.position + 1, origin.created_at, since))
                run.tokens[token] = node
                facts.record(records.OFFER, node, now, (token, queue))
                priority = _offer_priority(origin.priority, run.binding(node).step.priority)
                yield Offer(token, origin.id, run.offer_lane(node), priority, ticket)

    def _cancel_deserted_children(self, run: OwnedRun, now: float) -> None:
        machine = run.facts
        run.may_have_deserted = False
        for node in [node for node in machine.awaiting if machine.status[node] >= DONE]:
            for child in list(machine.awaiting[node]):
                self.messages.append(mail.message(child, mail.Cancel()))
                machine.record(records.CHILD, node, now, (child, False))

    def _end(self, run: OwnedRun, outcome: str, now: float, notice: Notice) -> Leave:
        program = run.program
        run.leaving = True
        state = RunState(View(run.facts, program, run.origin), outcome, now)
        self.ending.append((run, state))
        notice.ended.append(run.origin.id)
        if program.plan.shape.chains and not run.facts.filtered:
            self.runs += self._chained(run, outcome, now)
        note = "" if run.facts.smooth else storable(state.reason or "", 300)
        return Leave(outcome, run.lane, program.fingerprint, None, now, note)

    def _chained(self, run: OwnedRun, outcome: str, now: float) -> Iterator[NewRun]:
        client, parent, chains = self._worker.client, run.origin, run.program.plan.shape.chains
        for name in (chains[option] for option in _CHAINS[outcome] if option in chains):
            payload = msgpack.encode({key: Raw(held) for key, held in run.held_payload().items()})
            origin = Origin(
                derived_id(name, "chain", parent.id, parent.created_at), now, payload, False, parent.priority
            )
            origin.root_id, origin.trace = parent.root_id or parent.id, client._trace_for(parent)
            chained = Start(client._catalog.known[name], origin).new_run()
            chained.after = parent.id
            yield chained


def _offer_priority(run: int, step: int) -> int:
    """Both in one number, which must survive as a double."""
    return run * 2 * _STEP_PRIORITIES + min(max(step, 1 - _STEP_PRIORITIES), _STEP_PRIORITIES - 1)
