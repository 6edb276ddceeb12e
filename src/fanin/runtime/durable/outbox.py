"""From what a worker's runs have done to the writes, offers and messages of one batch."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Raw, msgpack

from fanin.core import records
from fanin.core.status import DONE, PENDING
from fanin.runtime.durable import mail
from fanin.runtime.durable.journal import encode_chunk
from fanin.runtime.durable.lanes import SideLane, offer_lane, run_lane
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.durable.starts import Start
from fanin.runtime.execution.gates import describe_limit
from fanin.runtime.failures import storable
from fanin.runtime.origin import Origin, derived_id, new_id
from fanin.runtime.state import RunState
from fanin.runtime.view import View
from fanin.stores.batch import NOW, RUNNING, Batch, Entry, Leave, Message, NewRun, Offer, Write

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

PARK_AFTER = 2.0
"""A run with nothing to do for longer than this leaves its worker's memory."""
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
        if run.may_have_deserted:
            self._cancel_deserted_children(run, batch.now)
        leave = None
        if machine.outcome:
            if len(run.attempts) == run.stragglers and not run.leaving:
                leave = self._end(run, machine.outcome, batch.now, notice)
        elif not run.attempts and (leave := self._rest(run, batch.now)):
            self._worker.release(run)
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
        nodes, run.to_offer = run.to_offer, ()
        run.queued -= len(nodes)
        origin = run.origin
        for node in nodes:
            if run.facts.status[node] == PENDING:
                token, queue = new_id(now), run.queue_of(node)
                run.tokens[token] = node
                run.facts.record(records.OFFER, node, now, (token, queue))
                ticket = msgpack.encode(mail.Ticket(token, run.position + 1, origin.created_at))
                lane = offer_lane(queue, run.program.name)
                self._worker.spreading.offered(token, lane)
                yield Offer(token, origin.id, lane, origin.priority, ticket)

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
        return Leave(outcome, run_lane(program.name), program.fingerprint, None, now, note)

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

    def _rest(self, run: OwnedRun, now: float) -> Leave | None:
        """How a run with no attempt here leaves the worker, if it should."""
        worker, program = self._worker, run.program
        lane = run_lane(program.name)
        if run.queued:
            if worker.draining:
                return Leave(RUNNING, lane, program.fingerprint, NOW)
            gate = run.last_gate
            if gate and gate.runs[run] == run.queued and worker.intake.overflows(gate) and self._only_gated(run):
                lane = worker.intake.side_lane(SideLane(program.name, needs=gate.needs))
                note = f"waiting for {' and '.join(describe_limit(need.key) for need in gate.needs)}"
                return Leave(RUNNING, lane, program.fingerprint, NOW, note=note)
            return None
        wake_at = run.next_wake()
        soon = run.facts.offers or (wake_at is not None and wake_at - now <= PARK_AFTER)
        if not worker.draining and (worker.own_only or (soon and len(worker.runs) <= worker.most_runs)):
            return None
        note = RunState(View(run.facts, program, run.origin), RUNNING, None).reason or ""
        return Leave(RUNNING, lane, program.fingerprint, wake_at, note=storable(note, 300))

    def _only_gated(self, run: OwnedRun) -> bool:
        """A run in a side lane is not woken by a timer or by mail."""
        return run.next_wake() is None and not run.facts.offers and not run.facts.plan.shape.signals
