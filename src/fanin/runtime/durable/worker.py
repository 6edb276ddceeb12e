"""A worker's side of each commit: what goes into the batch, and what follows from the reply."""

from collections.abc import Sequence
from time import monotonic
from typing import TYPE_CHECKING

from fanin.core.machine import Machine
from fanin.runtime.context import Middleware
from fanin.runtime.durable.durations import Durations
from fanin.runtime.durable.guests import Guests
from fanin.runtime.durable.intake import Intake
from fanin.runtime.durable.journal import UnreadableRun, origin_record
from fanin.runtime.durable.lanes import UNREADABLE
from fanin.runtime.durable.link import log
from fanin.runtime.durable.membership import Membership
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.outbox import Outbox
from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.durable.parents import Parents
from fanin.runtime.durable.permits import SharedGates
from fanin.runtime.durable.resident import Resident
from fanin.runtime.durable.spreading import Spreading
from fanin.runtime.durable.starts import Start
from fanin.runtime.execution.attempt import Attempt
from fanin.runtime.execution.dispatcher import Dispatcher
from fanin.runtime.failures import storable
from fanin.runtime.program import Program
from fanin.stores.batch import NOW, RUNNING, Batch, Leave, Reply, Write

if TYPE_CHECKING:
    from fanin.runtime.durable.client import Client


