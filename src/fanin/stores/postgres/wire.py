"""Batches as the arguments of `apply_batch`, and its results as replies. The types are in sql/format_1.sql."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import astuple

from fanin.stores.batch import Batch, Mail, Offer, Reply, RunRow, StoredRun
from fanin.stores.postgres.aliases import Prose

type Row = Sequence[Any]


def arguments(batch: Batch, *, confirmed: int | None, remember: bool) -> tuple[Any, ...]:
    """`confirmed` is the last receipt that the worker saw. With `remember`, even a batch of no effect gets one."""
    foreign, reads, chunks, leaves = [], [], [], []
    for write in batch.writes:
        if write.foreign:
            foreign.append((write.run, write.position, write.mail_read))
        if write.mail_read:
            reads.append((write.run, write.mail_read))
        if write.chunk is not None:
            chunks.append((write.run, write.position, write.chunk))
        if leave := write.leave:
            note = leave.note and Prose(leave.note)
            leaves.append((write.run, leave.status, leave.lane, leave.fingerprint, leave.wake_at, leave.ended_at, note))
    take, claim = batch.take, batch.claim
    return (
        batch.now,
        batch.worker,
        batch.number,
        confirmed,
        batch.idle,
        remember,
        batch.guard and astuple(batch.guard),
        _tuples(batch.puts),
        foreign or None,
        reads or None,
        chunks or None,
        leaves or None,
        _tuples(batch.creates),
        _tuples(batch.messages),
        _tuples(batch.offers),
        batch.withdrawn or None,
        batch.settled or None,
        batch.freed or None,
        [(ask.holder, [astuple(need) for need in ask.needs]) for ask in batch.asks] or None,
        take and (list(set(take.lanes)), take.count),
        claim and (list(set(claim.lanes)), claim.count, claim.above, claim.ids),
        list(map(Prose, batch.notices)) or None,
    )


def only_appends(batch: Batch) -> list[tuple[str, int, bytes]] | None:
    """The batch's chunks, if it has nothing else."""
    if batch != Batch(batch.now, batch.worker, batch.number, batch.idle, writes=batch.writes):
        return None
    chunks = [(w.run, w.position, w.chunk) for w in batch.writes if not (w.leave or w.mail_read or w.chunk is None)]
    return chunks if len(chunks) == len(batch.writes) else None


def _tuples(structs: list[Any]) -> list[tuple[Any, ...]] | None:
    return list(map(astuple, structs)) if structs else None


def reply(result: Row, parts: Iterable[Row]) -> Reply:
    _, applied, refused, existing, undelivered, granted, permit_in, full, _, _, next_wake, revoked, _ = result
    answer = Reply(
        applied=applied,
        refused=refused or [],
        existing=existing or [],
        undelivered=undelivered or [],
        granted=granted or [],
        permit_in=permit_in,
        full=sorted(full or ()),
        next_wake=next_wake,
        revoked=revoked or [],
    )
    for kind, data, summary, run, number, key, lane in parts:
        match kind:
            case "chunk":
                answer.claimed[-1].chunks.append(data)
            case "run":
                answer.claimed.append(StoredRun(RunRow(*summary), []))
            case "mail":
                answer.mail.append(Mail(run, number, data))
            case "offer":
                answer.taken.append(Offer(key, run, lane, number, data))
    return answer


def stored_runs(parts: Iterable[Row]) -> list[StoredRun | None]:
    runs: list[StoredRun | None] = []
    for kind, data, summary, run, number, _, _ in parts:
        if kind == "run":
            runs.append(StoredRun(RunRow(*summary), []) if summary else None)
        elif last := runs[-1]:
            if kind == "chunk":
                last.chunks.append(data)
            else:
                last.mail.append(Mail(run, number, data))
    return runs
