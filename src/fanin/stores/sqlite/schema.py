"""The tables, and the way from each earlier format to this one."""

from fanin.errors import StoreError
from fanin.stores.sqlite.database import Database

APPLICATION_ID = int.from_bytes(b"fnin")

# A journal row's id is `(run's seq << 28) + position`, so a run's chunks lie together and need no second index.
# `runs.wake_at` is 0 for a ready run, and null for one that is owned, has ended or waits for mail alone.
# `mail.owner` repeats its run's owner, so that finding a worker's mail costs nothing when it has none.
# `workers` changes with every commit, so what is large or is for peers lies apart in `heartbeats`.
SCHEMA = """
CREATE TABLE namespaces (ns TEXT PRIMARY KEY, changes INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE catalog (ns TEXT NOT NULL, space TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL) STRICT;
CREATE UNIQUE INDEX catalog_by_key ON catalog (ns, space, key);

CREATE TABLE runs (
    seq INTEGER PRIMARY KEY, ns TEXT NOT NULL, id TEXT NOT NULL, workflow TEXT NOT NULL, fingerprint TEXT NOT NULL,
    status TEXT NOT NULL, lane TEXT NOT NULL, priority INTEGER NOT NULL, created_at REAL NOT NULL, ended_at REAL,
    family TEXT, owner TEXT, wake_at REAL, note TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX runs_by_id ON runs (ns, id);
CREATE INDEX runs_by_status ON runs (ns, workflow, status);
CREATE INDEX runs_owned ON runs (ns, owner) WHERE owner NOT NULL;
CREATE INDEX runs_ready ON runs (ns, lane, priority DESC) WHERE wake_at = 0;
CREATE INDEX runs_parked ON runs (ns, wake_at) WHERE wake_at > 0;
CREATE INDEX runs_by_family ON runs (ns, family, status) WHERE family NOT NULL;
CREATE INDEX runs_ended ON runs (ns, workflow, status, ended_at) WHERE ended_at NOT NULL AND family IS NULL;
CREATE TABLE counts (
    ns TEXT, workflow TEXT, status TEXT, runs INTEGER NOT NULL, PRIMARY KEY (ns, workflow, status)
) STRICT, WITHOUT ROWID;
CREATE TABLE journal (id INTEGER PRIMARY KEY, chunk BLOB NOT NULL) STRICT;

CREATE TABLE mail (
    id INTEGER PRIMARY KEY AUTOINCREMENT, ns TEXT NOT NULL, run INTEGER NOT NULL, owner TEXT, data BLOB NOT NULL
) STRICT;
CREATE INDEX mail_by_run ON mail (run);
CREATE INDEX mail_owned ON mail (ns, owner) WHERE owner NOT NULL;

CREATE TABLE offers (
    seq INTEGER PRIMARY KEY, ns TEXT NOT NULL, key TEXT NOT NULL, run TEXT NOT NULL, lane TEXT NOT NULL,
    priority INTEGER NOT NULL, taker TEXT, revoked INTEGER NOT NULL DEFAULT 0, data BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX offers_by_key ON offers (ns, key);
CREATE INDEX offers_waiting ON offers (ns, lane, priority DESC) WHERE taker IS NULL;
CREATE INDEX offers_taken ON offers (ns, taker, revoked) WHERE taker NOT NULL;

CREATE TABLE permits (
    seq INTEGER PRIMARY KEY, ns TEXT NOT NULL, key TEXT NOT NULL, holder TEXT NOT NULL, worker TEXT,
    linger REAL NOT NULL, expires_at REAL
) STRICT;
CREATE UNIQUE INDEX permits_by_key ON permits (ns, key, holder);
CREATE INDEX permits_held ON permits (ns, worker) WHERE worker NOT NULL;
CREATE INDEX permits_lingering ON permits (ns, expires_at) WHERE expires_at NOT NULL;

CREATE TABLE workers (
    ns TEXT, id TEXT, idle INTEGER NOT NULL DEFAULT 0, number INTEGER, decisions BLOB, PRIMARY KEY (ns, id)
) STRICT, WITHOUT ROWID;
CREATE TABLE heartbeats (
    ns TEXT, worker TEXT, beats INTEGER NOT NULL, beat_at REAL NOT NULL, info BLOB NOT NULL, PRIMARY KEY (ns, worker)
) STRICT, WITHOUT ROWID;
"""

MIGRATIONS: list[str] = []
"""The first script takes format 1 to format 2, and so on. A change to `SCHEMA` adds one."""


def is_current(db: Database, name: str, create: bool) -> bool:
    """Whether the store can be used as it is. Raises if it cannot be made so. Changes nothing."""
    found = _format(db, name)
    exists = found > 0 and db.row("SELECT 1 FROM namespaces WHERE ns = $ns") is not None
    if not exists and not create:
        [namespace] = db.row("SELECT $ns")
        raise StoreError(
            f'{name} has no fanin store with the namespace "{namespace}". Check both, or start a worker to make it.'
        )
    return exists and found == len(MIGRATIONS) + 1


def install(db: Database, name: str) -> None:
    """Bring the tables to this format and add the namespace. Another process may just have done so."""
    found = _format(db, name)
    for script in MIGRATIONS[found - 1 :] if found else [SCHEMA]:
        db.connection.executescript(script)
    db.change(f"PRAGMA application_id = {APPLICATION_ID}")
    db.change(f"PRAGMA user_version = {len(MIGRATIONS) + 1}")
    db.change("INSERT OR IGNORE INTO namespaces VALUES ($ns, 0)")


def _format(db: Database, name: str) -> int:
    """The format of the database, or 0 if it is empty."""
    application, found, tables = db.row(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    )
    if application != APPLICATION_ID and (application or found or tables):
        raise StoreError(f"{name} is another program's SQLite database. Give fanin a file of its own.")
    if found > len(MIGRATIONS) + 1:
        raise StoreError(
            f"{name} has format {found}, and this fanin reads formats up to {len(MIGRATIONS) + 1}. Upgrade fanin."
        )
    return int(found)
