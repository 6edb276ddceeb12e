"""Messages for runs."""

from fanin.stores.batch import Mail, Message
from fanin.stores.sqlite.database import Database
from fanin.stores.sqlite.runs import NAMED_RUNS


def deliver(db: Database, messages: list[Message]) -> list[int]:
    """Keep the messages whose runs are running, and return the positions of the others."""
    found = db.rows_each(
        "id",
        [(run,) for run in {message.run for message in messages}],
        (str, int, str),
        f"SELECT r.id, r.seq, r.owner FROM {NAMED_RUNS} WHERE r.status = 'running'",
    )
    running = {id: (seq, owner) for id, seq, owner in found}
    db.change_each(
        "run, owner, data",
        [(*running[message.run], message.data) for message in messages if message.run in running],
        "INSERT INTO mail (ns, run, owner, data) SELECT $ns, * FROM item",
    )
    db.change_each(
        "seq",
        [(seq,) for seq, owner in running.values() if owner is None],
        "UPDATE runs SET wake_at = 0 WHERE seq IN item AND wake_at IS NOT 0",
    )
    return [position for position, message in enumerate(messages) if message.run not in running]


def unread(db: Database, worker: str) -> list[Mail]:
    found = db.rows(
        (int, str, bytes),
        """SELECT m.id, r.id, data FROM mail m INDEXED BY mail_owned CROSS JOIN runs r ON r.seq = m.run
        WHERE m.ns = $ns AND m.owner = ?""",
        worker,
    )
    return [Mail(run, id, data) for id, run, data in sorted(found)]
