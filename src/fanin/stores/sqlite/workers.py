"""Workers joining, beating and being evicted."""

import time

from fanin.stores.protocol import WorkerRow
from fanin.stores.sqlite import claims, offers, permits
from fanin.stores.sqlite.changes import count_change
from fanin.stores.sqlite.database import Database


def join(db: Database, worker: str, info: bytes) -> None:
    db.change("INSERT INTO workers (ns, id) VALUES ($ns, ?) ON CONFLICT DO NOTHING", worker)
    db.change(
        "INSERT INTO heartbeats VALUES ($ns, ?, 0, ?, ?) ON CONFLICT DO UPDATE SET info = excluded.info",
        worker,
        time.time(),
        info,
    )
    count_change(db)


def describe(db: Database, worker: str, info: bytes) -> None:
    db.change("UPDATE heartbeats SET info = ? WHERE ns = $ns AND worker = ?", info, worker)


def beat(db: Database, worker: str) -> list[WorkerRow]:
    db.change("UPDATE heartbeats SET beats = beats + 1, beat_at = ? WHERE ns = $ns AND worker = ?", time.time(), worker)
    return workers(db)


def workers(db: Database) -> list[WorkerRow]:
    found = db.rows(
        (str, bytes, int, float, int),
        """SELECT id, info, beats, max(? - beat_at, 0.0), idle
        FROM workers w JOIN heartbeats h ON h.ns = w.ns AND worker = id WHERE w.ns = $ns""",
        time.time(),
    )
    return [WorkerRow(*fields) for fields in found]


def evict(db: Database, worker: str, beats: int | None, now: float) -> bool:
    if not db.change(
        "DELETE FROM heartbeats WHERE ns = $ns AND worker = ? AND beats = coalesce(?, beats)", worker, beats
    ):
        return False
    db.change("DELETE FROM workers WHERE ns = $ns AND id = ?", worker)
    claims.release(db, worker)
    permits.free_all(db, worker, now)
    offers.lose(db, worker)
    count_change(db)
    return True
