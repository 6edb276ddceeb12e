-- Format 1: the tables, and the types that the functions take and return. batch.py describes their fields.

CREATE TABLE fanin_format (version int NOT NULL);
INSERT INTO fanin_format VALUES (0);

-- A run is owned if it has an owner, ready if wake_at <= 0, and otherwise parked or ended. A write with no leave
-- does not touch this table.
CREATE TABLE runs (
    seq bigint NOT NULL,
    priority bigint NOT NULL,
    created_at float8 NOT NULL,
    ended_at float8,
    wake_at float8,
    id text COLLATE "C" PRIMARY KEY,
    workflow text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    fingerprint text NOT NULL,
    lane text COLLATE "C" NOT NULL,
    family text COLLATE "C",
    owner text COLLATE "C",
    note text NOT NULL DEFAULT ''
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
CREATE SEQUENCE run_seq OWNED BY runs.seq;
CREATE INDEX runs_listed ON runs (workflow, status, seq);
CREATE INDEX runs_owned ON runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX runs_ready ON runs (lane, priority DESC, created_at, seq) WHERE wake_at <= 0;
CREATE INDEX runs_parked ON runs (wake_at) WHERE wake_at > 0;
CREATE INDEX runs_ended ON runs (workflow, status, ended_at) WHERE ended_at IS NOT NULL AND family IS NULL;
CREATE INDEX runs_children ON runs (family) WHERE family IS NOT NULL;

CREATE TABLE chunks (
    run text COLLATE "C",
    position int,
    data bytea NOT NULL,
    PRIMARY KEY (run, position)
) WITH (toast_tuple_target = 8160);

-- `owner` follows that of the run, so that a worker finds its mail without visiting its runs.
CREATE TABLE mail (
    id bigint GENERATED ALWAYS AS IDENTITY,
    run text COLLATE "C",
    owner text COLLATE "C",
    data bytea NOT NULL,
    PRIMARY KEY (run, id)
);
CREATE INDEX mail_owned ON mail (owner) WHERE owner IS NOT NULL;

CREATE TABLE offers (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    priority bigint NOT NULL,
    revoked boolean NOT NULL DEFAULT false,
    key text COLLATE "C" PRIMARY KEY,
    run text COLLATE "C" NOT NULL,
    lane text COLLATE "C" NOT NULL,
    taker text COLLATE "C",
    data bytea NOT NULL
);
CREATE INDEX offers_open ON offers (lane, priority DESC, seq) WHERE taker IS NULL;
CREATE INDEX offers_taken ON offers (taker, revoked) WHERE taker IS NOT NULL;

-- The default compression costs far more time than the writes that it saves.
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;
ALTER TABLE mail ALTER data SET STORAGE EXTERNAL;
ALTER TABLE offers ALTER data SET STORAGE EXTERNAL;

-- A permit has a worker until it is freed, and an expiry after.
CREATE TABLE permits (
    linger float8 NOT NULL,
    expires_at float8,
    key text COLLATE "C",
    holder text COLLATE "C",
    worker text COLLATE "C",
    PRIMARY KEY (key, holder)
);
CREATE INDEX permits_held ON permits (worker) WHERE worker IS NOT NULL;
CREATE INDEX permits_lingering ON permits (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE catalog (
    space text COLLATE "C",
    key text COLLATE "C",
    value bytea NOT NULL,
    PRIMARY KEY (space, key)
);

-- The names that aliases stand for: see aliases.py.
CREATE TABLE long_names (
    alias text COLLATE "C" PRIMARY KEY,
    name text NOT NULL
);

-- A count of runs is the sum over its shards.
CREATE TABLE tallies (
    runs bigint NOT NULL,
    shard int,
    workflow text COLLATE "C",
    status text COLLATE "C",
    PRIMARY KEY (workflow, status, shard)
);

CREATE TABLE workers (
    beats bigint NOT NULL DEFAULT 0,
    beat_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    id text COLLATE "C" PRIMARY KEY,
    info bytea NOT NULL
);

-- Each worker's last batch. It is apart from `workers` so that a heartbeat never waits for a commit.
CREATE TABLE receipts (
    worker text COLLATE "C" PRIMARY KEY,
    number bigint,
    idle bigint NOT NULL DEFAULT 0,
    applied boolean,
    refused text[],
    existing text[],
    undelivered int[],
    granted text[],
    permit_in float8,
    full_keys text[],
    taken text[],
    claimed text[]
);

CREATE TYPE entry AS (space text, key text, value bytea);
CREATE TYPE chunk AS (run text, position int, data bytea);
CREATE TYPE mail_read AS (run text, id bigint);
CREATE TYPE foreign_write AS (run text, position int, mail_read bigint);
CREATE TYPE leave AS (run text, status text, lane text, fingerprint text, wake_at float8, ended_at float8, note text);
CREATE TYPE new_run AS (
    id text, workflow text, fingerprint text, lane text, priority bigint, created_at float8, chunk bytea,
    owned boolean, wake_at float8, family text, after text
);
CREATE TYPE message AS (run text, data bytea);
CREATE TYPE offer AS (key text, run text, lane text, priority bigint, data bytea);
CREATE TYPE permit AS (holder text, key text);
CREATE TYPE need AS (key text, capacity bigint, linger float8);
CREATE TYPE ask AS (holder text, needs need[]);
CREATE TYPE take AS (lanes text[], count bigint);
CREATE TYPE claim AS (lanes text[], count bigint, above bigint, ids text[]);
CREATE TYPE change AS (workflow text, status text, runs int);
CREATE TYPE summary AS (
    id text, workflow text, fingerprint text, status text, priority bigint, created_at float8, ended_at float8,
    family text, owner text, wake_at float8, note text
);
-- Bulk data leaves in parts, since no one value may pass 1 GB. `kind` is 'run', 'chunk', 'mail' or 'offer'.
CREATE TYPE part AS (kind text, data bytea, summary summary, run text, number bigint, key text, lane text);
