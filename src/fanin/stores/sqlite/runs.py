"""Creating runs, writing to them and reading them back."""

from collections import Counter
from collections.abc import Sequence

from fanin.errors import StoreError
from fanin.stores.batch import NOW, RUNNING, Mail, NewRun, RunRow, StoredRun, Write
from fanin.stores.sqlite.database import Database

type Tally = Counter[tuple[str, str]]
"""Changes to the number of runs of each (workflow, status)."""

ROW = ", ".join(f"r.{field}" for field in RunRow.__struct_fields__)
ROW_TYPES = (str, str, str, str, int, float, float, str, str, float, str)
NAMED_RUNS = "item CROSS JOIN runs r INDEXED BY runs_by_id ON r.ns = $ns AND r.id = item.id"
POSITION_BITS = 28
_FIRST_CHUNK = f"(r.seq << {POSITION_BITS})"
_LAST_CHUNK = f"((r.seq + 1 << {POSITION_BITS}) - 1)"

_APPEND = f"INSERT INTO journal SELECT {_FIRST_CHUNK} + position, chunk FROM {NAMED_RUNS} WHERE r.owner IS ?"
_STANDING = f"""
    SELECT n, r.seq, r.workflow, r.status, r.owner, coalesce((SELECT max(id) FROM mail WHERE run = r.seq), 0),
        iif(is_foreign, (SELECT max(id) + 1 - {_FIRST_CHUNK} FROM journal WHERE id <= {_LAST_CHUNK}), 0)
    FROM {NAMED_RUNS}
"""


def write(db: Database, worker: str | None, writes: list[Write], tally: Tally) -> list[str]:
    """Apply writes, and return the runs whose write was refused."""
    _append(db, worker, [(w.run, w.position, w.chunk) for w in writes if w.chunk is not None and not w.foreign])
    writes = [w for w in writes if w.leave or w.mail_read]
    if not writes:
        return []
    asked = [(n, w.run, int(w.foreign)) for n, w in enumerate(writes)]
    found = db.rows_each("n, id, is_foreign", asked, (int, int, str, str, str, int, int), _STANDING)
    standing = {row[0]: row for row in found}
    refused, foreign_chunks, mail_read, mail_left, leaves = [], [], [], [], []
    for n, w in enumerate(writes):
        if n not in standing:
            refused.append(w.run)
            continue
        _, seq, workflow, status, owner, last_mail, chunks = standing[n]
        unread = last_mail > w.mail_read
        if w.foreign:
            if owner is not None or chunks != w.position or unread:
                refused.append(w.run)
                continue
            if w.chunk is not None:
                foreign_chunks.append((w.run, w.position, w.chunk))
        elif owner != worker:
            raise _not_owned(worker)
        if last_mail and w.mail_read:
            mail_read.append((seq, w.mail_read))
        if (leave := w.leave) is None:
            continue
        wake_at = None
        if leave.status != RUNNING:
            if unread:
                refused.append(w.run)
                continue
        elif unread:
            wake_at = NOW
            mail_left.append((seq,))
        elif leave.wake_at is not None:
            wake_at = max(leave.wake_at, NOW)
        leaves.append((seq, leave.status, leave.lane, leave.fingerprint, wake_at, leave.ended_at, leave.note))
        tally[workflow, status] -= 1
        tally[workflow, leave.status] += 1
    _append(db, None, foreign_chunks)
    db.change_each(
        "seq, last",
        mail_read,
        "DELETE FROM mail WHERE id IN (SELECT id FROM item CROSS JOIN mail ON run = seq AND id <= last)",
    )
    db.change_each("seq", mail_left, "UPDATE mail SET owner = NULL WHERE run IN item")
    db.change_each(
        "seq, status, lane, fingerprint, wake_at, ended_at, note",
        leaves,
        """UPDATE runs SET owner = NULL, status = item.status, lane = item.lane, fingerprint = item.fingerprint,
            wake_at = item.wake_at, ended_at = item.ended_at, note = item.note
        FROM item WHERE runs.seq = item.seq""",
    )
    return refused


