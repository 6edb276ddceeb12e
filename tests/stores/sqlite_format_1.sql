-- Format 1. Never edit this: change the schema and add a migration.
PRAGMA application_id = 1718511982;
PRAGMA user_version = 1;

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
