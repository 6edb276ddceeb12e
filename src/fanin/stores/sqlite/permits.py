"""Permits. A freed one has an expiry time, and is deleted when another is freed or asked for after that."""

from collections import Counter
from collections.abc import Sequence

from fanin.stores.batch import Ask
from fanin.stores.sqlite.database import Database

_OF_KEYS = "item CROSS JOIN permits p INDEXED BY permits_by_key ON p.ns = $ns AND p.key = item.key"
_FREE = "SET worker = NULL, expires_at = ? + linger"


def free(db: Database, freed: list[tuple[str, str]], now: float) -> None:
    held = f"SELECT seq FROM {_OF_KEYS} AND p.holder = item.holder WHERE expires_at IS NULL"
    if db.change_each("holder, key", freed, f"UPDATE permits {_FREE} WHERE seq IN ({held})", now):
        _sweep(db, now)


def free_all(db: Database, worker: str, now: float) -> None:
    if db.change(f"UPDATE permits INDEXED BY permits_held {_FREE} WHERE ns = $ns AND worker = ?", now, worker):
        _sweep(db, now)


def _sweep(db: Database, now: float) -> None:
    db.change("DELETE FROM permits INDEXED BY permits_lingering WHERE ns = $ns AND expires_at <= ?", now)


def grant(db: Database, worker: str, asks: list[Ask], now: float) -> tuple[list[str], list[str], float | None]:
    """The holders whose asks are met, the keys that were full, and the seconds until a permit of one expires."""
    _sweep(db, now)  # So that counting needs only the index.
    keys = [(key,) for key in {need.key for ask in asks for need in ask.needs}]
    count = "SELECT key, (SELECT count(*) FROM permits WHERE ns = $ns AND key = item.key) FROM item"
    used = Counter(dict(db.rows_each("key", keys, (str, int), count)))
    granted, permits, full = [], [], set()
    for ask in asks:
        if lacking := [need.key for need in ask.needs if used[need.key] >= need.capacity]:
            full.update(lacking)
            continue
        granted.append(ask.holder)
        used.update({need.key for need in ask.needs})
        permits += [(need.key, ask.holder, need.linger) for need in ask.needs]
    db.change_each(
        "key, holder, linger",
        permits,
        """INSERT INTO permits (ns, key, holder, linger, worker) SELECT $ns, *, ? FROM item WHERE true
        ON CONFLICT DO UPDATE SET linger = max(linger, excluded.linger)""",
        worker,
    )
    expiries = db.rows_each("key", [(key,) for key in full], (float,), f"SELECT min(expires_at) FROM {_OF_KEYS}")
    permit_in = min((at - now for [at] in expiries if at is not None), default=None)
    return granted, sorted(full), permit_in


def holders(db: Database, keys: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key, holder in db.rows_each(
        "key",
        [(key,) for key in set(keys)],
        (str, str),
        f"SELECT p.key, holder FROM {_OF_KEYS} WHERE expires_at IS NULL",
    ):
        found.setdefault(key, []).append(holder)
    return found
