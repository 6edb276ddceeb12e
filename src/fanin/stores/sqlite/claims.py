"""Giving ready runs to a worker."""

from fanin.stores.batch import Claim
from fanin.stores.sqlite.database import Database
from fanin.stores.sqlite.runs import NAMED_RUNS

# Most claims find nothing, and this says so in less time than it takes to set up the sort below.
_ANY_READY = "item CROSS JOIN runs r INDEXED BY runs_ready ON ns = $ns AND r.lane = item.lane AND wake_at = 0"
_BEST_OF_EACH_LANE = """
    SELECT r.priority, r.seq, r.id FROM item CROSS JOIN runs r ON r.seq IN (
        SELECT seq FROM runs INDEXED BY runs_ready
        WHERE ns = $ns AND lane = item.lane AND wake_at = 0 AND priority >= ? ORDER BY priority DESC, seq LIMIT ?
    ) ORDER BY r.priority DESC, r.seq LIMIT ?
"""
_LOWEST_PRIORITY = -(2**63)


def next_wake(db: Database, now: float) -> float | None:
    """The earliest wake time after `now`."""
    sql = "SELECT min(wake_at) FROM runs INDEXED BY runs_parked WHERE ns = $ns AND wake_at > 0 AND wake_at > ?"
    earliest: float | None = db.row(sql, now)[0]
    return earliest


def wake(db: Database, now: float) -> float | None:
    """Make ready the runs that are due, and return the earliest wake time of the rest."""
    earliest = next_wake(db, 0.0)
    if earliest is None or earliest > now:
        return earliest
    db.change("UPDATE runs INDEXED BY runs_parked SET wake_at = 0 WHERE ns = $ns AND wake_at > 0 AND wake_at <= ?", now)
    return next_wake(db, now)


def claim(db: Database, worker: str, request: Claim, count: int) -> list[str]:
    """Own up to `count` runs from the request's lanes, and those that it names. Returns their ids."""
    found = []
    lanes = [(lane,) for lane in set(request.lanes)]
    if count > 0 and db.any_of("lane", lanes, _ANY_READY):
        lowest = _LOWEST_PRIORITY if request.above is None else request.above + 1
        found = db.rows_each("lane", lanes, (int, int, str), _BEST_OF_EACH_LANE, lowest, count, count)
        found = sorted(found, key=lambda run: (-run[0], run[1]))[:count]
    found += db.rows_each(
        "id",
        [(id,) for id in request.ids],
        (int, int, str),
        f"SELECT r.priority, r.seq, r.id FROM {NAMED_RUNS} WHERE r.wake_at = 0",
    )
    if not found:
        return []
    ids = {seq: id for _, seq, id in found}
    seqs = [(seq,) for seq in ids]
    db.change_each("seq", seqs, "UPDATE runs SET owner = ?, wake_at = NULL, note = '' WHERE seq IN item", worker)
    db.change_each("seq", seqs, "UPDATE mail SET owner = ? WHERE run IN item", worker)
    return list(ids.values())


def release(db: Database, worker: str) -> None:
    """Make all of a worker's runs ready."""
    db.change("UPDATE runs INDEXED BY runs_owned SET owner = NULL, wake_at = 0 WHERE ns = $ns AND owner = ?", worker)
    db.change("UPDATE mail INDEXED BY mail_owned SET owner = NULL WHERE ns = $ns AND owner = ?", worker)
