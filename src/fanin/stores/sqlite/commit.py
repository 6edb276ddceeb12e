"""One batch, applied inside a write transaction in the order of its fields."""

from collections import Counter

import msgspec
from msgspec import Struct

from fanin.stores.batch import Batch, Reply
from fanin.stores.sqlite import catalog, claims, mail, offers, permits, runs
from fanin.stores.sqlite.changes import count_change
from fanin.stores.sqlite.database import Database

_FENCE = """
    SELECT number, idle,
        EXISTS (SELECT 1 FROM mail INDEXED BY mail_owned WHERE ns = $ns AND owner = w.id),
        EXISTS (SELECT 1 FROM offers INDEXED BY offers_taken WHERE ns = $ns AND taker = w.id AND revoked = 1)
    FROM workers w WHERE ns = $ns AND id = ?
"""


class _Decisions(Struct, array_like=True):
    """What is kept of a worker's last batch, in case it is sent again."""

    refused: list[str] = []
    existing: list[str] = []
    undelivered: list[int] = []
    granted: list[str] = []
    permit_in: float | None = None
    taken: list[str] = []
    claimed: list[str] = []
    full: list[str] = []


def commit(db: Database, batch: Batch, now: float) -> tuple[Reply, bool]:
    """The reply, and whether the batch was applied just now. `now` times lingering permits."""
    if (worker := batch.worker) is None:
        return _commit_for_client(db, batch)
    if (fence := db.row(_FENCE, worker)) is None:
        return Reply(applied=False), False
    last_number, idle, had_mail, had_revoked = fence
    next_wake = None
    if fresh := batch.number != last_number:
        if batch.guard and not catalog.holds(db, batch.guard):
            return Reply(applied=False), False
        before = db.connection.total_changes
        decisions = _apply_shared(db, batch)
        next_wake = _apply_for_worker(db, batch, worker, now, decisions)
        if db.connection.total_changes != before or batch.notices:
            db.change(
                "UPDATE workers SET idle = ?, number = ?, decisions = ? WHERE ns = $ns AND id = ?",
                batch.idle,
                batch.number,
                msgspec.msgpack.encode(decisions),
                worker,
            )
        elif batch.idle != idle:
            db.change("UPDATE workers SET idle = ? WHERE ns = $ns AND id = ?", batch.idle, worker)
    else:
        [kept] = db.row("SELECT decisions FROM workers WHERE ns = $ns AND id = ?", worker)
        decisions = msgspec.msgpack.decode(kept, type=_Decisions)
        if batch.claim:
            next_wake = claims.next_wake(db, batch.now)

    reply = _reply(db, decisions)
    reply.next_wake = next_wake
    if had_mail or batch.messages or batch.withdrawn or decisions.claimed:
        reply.mail = mail.unread(db, worker)
    if had_revoked or batch.withdrawn:
        reply.revoked = offers.revoked(db, worker)
    return reply, fresh


def _commit_for_client(db: Database, batch: Batch) -> tuple[Reply, bool]:
    if batch.guard and not catalog.holds(db, batch.guard):
        return Reply(applied=False), False
    before = db.connection.total_changes
    decisions = _apply_shared(db, batch)
    if db.connection.total_changes != before or batch.notices:
        count_change(db)
    return _reply(db, decisions), True


def _apply_shared(db: Database, batch: Batch) -> _Decisions:
    """The parts that a client's batch may have too."""
    decisions = _Decisions()
    tally: runs.Tally = Counter()
    if batch.puts:
        catalog.put(db, batch.puts)
    if batch.writes:
        decisions.refused = runs.write(db, batch.worker, batch.writes, tally)
    if batch.creates:
        refused = set(decisions.refused)
        creates = [run for run in batch.creates if run.after not in refused]
        decisions.existing = runs.create(db, batch.worker, creates, tally)
    if tally:
        runs.count(db, tally)
    if batch.messages:
        decisions.undelivered = mail.deliver(db, batch.messages)
    return decisions


def _apply_for_worker(db: Database, batch: Batch, worker: str, now: float, decisions: _Decisions) -> float | None:
    """The parts that only a worker's batch has. Returns the next wake time."""
    if batch.offers:
        offers.add(db, batch.offers)
    if batch.withdrawn:
        offers.withdraw(db, batch.withdrawn)
    if batch.settled:
        offers.settle(db, worker, batch.settled)
    if batch.freed:
        permits.free(db, batch.freed, now)
    if batch.asks:
        decisions.granted, decisions.full, decisions.permit_in = permits.grant(db, worker, batch.asks, now)
    if batch.take:
        decisions.taken = offers.take(db, worker, batch.take)
    if batch.claim is None:
        return None
    next_wake = claims.wake(db, batch.now)
    decisions.claimed = claims.claim(db, worker, batch.claim, batch.claim.count - len(decisions.taken))
    return next_wake


def _reply(db: Database, decisions: _Decisions) -> Reply:
    reply = Reply(
        refused=decisions.refused,
        existing=decisions.existing,
        undelivered=decisions.undelivered,
        granted=decisions.granted,
        permit_in=decisions.permit_in,
        full=decisions.full,
    )
    if decisions.taken:
        reply.taken = offers.load(db, decisions.taken)
    if decisions.claimed:
        reply.claimed = [run for run in runs.load(db, [(id, 0) for id in decisions.claimed]) if run]
    return reply
