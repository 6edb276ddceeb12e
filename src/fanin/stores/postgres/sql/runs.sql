-- Changes to runs and their mail. The rules for locks and plans are at the top of commit.sql.

CREATE OR REPLACE FUNCTION lock_runs(_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM runs WHERE id = ANY (_ids) ORDER BY id FOR UPDATE;
END $$;

-- Counts go to the first shard that no other transaction holds, so nobody waits.
CREATE OR REPLACE FUNCTION tally(_changes change[]) RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _shard int := 0;
BEGIN
    WHILE NOT pg_try_advisory_xact_lock('tallies'::regclass::int, _shard) LOOP
        _shard := _shard + 1;
    END LOOP;
    INSERT INTO tallies AS t (workflow, status, shard, runs)
    SELECT workflow, status, _shard, sum(runs) FROM unnest(_changes) GROUP BY workflow, status
    ON CONFLICT (workflow, status, shard) DO UPDATE SET runs = t.runs + excluded.runs;
END $$;

CREATE OR REPLACE FUNCTION refuse_foreign(_writes foreign_write[]) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT array_agg(w.run) FROM unnest(_writes) w
        WHERE (SELECT owner IS NULL FROM runs WHERE id = w.run) IS NOT TRUE
            OR w.position - 1 <> (SELECT position FROM chunks WHERE run = w.run ORDER BY position DESC LIMIT 1)
            OR (SELECT true FROM mail WHERE run = w.run AND id > w.mail_read LIMIT 1)
    );
END $$;

