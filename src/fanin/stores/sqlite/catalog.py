"""Opaque values by space and key."""

from collections.abc import Sequence

from fanin.stores.batch import Entry
from fanin.stores.sqlite.database import Database


def holds(db: Database, guard: Entry) -> bool:
    return entries(db, guard.space, [guard.key]).get(guard.key) == guard.value


def put(db: Database, puts: list[Entry]) -> None:
    latest = {(entry.space, entry.key): entry.value for entry in puts}
    db.change_each(
        "space, key",
        [place for place, value in latest.items() if value is None],
        """DELETE FROM catalog WHERE rowid IN
        (SELECT c.rowid FROM item CROSS JOIN catalog c ON ns = $ns AND c.space = item.space AND c.key = item.key)""",
    )
    db.change_each(
        "space, key, value",
        [(*place, value) for place, value in latest.items() if value is not None],
        """INSERT INTO catalog SELECT $ns, * FROM item WHERE true
        ON CONFLICT DO UPDATE SET value = excluded.value WHERE value != excluded.value""",
    )


def entries(db: Database, space: str, keys: Sequence[str] | None) -> dict[str, bytes]:
    sql = "SELECT key, value FROM catalog WHERE ns = $ns AND space = ?"
    if keys is None:
        return dict(db.rows((str, bytes), sql, space))
    return dict(db.rows_each("key", [(key,) for key in keys], (str, bytes), f"{sql} AND key IN item", space))
