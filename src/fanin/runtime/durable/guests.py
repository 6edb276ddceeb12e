"""The offered steps that a worker has taken, and its copies of their runs."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import msgpack

from fanin.core.facts import Facts
from fanin.errors import RetryAfter, StoreError
from fanin.runtime.durable import mail
from fanin.runtime.durable.guest import UNSTARTED, Guest
from fanin.runtime.durable.journal import DAMAGE, records_in, restore
from fanin.runtime.durable.link import log
from fanin.runtime.execution.verdict import Verdict
from fanin.stores.batch import RUNNING, Offer, StoredRun

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_KEPT_FOR = 5.0
_MOST_KEPT = 64
_MOST_FROM_A_LANE = 5000
"""Steps that wait for a limit or a child hold no slot, so nothing else bounds how many a worker takes."""
_read_ticket = msgpack.Decoder(mail.Ticket).decode


class Guests:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.seated: dict[str, tuple[Guest, int, str]] = {}
        """Each token's run, node and lane."""
        self._from_lane: defaultdict[str, set[str]] = defaultdict(set)
        """The tokens that count against each lane."""
        self.arriving: list[Offer] = []
        self._copies: dict[str, Guest] = {}
        self._loader: asyncio.Task[None] | None = None
        self._sweep: asyncio.TimerHandle | None = None
        self._lately_used = False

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
        self.discount(token)
        self.seated.pop(token, None)
        outbox.messages.append(mail.message(run, mail.Ended(token, verdict)))
        outbox.settled.append(token)
        self._worker.wake()

    def discount(self, token: str) -> None:
        if seat := self.seated.get(token):
            self._from_lane[seat[2]].discard(token)

    def is_crowded(self, lane: str) -> bool:
        return len(self._from_lane[lane]) >= _MOST_FROM_A_LANE

    def hosts(self) -> set[Guest]:
        return {guest for guest, _, _ in self.seated.values()}

    def return_unstarted(self) -> None:
        self._stop_loading()
        for offer in self.arriving:
            self.settle(offer.run, offer.key, UNSTARTED)
        self.arriving = []
        for guest, node, _ in list(self.seated.values()):
            if node not in guest.attempts:
                guest.report(node, UNSTARTED, None)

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
            for offer in offers:
                self._seat(offer, self._copies.get(offer.run))
            # A withdrawal may have come while the runs were being read.
            self._worker.poll()
            self._forget_copies(_MOST_KEPT)
            self._lately_used = True
            self._sweep_soon()

    def _seat(self, offer: Offer, guest: Guest | None) -> None:
        ticket = _read_ticket(offer.data)
        if guest and guest.knows_enough(ticket) and guest.can_run(node := ticket.node):
            guest.tokens[node] = offer.key
            self.seated[offer.key] = guest, node, offer.lane
            self._from_lane[offer.lane].add(offer.key)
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
            ticket, copy = _read_ticket(offer.data), copies.get(offer.run)
            if copy is None or copy.origin.created_at != ticket.created_at:
                behind[offer.run] = 0
            elif not copy.knows_enough(ticket):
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
        """Of those that have no steps here, the ones that took longest to read are kept."""
        if len(self._copies) > 2 * (keep + len(self.seated)) or not keep:
            idle = sorted((guest for guest in self._copies.values() if not guest.tokens), key=lambda g: -g.position)
            for guest in idle[keep:]:
                del self._copies[guest.origin.id]

    def _sweep_soon(self) -> None:
        if self._copies and self._sweep is None:
            self._sweep = self._worker.link.loop.call_later(_KEPT_FOR, self._sweep_up)

    def _sweep_up(self) -> None:
        self._sweep = None
        if not (self.arriving or self._lately_used):
            self._forget_copies(0)
        self._lately_used = False
        self._sweep_soon()
