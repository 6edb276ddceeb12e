"""A run as seen by a worker that runs some of its steps and does not own it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fanin.core import records
from fanin.core.facts import Facts
from fanin.core.status import DONE, PENDING
from fanin.runtime.durable import mail
from fanin.runtime.durable.journal import records_in, starts_afresh
from fanin.runtime.durable.resident import Resident
from fanin.runtime.execution.attempt import HALT, Attempt
from fanin.runtime.execution.verdict import Verdict
from fanin.runtime.origin import Origin
from fanin.runtime.program import Program

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

UNSTARTED = Verdict(cut_short=True, spent=False)


class Guest(Resident):
    """A read-only copy of the run, and what its steps send back to the owner's inbox."""

    owns_run = False
    position = 0

    def __init__(self, worker: Worker, facts: Facts, program: Program, origin: Origin) -> None:
        super().__init__(worker, facts, program, origin)
        self.tokens: dict[int, str] = {}

    def catch_up(self, chunks: Sequence[bytes]) -> bool:
        """Returns False if the run has changed too much for this copy to follow."""
        news, resumes = records_in(self.origin.id, chunks), self.facts.resumes
        if starts_afresh(news):
            return False
        self.facts.replay(news)
        self.position += len(chunks)
        return self.facts.resumes == resumes

    def knows_enough(self, ticket: mail.Ticket) -> bool:
        """A node's first attempt needs only what it waited for, and not what its siblings have done since."""
        facts, node = self.facts, ticket.node
        if self.position >= ticket.position:
            return facts.offers.get(node, ("",))[0] == ticket.token
        if self.position < ticket.since or node >= len(facts.status) or facts.status[node] != PENDING:
            return False
        if node >= facts.plan.size:
            return True
        return facts.plan.shape.parallel and all(facts.status[step] >= DONE for step in facts.plan.waits[node])

    def can_run(self, node: int) -> bool:
        step = self.facts.step_of(node)
        has_handler = step in self.program.undos if self.facts.is_undo(node) else self.program.bindings[step]
        return bool(has_handler) and node not in self.attempts

    def wants(self, node: int) -> bool:
        return not self.gone and node in self.tokens and (node not in self.attempts or super().wants(node))

    def start(self, node: int, now: float, slots: int) -> None:
        if attempt := self.seat(node, slots):
            self._send(mail.Started(self.tokens[node], now, not self.worker.intake.found_runs))
            self.worker.starting.append(attempt)
            if self.origin.family:
                # It may go on to wait for a child of its own, whose steps come through the same lane.
                self.worker.guests.discount(self.tokens[node])

    def launch(self, attempt: Attempt) -> None:
        if attempt.launched:
            super().rejoined(attempt)
        else:
            super().launch(attempt)

    def rejoined(self, attempt: Attempt) -> None:
        """It goes on once its owner can know that it no longer waits."""
        self.worker.starting.append(attempt)

    def straggles(self, attempt: Attempt, verdict: Verdict | None, error: BaseException | None) -> None:
        if verdict and not verdict.cut_short:
            self.report(attempt.node, verdict, error)

    def report(self, node: int, verdict: Verdict, error: BaseException | None) -> None:
        if (token := self.tokens.pop(node, None)) and not self.gone:
            self.worker.guests.settle(self.origin.id, token, verdict)

    def note(self, kind: int, node: int, data: Any) -> None:
        if kind == records.GATE:
            self.facts.apply(kind, node, 0.0, data)  # So that it is told only once.
        if token := self.tokens.get(node):
            self._send(mail.Note(token, kind, data))

    def proceed(self) -> None:
        self.worker.wake()

    def revoke(self, node: int) -> None:
        attempt = self.attempts.get(node)
        if attempt is None:
            self.report(node, UNSTARTED, None)
        elif not attempt.stop_cause and not (attempt.launched and node in self.facts.plan.undoable):
            attempt.stop(HALT)

    def _send(self, letter: mail.Letter) -> None:
        if not self.gone:
            self.worker.outbox.messages.append(mail.message(self.origin.id, letter))
            self.worker.wake()
