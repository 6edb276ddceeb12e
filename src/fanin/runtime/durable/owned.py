"""A run on the worker that owns it: its machine is in memory, and its records go out with the next batch."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import DecodeError, msgpack

from fanin.core import records
from fanin.core.machine import Machine
from fanin.core.status import DONE, PENDING, RUNNING
from fanin.definition.step import DEFAULT_QUEUE
from fanin.errors import WorkerLost
from fanin.runtime.durable import lanes, mail
from fanin.runtime.durable.link import log
from fanin.runtime.durable.resident import Resident
from fanin.runtime.durable.starts import held_as
from fanin.runtime.durable.subscriptions import lets_through
from fanin.runtime.execution.attempt import HALT, Attempt
from fanin.runtime.execution.driver import Driver
from fanin.runtime.execution.host import ALONE_AFTER_CRASHES
from fanin.runtime.execution.verdict import Verdict
from fanin.runtime.failures import failure_of
from fanin.runtime.origin import Origin, new_id
from fanin.runtime.program import Program
from fanin.stores.batch import Mail

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

MAX_CRASHES = 5


class OwnedRun(Resident, Driver):
    facts: Machine
    position = 0
    """How many chunks it has in the store, or on their way there."""
    claimed_at = 0
    """Its position when this worker became its owner."""
    size = 0
    mail_seen = 0
    mail_unacknowledged = False
    leaving = False
    to_offer: Sequence[tuple[int, str]] = ()
    may_have_deserted = False
    """Whether a node may have ended while it waited for children."""

    def __init__(self, worker: Worker, machine: Machine, program: Program, origin: Origin) -> None:
        Resident.__init__(self, worker, machine, program, origin)
        machine.oracle = self
        if program.has_limits or not worker.serves_all(program):
            self.particular = True

    @cached_property
    def tokens(self) -> dict[str, int]:
        return {offer[0]: node for node, offer in self.facts.offers.items()}

    @property
    def lane(self) -> str:
        """Where it waits when it has no owner."""
        name = self.program.name
        return lanes.through_lane(name) if self.facts.cancelled else lanes.run_lane(name, self.origin.family)

    def begin(self, now: float) -> None:
        """Set going a run that has nothing but its origin."""
        if self.origin.checked and self.origin.filtered:
            self.facts.begin(now)
        else:
            self.recover(now, fresh=True)

    def recover(self, now: float, *, fresh: bool = False) -> None:
        """Go on from a journal. What it shows as running here has lost its worker."""
        machine = self.facts
        problem = self._examine_input(now, fresh)
        machine.recount()
        if problem:
            self.causes[records.RUN] = problem
            machine.give_up(failure_of(problem), now)
            return
        self.particular |= any(detail.crashes >= ALONE_AFTER_CRASHES for detail in machine.details.values())
        elsewhere = machine.offers.keys() | machine.items.keys()
        orphans = [node for node, status in enumerate(machine.status) if status == RUNNING and node not in elsewhere]
        machine.carry_on(now)
        for node in orphans:
            self.interrupted(node, records.CRASH, now)

    def start(self, node: int, now: float, slots: int) -> None:
        if self.gone:
            self.dismiss(node)
        elif attempt := self.begin_attempt(node, now, slots):
            self.worker.starting.append(attempt)
            self.worker.dirty[self] = None

    def dismiss(self, node: int) -> None:
        super().dismiss(node)
        if not self.queued and not self.gone:
            self.worker.dirty[self] = None

    def launch(self, attempt: Attempt) -> None:
        if attempt.stop_cause:
            return
        if attempt.launched:
            super().rejoined(attempt)
        elif self.facts.stopping and not self.facts.may_start(attempt.node):
            attempt.stop(HALT)
        else:
            attempt.launch()

    def rejoined(self, attempt: Attempt) -> None:
        """A crash counts against the step only once the store knows that it no longer waits."""
        self.worker.starting.append(attempt)
        self.worker.dirty[self] = None

    def proceed(self) -> None:
        worker = self.worker
        if not self.gone:
            if self.facts.ready or self.facts.has_news:
                self.may_have_deserted |= not self.facts.smooth
                self.carry_out()
            worker.dirty[self] = None
        worker.wake()

    def note(self, kind: int, node: int, data: Any) -> None:
        if not self.gone:
            super().note(kind, node, data)
            self.worker.dirty[self] = None
            self.worker.wake()

    def report(self, node: int, verdict: Verdict, error: BaseException | None) -> None:
        if not self.gone:
            self.may_have_deserted = True
            super().report(node, verdict, error)

    def accepted(self, verdict: Verdict) -> None:
        self.worker.outbox.runs += verdict.runs

    def enqueue(self, node: int) -> None:
        if node in self.attempts or self.worker.serves(self.queue_of(node)):
            super().enqueue(node)
        else:
            self.queued += 1
            self.offer(node)

    def queue_of(self, node: int) -> str:
        return self.binding(node).step.queue or DEFAULT_QUEUE

    def offer_lane(self, node: int) -> str:
        return lanes.offer_lane(self.queue_of(node), self.program.name, children=bool(self.origin.family))

    def offer(self, node: int) -> str:
        """Send a queued node to the store with the next batch. Returns the offer's token."""
        if not isinstance(self.to_offer, list):
            self.to_offer = []
        self.to_offer.append((node, token := new_id(self.dispatcher.clock())))
        self.worker.dirty[self] = None
        return token

    def withdraw(self, node: int) -> None:
        if offer := self.facts.offers.get(node):
            self.worker.outbox.withdrawn.append(offer[0])
        else:
            super().withdraw(node)

    def interrupted(self, node: int, cause: str, now: float) -> None:
        machine, self.may_have_deserted = self.facts, True
        if machine.status[node] == RUNNING and cause != records.UNLAUNCHED:
            # A step that only waited for its child cannot have brought the worker down.
            machine.record(records.INTERRUPT, node, now, records.HANDOVER if node in machine.awaiting else cause)
            crashes = machine.detail(node).crashes
            self.particular |= crashes >= ALONE_AFTER_CRASHES
            if loss := self._final_loss(node, crashes):
                self.causes.setdefault(machine.step_of(node), loss)
                machine.fail(node, failure_of(loss), now)
                return
        machine.interrupt(node, cause, now)

    def deliver(self, item: Mail) -> None:
        """Mail is shown again until a write acknowledges it."""
        if item.id <= self.mail_seen:
            return
        self.mail_seen, self.mail_unacknowledged = item.id, True
        machine, now = self.facts, self.dispatcher.clock()
        try:
            letter = mail.read_letter(item.data)
        except DecodeError as error:
            log.error("A message for run %r cannot be read, and is dropped: %s", item.run, error)
            return
        match letter:
            case mail.Cancel():
                machine.cancel(now)
            case mail.Signal():
                if (step := machine.plan.index.get(letter.name)) in machine.plan.shape.signals:
                    machine.signal(step, letter.value, letter.sent_at, now)
            case _ if (node := self.tokens.get(letter.token)) is not None:
                self._hear_from_guest(node, letter, now)

    def let_go(self) -> None:
        self.cancel_timers()
        super().let_go()

    def _hear_from_guest(
        self, node: int, letter: mail.Started | mail.Note | mail.Ticket | mail.Ended, now: float
    ) -> None:
        machine = self.facts
        if isinstance(letter, mail.Started):
            self.worker.spreading.returned(letter.token, hungry=letter.hungry)
            if machine.status[node] == PENDING:
                machine.start(node, letter.at)
        elif isinstance(letter, mail.Note):
            machine.record(letter.kind, node, now, letter.data)
        else:
            del self.tokens[letter.token]
            self.worker.spreading.returned(letter.token)
            machine.record(records.OFFER, node, now)
            if isinstance(letter, mail.Ended):
                self.report(node, letter.verdict, None)
            elif machine.status[node] >= DONE:
                machine.stopped(node, now)
            else:
                self.interrupted(node, records.CRASH, now)

    def _final_loss(self, node: int, crashes: int) -> WorkerLost | None:
        label = self.facts.label(node)
        if crashes >= MAX_CRASHES:
            return WorkerLost(
                f'Step "{label}" was running each of the {crashes} times that its worker died. Fix it, then resume.'
            )
        if not self.facts.is_undo(node) and (binding := self.binding(node)) and binding.step.at_most_once:
            return WorkerLost(f'Step "{label}" runs at most once, and lost its worker. Check what it did, then resume.')
        return None

    def _examine_input(self, now: float, fresh: bool) -> Exception | None:
        """Do what whoever started the run could not without its code."""
        machine, origin, workflow = self.facts, self.origin, self.program.workflow
        assert workflow is not None
        try:
            if fresh and not origin.filtered and not lets_through(workflow.filter, origin.input):
                machine.turn_down(now)
            elif not (origin.checked or machine.input or machine.abort or workflow.input is None):
                codec, what = self.worker.client._catalog.codec, f'The input of workflow "{workflow.name}"'
                machine.record(
                    records.INPUT, records.RUN, now, held_as(codec, msgpack.decode(origin.input), workflow.input, what)
                )
        except Exception as error:
            return error
        return None