def _append(db: Database, owner: str | None, chunks: list[tuple[str, int, bytes]]) -> None:
    if chunks and db.change_each("id, position, chunk", chunks, _APPEND, owner) != len(chunks):
        raise _not_owned(owner)


def _not_owned(worker: str | None) -> StoreError:
    return StoreError(f"The worker {worker!r} wrote to a run that it does not own. Please report this fault in fanin.")


def create(db: Database, worker: str | None, runs: list[NewRun], tally: Tally) -> list[str]:
    """Add runs, and return the ids that were taken."""
    [first] = db.row("SELECT coalesce(max(seq), 0) + 1 FROM runs")
    numbered = list(enumerate(runs, first))
    added = db.change_each(
        "seq, id, workflow, fingerprint, lane, priority, created_at, family, owned, wake_at",
        [
            (seq, r.id, r.workflow, r.fingerprint, r.lane, r.priority, r.created_at, r.family, int(r.owned), r.wake_at)
            for seq, r in numbered
        ],
        """INSERT INTO runs SELECT seq, $ns, id, workflow, fingerprint, 'running', lane, priority, created_at, NULL,
            family, iif(owned, ?, NULL), iif(owned, NULL, max(wake_at, 0)), ''
        FROM item WHERE true ON CONFLICT (ns, id) DO NOTHING""",
        worker,
    )
    existing = []
    if added < len(runs):
        new = {seq for [seq] in db.rows((int,), "SELECT seq FROM runs WHERE seq >= ?", first)}
        existing = [run.id for seq, run in numbered if seq not in new]
        numbered = [(seq, run) for seq, run in numbered if seq in new]
    chunks = [(seq << POSITION_BITS, run.chunk) for seq, run in numbered]
    db.change_each("id, chunk", chunks, "INSERT INTO journal SELECT * FROM item")
    tally.update([(run.workflow, RUNNING) for _, run in numbered])
    return existing


def count(db: Database, tally: Tally) -> None:
    db.change_each(
        "workflow, status, runs",
        [(*kind, runs) for kind, runs in tally.items() if runs],
        "INSERT INTO counts SELECT $ns, * FROM item WHERE true ON CONFLICT DO UPDATE SET runs = runs + excluded.runs",
    )


def load(db: Database, wanted: Sequence[tuple[str, int]]) -> list[StoredRun | None]:
    """For each (id, position), the run with its chunks from there on, and no mail."""
    items = [(n, id, position) for n, (id, position) in enumerate(wanted)]
    rows = db.rows_each("n, id, position", items, (int, *ROW_TYPES), f"SELECT n, {ROW} FROM {NAMED_RUNS}")
    runs = {n: StoredRun(RunRow(*row), []) for n, *row in rows}
    for n, _, chunk in sorted(
        db.rows_each(
            "n, id, position",
            [items[n] for n in runs],
            (int, int, bytes),
            f"""SELECT n, j.id, chunk FROM {NAMED_RUNS}
            CROSS JOIN journal j ON j.id BETWEEN {_FIRST_CHUNK} + position AND {_LAST_CHUNK}""",
        )
    ):
        runs[n].chunks.append(chunk)
    return [runs.get(n) for n in range(len(wanted))]


def read(db: Database, wanted: Sequence[tuple[str, int]]) -> list[StoredRun | None]:
    runs = load(db, wanted)
    known = [run for run in runs if run is not None]
    for n, id, data in sorted(
        db.rows_each(
            "n, id",
            [(n, run.row.id) for n, run in enumerate(known) if run.row.status == RUNNING],
            (int, int, bytes),
            f"SELECT n, m.id, data FROM {NAMED_RUNS} CROSS JOIN mail m ON m.run = r.seq",
        )
    ):
        known[n].mail.append(Mail(known[n].row.id, id, data))
    return runs


def delete(db: Database, seqs: list[tuple[int]]) -> None:
    """Delete ended runs, which never have mail."""
    db.change_each("seq", seqs, "DELETE FROM runs WHERE seq IN item")
    db.change_each(
        "seq",
        seqs,
        f"""DELETE FROM journal WHERE id IN
        (SELECT id FROM item r CROSS JOIN journal ON id BETWEEN {_FIRST_CHUNK} AND {_LAST_CHUNK})""",
    )