class Worker:
    """Steps get their slots only as a batch forms, since none may be launched before its start is stored."""

    membership: Membership

    def __init__(
        self, client: Client, slots: int, queues: Sequence[str], middleware: Sequence[Middleware], *, own_only: bool
    ) -> None:
        self.client = client
        self.link = client._link
        self.queues = tuple(sorted(set(queues)))
        self.own_only = own_only
        self.most_runs = max(10 * slots, 1000)
        self.wake = client._writer.wake
        self.dispatcher = Dispatcher(slots, middleware)
        self.gates = SharedGates(self)
        self.runs: dict[str, OwnedRun] = {}
        self.dirty: dict[OwnedRun, None] = {}
        self.starting: list[Attempt] = []
        self.parents = Parents(slots, self.look)
        self.outbox = Outbox(self)
        self.intake = Intake(self)
        self.spreading = Spreading(self)
        self.guests = Guests(self)
        self.durations = Durations(client._catalog)
        self.draining = False
        self._announcement: Notice | None = None
        self._new: dict[OwnedRun, Start] = {}
        self._stored_starts: list[Attempt] = []
        self._polling = True
        self._idle = -1

    def serves(self, queue: str) -> bool:
        return self.own_only or queue in self.queues

    def serves_all(self, program: Program) -> bool:
        return self.own_only or program.queues.issubset(self.queues)

    @property
    def has_surplus(self) -> bool:
        """Whether steps that are ready wait for a slot."""
        return bool(self.dispatcher.queue)

    @property
    def load(self) -> int:
        """The runs that count against `most_runs`. Waiting parents cannot be parked, and have a bound of their own."""
        return len(self.runs) - len(self.parents.runs)

    def hosts(self) -> list[Resident]:
        return [*self.runs.values(), *self.guests.hosts()]

    def poll(self) -> None:
        """Commit even with nothing to store, to hear of mail and withdrawals."""
        self._polling = True
        self.wake()

    def look(self) -> None:
        self.intake.look()
        self.poll()

    def announce(self, *, work: bool = False) -> None:
        """Tell the others that the list of workers has changed."""
        self._announcement = Notice(work=work or bool(self._announcement and self._announcement.work))
        self.poll()

    def expects_more(self) -> bool:
        return self.dispatcher.free < self.dispatcher.slots or bool(self.outbox.ending)

    def release(self, run: OwnedRun) -> None:
        if self.runs.get(run.origin.id) is run:
            del self.runs[run.origin.id]
        run.let_go()

    def fill(self, batch: Batch, starts: list[Start], notice: Notice) -> bool:
        """Returns whether the batch is worth committing."""
        dispatcher, outbox = self.dispatcher, self.outbox
        outbox.ending = []
        for start in starts:
            self._create(start, batch, notice)
        if self.gates.gates:
            self.gates.let_through()
        dispatcher.pump()
        if dispatcher.alone:
            dispatcher.pump()  # A step that has just got its permit may only now be known to need the whole worker.
        if self.spreading.peers and self.spreading.slow and self.has_surplus and not (self.draining or self.own_only):
            self.spreading.offer_surplus()
        dirty, self.dirty = self.dirty, {}
        for run in dirty:
            if run.position and not run.gone:
                try:
                    outbox.write(run, batch, notice)
                except Exception as error:
                    self._quarantine(run, error)
        for run, start in self._new.items():
            batch.creates.append(start.new_run(outbox.chunk_of(run)))
        outbox.empty_into(batch, notice)
        self.gates.fill(batch, notice)
        if self._announcement:
            notice.work |= self._announcement.work
            notice.peers, self._announcement = True, None
        if notice.work:
            self.intake.look()
        if not self.draining:
            self.intake.ask(batch)
        batch.idle = 0 if self.draining or self.own_only else max(dispatcher.free - len(dispatcher.queue), 0)
        wanted = batch.writes or batch.creates or notice.work or batch.claim or batch.take or self._polling
        if not (wanted or self.starting or batch.freed or batch.asks or batch.puts or batch.idle != self._idle):
            return False
        self._polling, self._idle = False, batch.idle
        self.membership.stamp(batch)
        return True

    async def receive(self, batch: Batch, reply: Reply) -> None:
        if not reply.applied:
            if self.client._writer.worker is not self:
                return  # It left while this batch was on its way.
            log.warning("This worker has lost its lease, so it cancels its steps and joins again as a new one.")
            puts = batch.puts + self.outbox.puts  # These belong to no run, and would not be made again.
            self._lose_everything()
            self.outbox.puts = puts
            await self.membership.rejoin()
            return
        if self._new:
            self.discard_new(set(reply.existing))
            for run in self._new:
                if run.to_offer or not run.attempts:
                    run.proceed()
            self._new = {}
        if self.outbox.ending:
            self._finish(reply.refused)
        if batch.asks:
            self.gates.receive(reply)
        if batch.claim or batch.take:
            await self.intake.receive(batch, reply)
            if reply.taken:
                self.guests.admit(reply.taken)
                if self.draining:
                    self.guests.return_unstarted()
        if reply.mail:
            self._deliver(reply)
        if reply.revoked:
            self.guests.revoke(reply.revoked)
        if self.client._waiters.watching:
            for write in batch.writes:
                self.client._waiters.changed(write.run)
        if self.starting:
            self._stored_starts += self.starting
            self.starting = []
            self.launch()

    def launch(self) -> None:
        """Call the handlers whose starts are stored, for as long as the lease is sure to hold."""
        attempts, self._stored_starts = self._stored_starts, []
        if not attempts:
            return
        lease, began = self.membership.lease, monotonic()
        for index, attempt in enumerate(attempts):
            if monotonic() >= lease.safe_until:
                self._stored_starts = attempts[index:]
                lease.nudge()
                return
            attempt.host.launch(attempt)
        self.spreading.launched(attempts, monotonic() - began)

    def discard_new(self, ids: set[str]) -> None:
        """These runs were taken on in the hope that their ids were free."""
        for run in [run for run in self._new if run.origin.id in ids] if ids else ():
            del self._new[run]
            self.release(run)
            self.client._waiters.suspect(run.origin.id)
            if self.own_only:
                self.look()

    def break_down(self) -> None:
        """Nothing more can be stored, so other workers must be let take over."""
        self._lose_everything()
        self.membership.stop_beating()
        self.client._waiters.close()

    def _create(self, start: Start, batch: Batch, notice: Notice) -> None:
        origin = start.origin
        if origin.id in self.runs:
            start.existed = True
            return
        if self.own_only:
            self.intake.wanted.add(origin.id)
        program = self.client._catalog.loaded(start.target.fingerprint)
        if not (program and program.complete and self.intake.has_room_for(start)):
            batch.creates.append(start.new_run())
            notice.work = True
            return
        run = self.runs[origin.id] = OwnedRun(self, Machine(program.plan, [origin_record(origin)]), program, origin)
        if start.place is not None:
            run.place = start.place
        self._new[run] = start
        run.begin(batch.now)
        run.carry_out()

    def _finish(self, refused: Sequence[str]) -> None:
        client = self.client
        for run, state in self.outbox.ending:
            id = run.origin.id
            if id in refused:
                run.leaving = False
                run.proceed()
                continue
            self.release(run)
            self.intake.wanted.discard(id)
            smooth = run.facts.smooth
            client._waiters.ended(id, state, None if smooth else run.cause(), run.size if smooth else None)
            client._observe_end(state)
            if smooth:
                del run.facts.oracle  # With no cycle left, the run is freed without the garbage collector.
            if put := self.durations.sample(run):
                self.outbox.puts.append(put)
                self.wake()

    def _deliver(self, reply: Reply) -> None:
        for item in reply.mail:
            if run := self.runs.get(item.run):
                try:
                    run.deliver(item)
                    run.proceed()
                except Exception as error:
                    self._quarantine(run, error)

    def _quarantine(self, run: OwnedRun, error: Exception) -> None:
        """Damage that replaying did not show has come to light. It must not stop the other runs."""
        id, outbox = run.origin.id, self.outbox
        problem = str(UnreadableRun(id, error))
        log.error("%s", problem, exc_info=error, extra={"run_id": id})
        self.release(run)
        outbox.ending = [ending for ending in outbox.ending if ending[0] is not run]
        leave = Leave(RUNNING, UNREADABLE, run.program.fingerprint, NOW, note=storable(problem, 600))
        outbox.writes.append(Write(id, run.position, outbox.chunk_of(run), leave=leave))
        self.wake()

    def _lose_everything(self) -> None:
        for run in list(self.runs.values()):
            self.release(run)
            self.client._waiters.suspect(run.origin.id)
        self.guests.let_go()
        self.gates.close()
        self.gates = SharedGates(self)
        self.dirty, self.starting, self._stored_starts, self._new = {}, [], [], {}
        self.outbox, self.guests, self.spreading = Outbox(self), Guests(self), Spreading(self)
        self.look()
