"""Batches as the commit script takes them, and the scripts' answers as the protocol's types."""

from enum import IntEnum
from itertools import batched
from typing import Any

from msgspec import Struct, msgpack

from fanin.errors import StoreError
from fanin.stores.batch import RUNNING, Batch, Entry, Mail, NewRun, Offer, Reply, RunRow, StoredRun, Write
from fanin.stores.protocol import WorkerRow

MAX_COUNT = 1 << 31
"""Lua would hand Redis a much larger count with an exponent, which Redis refuses."""


class Outcome(IntEnum):
    REJECTED = 0
    UNCHANGED = 1
    """Applied, with no record of the batch's number."""
    REMEMBERED = 2
    ROLLED_BACK = 3
    """The server no longer has a batch of this worker that it once confirmed."""
    STILL_WAKING = 4
    """Nothing of the batch was applied, since many runs were due. Send it again."""


class _Row(Struct, array_like=True, gc=False):
    """A Lua array cannot hold nil, so false stands for None."""

    id: str
    workflow: str
    fingerprint: str
    status: str
    priority: int | float
    created_at: float
    ended_at: float | bool
    family: str | bool
    owner: str | bool
    wake_at: float | bool
    note: str
    lane: str
    serial: int


class _Decisions(Struct):
    refused: list[str] = []
    existing: list[str] = []
    undelivered: list[int] = []
    granted: list[str] = []
    permit_in: float | None = None
    full: list[str] = []


encode = msgpack.Encoder().encode
decode_row = msgpack.Decoder(_Row).decode
_decode_decisions = msgpack.Decoder(_Decisions).decode


class Request:
    """The parts of a batch that are not empty. Its bytes go in `blobs`, which are the script's ARGV from 2 on."""

    __slots__ = ("blobs", "parts")

    def __init__(self, batch: Batch, channel: str) -> None:
        self.parts: dict[str, Any] = {}
        self.blobs: list[bytes] = []
        parts = self.parts
        if batch.writes:
            self._add_writes(batch.writes)
        if batch.creates:
            self._add_creates(batch.creates, batch.worker)
        if batch.guard:
            parts["guard"] = self._entry(batch.guard)
        if batch.puts:
            parts["puts"] = [self._entry(put) for put in batch.puts]
        if batch.messages:
            parts["messages"] = [(message.run, self._blob(message.data)) for message in batch.messages]
        if batch.offers:
            parts["offers"] = [(o.key, o.run, o.lane, o.priority, self._blob(o.data)) for o in batch.offers]
        if batch.withdrawn:
            parts["withdrawn"] = batch.withdrawn
        if batch.settled:
            parts["settled"] = batch.settled
        if batch.freed:
            parts["freed"] = batch.freed
        if batch.asks:
            parts["asks"] = batch.asks
        if take := batch.take:
            parts["take"] = _queue_request(take.lanes, take.count)
        if claim := batch.claim:
            wanted = {"above": claim.above, "ids": claim.ids, "now": _time(batch.now)}
            parts["claim"] = _queue_request(claim.lanes, claim.count) | wanted
        if batch.notices:
            parts["notices"], parts["channel"] = batch.notices, channel
        if batch.worker is not None:
            if len(parts) == 1 and "appends" in parts:
                parts["only_appends"] = True
            parts["worker"], parts["number"], parts["idle"] = batch.worker, batch.number, batch.idle

    def _blob(self, blob: bytes | None) -> int | None:
        if blob is None:
            return None
        self.blobs.append(blob)
        return len(self.blobs) + 1

    def _entry(self, entry: Entry) -> tuple[str, str, int | None]:
        return entry.space, entry.key, self._blob(entry.value)

    def _add_writes(self, writes: list[Write]) -> None:
        """Most writes only append. Their chunks come first in `blobs`, so that the run's id says it all."""
        appends, others = [], []
        for write in writes:
            if write.leave or write.mail_read or write.chunk is None:
                others.append(write)
            else:
                appends.append(write.run)
                self.blobs.append(write.chunk)
        if appends:
            self.parts["appends"] = appends
        if others:
            self.parts["writes"] = [self._write(write) for write in others]
            self.parts["touched"] = [write.run for write in others if write.leave]

    def _write(self, write: Write) -> tuple[Any, ...]:
        fields = (write.run, write.position, self._blob(write.chunk), write.mail_read, write.foreign)
        if not (leave := write.leave):
            return fields
        wake_at, ended_at = _time(leave.wake_at), _time(leave.ended_at)
        return (*fields, leave.status, leave.lane, leave.fingerprint, wake_at, ended_at, leave.note)

    def _add_creates(self, runs: list[NewRun], worker: str | None) -> None:
        self.parts["creates"] = {
            "rows": [_new_row(run, worker) for run in runs],
            "after": {run.id: run.after for run in runs if run.after is not None},
            "chunks": len(self.blobs) + 1,
        }
        self.blobs += [run.chunk for run in runs]
        self.parts.setdefault("touched", []).extend([run.id for run in runs])