-- Returns the runs that could not end because they have mail. Their rows are already locked.
CREATE OR REPLACE FUNCTION leave_runs(_leaves leave[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    _refused text[];
    _woken text[];
    _changes change[];
BEGIN
    WITH leaving AS (
        SELECT l.*, r.*, (SELECT true FROM mail WHERE run = l.run LIMIT 1) IS NOT NULL AS unread
        FROM unnest(_leaves) l,
            LATERAL (SELECT ctid AS place, workflow, status AS was FROM runs WHERE id = l.run LIMIT 1) r
    ), updated AS (
        UPDATE runs SET
            owner = NULL, status = l.status, lane = l.lane, fingerprint = l.fingerprint, ended_at = l.ended_at,
            note = l.note, wake_at = CASE WHEN l.unread THEN 0 WHEN l.status = 'running' THEN l.wake_at END
        FROM leaving l WHERE runs.ctid = l.place AND (l.status = 'running' OR NOT l.unread)
    )
    SELECT
        array_agg(run) FILTER (WHERE unread AND status <> 'running'),
        array_agg(run) FILTER (WHERE unread AND status = 'running'),
        array_agg((workflow, was, -1)::change) FILTER (WHERE status <> was AND NOT unread)
            || array_agg((workflow, status, 1)::change) FILTER (WHERE status <> was AND NOT unread)
    INTO _refused, _woken, _changes FROM leaving;
    IF _woken IS NOT NULL THEN
        UPDATE mail SET owner = NULL WHERE run = ANY (_woken);
    END IF;
    PERFORM tally(_changes);
    RETURN _refused;
END $$;

-- Returns the ids that were taken. Runs are numbered in the order given, but inserted in the order of their ids,
-- since an insert waits for any uncommitted one with the same id.
CREATE OR REPLACE FUNCTION create_runs(_creates new_run[], _worker text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    _created text[];
    _changes change[];
BEGIN
    WITH created AS (
        INSERT INTO runs (seq, id, workflow, status, fingerprint, lane, priority, created_at, family, owner, wake_at)
        SELECT
            seq, id, workflow, 'running', fingerprint, lane, priority, created_at, family,
            CASE WHEN owned THEN _worker END, CASE WHEN NOT owned THEN wake_at END
        FROM (SELECT nextval('run_seq') AS seq, * FROM unnest(_creates)) c ORDER BY id COLLATE "C"
        ON CONFLICT (id) DO NOTHING
        RETURNING id, workflow
    )
    SELECT array_agg(id), array_agg((workflow, 'running', 1)::change) INTO _created, _changes FROM created;
    PERFORM tally(_changes);
    IF cardinality(_created) = cardinality(_creates) THEN
        INSERT INTO chunks SELECT id, 0, chunk FROM unnest(_creates);
        RETURN NULL;
    END IF;
    INSERT INTO chunks SELECT id, 0, chunk FROM unnest(_creates) WHERE (id IN (SELECT unnest(_created))) IS TRUE;
    RETURN ARRAY(SELECT id FROM unnest(_creates) WHERE id NOT IN (SELECT unnest(_created)));
END $$;

-- Returns the positions of the messages that were dropped. An id is drawn only under the lock on its run, so the
-- ids of one run become visible in order.
CREATE OR REPLACE FUNCTION send(_messages message[]) RETURNS int[] LANGUAGE plpgsql STRICT AS $$
DECLARE
    _undelivered int[];
    _parked text[];
BEGIN
    WITH addressed AS (
        SELECT m.*, r.* FROM unnest(_messages) WITH ORDINALITY m LEFT JOIN LATERAL (
            SELECT id, owner, wake_at FROM runs WHERE id = m.run AND coalesce(status = 'running', false) FOR UPDATE
        ) r ON true
    ), sent AS (
        INSERT INTO mail (run, owner, data) SELECT run, owner, data FROM addressed WHERE id IS NOT NULL
    )
    SELECT
        array_agg(ordinality - 1) FILTER (WHERE id IS NULL),
        array_agg(id) FILTER (WHERE id IS NOT NULL AND owner IS NULL AND wake_at IS DISTINCT FROM 0)
    INTO _undelivered, _parked FROM addressed;
    IF _parked IS NOT NULL THEN
        UPDATE runs SET wake_at = 0 WHERE id = ANY (_parked);
    END IF;
    RETURN _undelivered;
END $$;

-- Candidates are read without locks, and only those that are taken get locked: a lock on any other would hide it
-- from a worker that wants it. If other workers hold some of them, the search goes deeper.
CREATE OR REPLACE FUNCTION claim_runs(_claim claim, _worker text, _now float8, OUT _claimed text[], OUT _wake float8)
LANGUAGE plpgsql AS $$
DECLARE
    _wanted bigint := _claim.count;
    _depth bigint := _claim.count;
    _candidates text[];
    _won text[];
BEGIN
    SELECT wake_at INTO _wake FROM runs WHERE wake_at > 0 ORDER BY wake_at LIMIT 1;
    IF _wake <= _now THEN
        UPDATE runs SET wake_at = 0
        WHERE id = ANY (ARRAY(SELECT id FROM runs WHERE wake_at > 0 AND wake_at <= _now FOR UPDATE SKIP LOCKED));
        SELECT wake_at INTO _wake FROM runs WHERE wake_at > 0 ORDER BY wake_at LIMIT 1;
    END IF;
    WHILE _wanted > 0 LOOP
        _candidates := ARRAY(
            SELECT r.id FROM unnest(_claim.lanes) l, LATERAL (
                SELECT id, priority, created_at, seq FROM runs
                WHERE lane = l AND wake_at <= 0 ORDER BY priority DESC, created_at, seq LIMIT _depth
            ) r
            WHERE _claim.above IS NULL OR priority > _claim.above
            ORDER BY priority DESC, created_at, seq LIMIT _depth
        );
        EXIT WHEN _candidates = '{}';
        _won := ARRAY(
            SELECT r.id FROM unnest(_candidates) c, LATERAL (
                SELECT id FROM runs WHERE id = c AND coalesce(wake_at <= 0 AND lane = ANY (_claim.lanes), false)
                FOR UPDATE SKIP LOCKED
            ) r LIMIT _wanted
        );
        UPDATE runs SET owner = _worker, wake_at = NULL, note = '' WHERE id = ANY (_won);
        _claimed := _claimed || _won;
        EXIT WHEN cardinality(_candidates) < _depth;
        _wanted := _wanted - cardinality(_won);
        _depth := _depth * 2;
    END LOOP;
    IF _claim.ids <> '{}' THEN
        WITH won AS (
            UPDATE runs SET owner = _worker, wake_at = NULL, note = ''
            WHERE id = ANY (_claim.ids) AND coalesce(wake_at <= _now, false) RETURNING id
        )
        SELECT _claimed || array_agg(id) INTO _claimed FROM won;
    END IF;
    IF _claimed IS NOT NULL THEN
        UPDATE mail SET owner = _worker WHERE run = ANY (_claimed);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION prune(_before float8, _workflow text, _status text, _limit bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    _ids text[];
    _changes change[];
BEGIN
    _ids := ARRAY(
        SELECT r.id FROM counts(_workflow, _status) t, LATERAL (
            SELECT id, ended_at FROM runs p
            WHERE workflow = t.workflow AND status = t.status AND ended_at < _before AND family IS NULL
                AND (SELECT true FROM runs WHERE family = p.id AND coalesce(status = 'running', false) LIMIT 1) IS NULL
            ORDER BY ended_at LIMIT _limit
        ) r WHERE t.status <> 'running' ORDER BY ended_at LIMIT _limit
    );
    PERFORM lock_runs(_ids || ARRAY(SELECT id FROM runs WHERE family = ANY (_ids)));
    -- One of a family may have been revived before it was locked.
    _ids := ARRAY(
        SELECT id FROM runs p WHERE id = ANY (_ids) AND coalesce(status <> 'running' AND ended_at < _before, false)
            AND (SELECT true FROM runs WHERE family = p.id AND coalesce(status = 'running', false) LIMIT 1) IS NULL
    );
    _ids := _ids || ARRAY(SELECT id FROM runs WHERE family = ANY (_ids));
    WITH gone AS (DELETE FROM runs WHERE id = ANY (_ids) RETURNING workflow, status)
    SELECT array_agg((workflow, status, -1)::change) INTO _changes FROM gone;
    DELETE FROM chunks WHERE run = ANY (_ids);
    PERFORM tally(_changes);
    RETURN coalesce(cardinality(_changes), 0);
END $$;
