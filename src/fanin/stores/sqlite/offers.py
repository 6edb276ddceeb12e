"""Steps that one worker offers and another takes."""

from typing import Any

from fanin.stores.batch import Message, Offer, Take
from fanin.stores.sqlite import mail
from fanin.stores.sqlite.database import Database

_NAMED = "item CROSS JOIN offers o INDEXED BY offers_by_key ON o.ns = $ns AND o.key = item.key"
_TAKEN = "offers INDEXED BY offers_taken WHERE ns = $ns AND taker = ?"
_ANY_WAITING = "item CROSS JOIN offers o INDEXED BY offers_waiting ON ns = $ns AND o.lane = item.lane AND taker IS NULL"
_BEST_OF_EACH_LANE = """
    SELECT o.priority, o.seq, o.key FROM item CROSS JOIN offers o ON o.seq IN (
        SELECT seq FROM offers INDEXED BY offers_waiting
        WHERE ns = $ns AND lane = item.lane AND taker IS NULL ORDER BY priority DESC, seq LIMIT ?
    )
"""


def add(db: Database, offers: list[Offer]) -> None:
    db.change_each(
        "key, run, lane, priority, data",
        [(offer.key, offer.run, offer.lane, offer.priority, offer.data) for offer in offers],
        """INSERT INTO offers (ns, key, run, lane, priority, data) SELECT $ns, * FROM item WHERE true
        ON CONFLICT DO NOTHING""",
    )


def withdraw(db: Database, keys: list[str]) -> None:
    items = [(key,) for key in dict.fromkeys(keys)]
    waiting = db.rows_each("key", items, (int, str, bytes), f"SELECT seq, run, data FROM {_NAMED} WHERE taker IS NULL")
    _send_back(db, waiting)
    if len(waiting) < len(items):
        db.change_each(
            "key", items, f"UPDATE offers SET revoked = 1 WHERE seq IN (SELECT seq FROM {_NAMED} WHERE NOT revoked)"
        )


def settle(db: Database, worker: str, keys: list[str]) -> None:
    items = [(key,) for key in keys]
    db.change_each("key", items, f"DELETE FROM offers WHERE seq IN (SELECT seq FROM {_NAMED} WHERE taker = ?)", worker)


def lose(db: Database, worker: str) -> None:
    """End all the offers that a worker has taken."""
    _send_back(db, db.rows((int, str, bytes), f"SELECT seq, run, data FROM {_TAKEN} ORDER BY seq", worker))


def _send_back(db: Database, offers: list[Any]) -> None:
    db.change_each("seq", [(seq,) for seq, _, _ in offers], "DELETE FROM offers WHERE seq IN item")
    mail.deliver(db, [Message(run, data) for _, run, data in offers])


def take(db: Database, worker: str, request: Take) -> list[str]:
    """Become the taker of some offers, and return their keys."""
    lanes = [(lane,) for lane in set(request.lanes)]
    if request.count <= 0 or not db.any_of("lane", lanes, _ANY_WAITING):
        return []
    found = db.rows_each("lane", lanes, (int, int, str), _BEST_OF_EACH_LANE, request.count)
    found = sorted(found, key=lambda offer: (-offer[0], offer[1]))[: request.count]
    db.change_each("seq", [(seq,) for _, seq, _ in found], "UPDATE offers SET taker = ? WHERE seq IN item", worker)
    return [key for _, _, key in found]


def load(db: Database, keys: list[str]) -> list[Offer]:
    found = db.rows_each(
        "key",
        [(key,) for key in keys],
        (str, str, str, int, bytes),
        f"SELECT o.key, run, lane, priority, data FROM {_NAMED}",
    )
    return [Offer(*fields) for fields in found]


def revoked(db: Database, worker: str) -> list[str]:
    return [key for [key] in db.rows((str,), f"SELECT key FROM {_TAKEN} AND revoked = 1", worker)]
