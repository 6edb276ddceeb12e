"""Steps that a worker runs for runs that it does not own."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import msgpack

from fanin.core.facts import Facts
from fanin.errors import RetryAfter, StoreError
from fanin.runtime.durable import mail
from fanin.runtime.durable.journal import DAMAGE, records_in, restore, starts_afresh
from fanin.runtime.durable.link import log
from fanin.runtime.durable.resident import Resident
from fanin.runtime.execution.attempt import HALT, Attempt
from fanin.runtime.execution.verdict import Verdict
from fanin.runtime.origin import Origin
from fanin.runtime.program import Program
from fanin.stores.batch import RUNNING, Offer, StoredRun

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_UNSTARTED = Verdict(cut_short=True, spent=False)
_KEPT_FOR = 5.0
_MOST_KEPT = 64


class Guest(Resident):
    """A read-only copy of the run, and what its steps send back to the owner's inbox."""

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

    def can_run(self, node: int) -> bool:
        step = self.facts.step_of(node)
        has_handler = step in self.program.undos if self.facts.is_undo(node) else self.program.bindings[step]
        return bool(has_handler) and node not in self.attempts

    def wants(self, node: int) -> bool:
        return not self.gone and node in self.tokens and (node not in self.attempts or super().wants(node))

    def start(self, node: int, now: float, slots: int) -> None:
        if attempt := self.seat(node, slots):
            self._send(mail.Started(self.tokens[node], now, not self.worker.intake.backlog))
            self.worker.starting.append(attempt)

    def straggles(self, attempt: Attempt, verdict: Verdict | None, error: BaseException | None) -> None:
        if verdict and not verdict.cut_short:
            self.report(attempt.node, verdict, error)

    def report(self, node: int, verdict: Verdict, error: BaseException | None) -> None:
        if (token := self.tokens.pop(node, None)) and not self.gone:
            self.worker.guests.settle(self.origin.id, token, verdict)

    def note(self, kind: int, node: int, data: Any) -> None:
        if token := self.tokens.get(node):
            self._send(mail.Note(token, kind, data))

    def proceed(self) -> None:
        self.worker.wake()

    def revoke(self, node: int) -> None:
        attempt = self.attempts.get(node)
        if attempt is None:
            self.report(node, _UNSTARTED, None)
        elif not attempt.stop_cause and not (attempt.launched and node in self.facts.plan.undoable):
            attempt.stop(HALT)

    def _send(self, letter: mail.Letter) -> None:
        if not self.gone:
            self.worker.outbox.messages.append(mail.message(self.origin.id, letter))
            self.worker.wake()


class Guests:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.seated: dict[str, tuple[Guest, int]] = {}
        """By token."""
        self.arriving: list[Offer] = []
        self._copies: dict[str, Guest] = {}
        self._loader: asyncio.Task[None] | None = None
        self._sweep: asyncio.TimerHandle | None = None

    def admit(self, offers: Sequence[Offer]) -> None:
        self.arriving += offers
        if self._loader is None or self._loader.done():
            self._loader = self._worker.link.spawn(self._load())

    def revoke(self, tokens: Sequence[str]) -> None:
        for token in tokens:
            if seat := self.seated.get(token):
                seat[0].revoke(seat[1])

    def settle(self, run: str, token: str, verdict: Verdict) -> None:
        outbox = self._worker.outbox
        self.seated.pop(token, None)
        outbox.messages.append(mail.message(run, mail.Ended(token, verdict)))
        outbox.settled.append(token)
        self._worker.wake()

    def hosts(self) -> set[Guest]:
        return {guest for guest, _ in self.seated.values()}

    def return_unstarted(self) -> None:
        self._stop_loading()
        for offer in self.arriving:
            self.settle(offer.run, offer.key, _UNSTARTED)
        self.arriving = []
        for guest, node in list(self.seated.values()):
            if node not in guest.attempts:
                guest.report(node, _UNSTARTED, None)

    def let_go(self) -> None:
        self._stop_loading()
        for guest in self.hosts():
            guest.let_go()

    def _stop_loading(self) -> None:
        for pending in (self._loader, self._sweep):
            if pending:
                pending.cancel()

    async def _load(self) -> None:
        while offers := self.arriving[:]:
            try:
                await self._copy_runs(offers)
            except (StoreError, *DAMAGE) as error:
                log.error("A run whose step was sent here cannot be read: %s", error)
                self._copies.clear()
            del self.arriving[: len(offers)]
            nodes: dict[Guest, dict[str, int]] = {}
            for offer in offers:
                if (guest := self._copies.get(offer.run)) and guest not in nodes:
                    nodes[guest] = {token: node for node, (token, _) in guest.facts.offers.items()}
                self._seat(offer, guest, nodes[guest].get(offer.key) if guest else None)
            # A withdrawal may have come while the runs were being read.
            self._worker.poll()
            self._forget_copies(_MOST_KEPT)
            if self._sweep:
                self._sweep.cancel()
            self._sweep = self._worker.link.loop.call_later(_KEPT_FOR, self._forget_copies, 0)

    def _seat(self, offer: Offer, guest: Guest | None, node: int | None) -> None:
        if guest and node is not None and guest.can_run(node):
            guest.tokens[node] = offer.key
            self.seated[offer.key] = guest, node
            guest.enqueue(node)
            return
        # During a deploy, another worker on the queue may have the handler that this one lacks.
        failure = RetryAfter.__name__, "the worker that took this step could not run it", ""
        self._worker.outbox.messages.append(
            mail.message(offer.run, mail.Started(offer.key, self._worker.link.clock(), False))
        )
        self.settle(offer.run, offer.key, Verdict(failure=failure, retry_in=1.0, spent=False))

    async def _copy_runs(self, offers: Sequence[Offer]) -> None:
        link, copies = self._worker.link, self._copies
        behind: dict[str, int] = {}
        for offer in offers:
            ticket, copy = msgpack.decode(offer.data, type=mail.Ticket), copies.get(offer.run)
            if copy is None or copy.origin.created_at != ticket.created_at:
                behind[offer.run] = 0
            elif copy.position < ticket.position:
                behind.setdefault(offer.run, copy.position)
        while behind:
            reads, behind = list(behind.items()), {}
            for (run, position), stored in zip(reads, await link.call(link.store.read, reads), strict=True):
                if stored is None or stored.row.status != RUNNING:
                    copies.pop(run, None)
                elif not position:
                    copies[run] = await self._copy(stored)
                elif run not in copies or not copies[run].catch_up(stored.chunks):
                    behind[run] = 0

    async def _copy(self, stored: StoredRun) -> Guest:
        run, program = stored.row.id, await self._worker.client._catalog.program(stored.row)
        facts = Facts(program.plan)
        guest = Guest(self._worker, facts, program, restore(run, facts, records_in(run, stored.chunks)))
        guest.position = len(stored.chunks)
        return guest

    def _forget_copies(self, keep: int) -> None:
        """A copy that still has steps here lives on through them."""
        if len(self._copies) > keep and not self.arriving:
            kept = sorted(self._copies.values(), key=lambda guest: (bool(guest.tokens), guest.position))[::-1][:keep]
            self._copies = {guest.origin.id: guest for guest in kept}