def _queue_request(lanes: list[str], count: int) -> dict[str, Any]:
    return {"lanes": list(dict.fromkeys(lanes)), "count": min(count, MAX_COUNT)}


def _time(seconds: float | None) -> float | None:
    # Redis would refuse NaN only after the script's earlier writes.
    if seconds != seconds:
        raise StoreError("A time in the batch is not a number.")
    return seconds


def _new_row(run: NewRun, worker: str | None) -> _Row:
    family = False if run.family is None else run.family
    owner, wake_at = (worker, False) if run.owned else (False, _time(run.wake_at))
    return _Row(
        run.id, run.workflow, run.fingerprint, RUNNING, run.priority, run.created_at, False,
        family, owner, wake_at, "", run.lane, 0,  # type: ignore[arg-type]
    )  # fmt: skip


def _optional[T](value: T | bool) -> T | None:
    return None if isinstance(value, bool) else value


def run_row(packed: bytes) -> RunRow:
    row = decode_row(packed)
    return RunRow(
        id=row.id,
        workflow=row.workflow,
        fingerprint=row.fingerprint,
        status=row.status,
        priority=int(row.priority),
        created_at=row.created_at,
        ended_at=_optional(row.ended_at),
        family=_optional(row.family),
        owner=_optional(row.owner),
        wake_at=_optional(row.wake_at),
        note=row.note,
    )


def mail(run: str, flat: list[bytes]) -> list[Mail]:
    return [Mail(run, int(number), data) for number, data in batched(flat, 2, strict=True)]


def reply(answer: list[Any]) -> Reply:
    _, decided, taken, claimed, mailed, revoked, next_wake = answer
    decisions = _decode_decisions(decided) if decided else _Decisions()
    return Reply(
        refused=decisions.refused,
        existing=decisions.existing,
        undelivered=decisions.undelivered,
        granted=decisions.granted,
        permit_in=decisions.permit_in,
        full=sorted(decisions.full),
        taken=[_offer(packed, data) for packed, data in taken],
        claimed=[StoredRun(run_row(packed), chunks) for packed, chunks in claimed],
        next_wake=None if next_wake is None else float(next_wake),
        mail=[message for run, flat in mailed for message in mail(run.decode(), flat)],
        revoked=[key.decode() for key in revoked],
    )


def _offer(packed: bytes, data: bytes) -> Offer:
    key, run, lane, priority = msgpack.decode(packed)
    return Offer(key, run, lane, int(priority), data)


def worker_rows(answer: list[list[bytes]]) -> list[WorkerRow]:
    return [
        WorkerRow(worker.decode(), info, int(beats), float(silent_for), int(idle))
        for worker, info, beats, silent_for, idle in sorted(answer)
    ]
