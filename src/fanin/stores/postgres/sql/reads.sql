-- Reads. All the statements of a STABLE function see one moment. The rules for plans are at the top of commit.sql.

CREATE OR REPLACE FUNCTION summarise(r runs) RETURNS summary LANGUAGE sql IMMUTABLE AS $$
    SELECT (
        r.id, r.workflow, r.fingerprint, r.status, r.priority, r.created_at, r.ended_at, r.family, r.owner,
        r.wake_at, r.note
    )::summary
$$;

-- For each id: a 'run' part, with no summary if it is unknown, then its chunks, then its mail if `_mail`.
CREATE OR REPLACE FUNCTION run_parts(_ids text[], _positions int[], _mail boolean) RETURNS SETOF part
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT p.*, NULL, NULL FROM unnest(_ids, _positions) w (id, position), LATERAL (
        SELECT 'run', NULL::bytea, (SELECT summarise(r) FROM runs r WHERE r.id = w.id), NULL, NULL::bigint
        UNION ALL (
            SELECT 'chunk', data, NULL, NULL, NULL FROM chunks
            WHERE run = w.id AND position >= coalesce(w.position, 0) ORDER BY position
        )
        UNION ALL (SELECT 'mail', data, NULL, run, id FROM mail WHERE _mail AND run = w.id ORDER BY id)
    ) p;
END $$;

-- The bulk of a reply: the worker's mail, the offers that it took and the runs that it claimed.
CREATE OR REPLACE FUNCTION worker_parts(_worker text, _claimed text[], _taken text[]) RETURNS SETOF part
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT 'mail', data, NULL::summary, run, id, NULL, NULL FROM mail WHERE owner = _worker ORDER BY id;
    IF _taken IS NOT NULL THEN
        RETURN QUERY SELECT 'offer', o.data, NULL::summary, o.run, o.priority, o.key, o.lane
        FROM unnest(_taken) k, LATERAL (SELECT * FROM offers WHERE key = k LIMIT 1) o;
    END IF;
    -- A worker that was evicted since its commit has no claim on these.
    IF _claimed IS NOT NULL AND EXISTS (SELECT FROM receipts WHERE worker = _worker) THEN
        RETURN QUERY SELECT * FROM run_parts(_claimed, NULL, false);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION running(_ids text[]) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT id FROM runs WHERE id = ANY (_ids) AND coalesce(status = 'running', false);
END $$;

CREATE OR REPLACE FUNCTION counts(_workflow text, _status text)
RETURNS TABLE (workflow text, status text, total bigint) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT t.workflow, t.status, sum(t.runs)::bigint FROM tallies t
    WHERE coalesce(t.workflow = _workflow, true) AND coalesce(t.status = _status, true)
    GROUP BY t.workflow, t.status HAVING sum(t.runs) > 0;
END $$;

-- One index serves every filter: the newest runs of each workflow and status are merged. Stopping at the known
-- total saves a walk over the entries that ended runs leave behind until the next vacuum.
CREATE OR REPLACE FUNCTION list_runs(_workflow text, _status text, _limit bigint, _before bigint)
RETURNS TABLE (cursor bigint, summary summary) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT page.seq, (SELECT summarise(r) FROM runs r WHERE r.ctid = page.place) FROM (
        SELECT newest.* FROM counts(_workflow, _status) t, LATERAL (
            SELECT seq, ctid AS place FROM runs
            WHERE workflow = t.workflow AND status = t.status AND seq < coalesce(_before, 9223372036854775807)
            ORDER BY seq DESC LIMIT least(_limit, t.total)
        ) newest ORDER BY seq DESC LIMIT _limit
    ) page;
END $$;

CREATE OR REPLACE FUNCTION backlog() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT count(*) FROM runs WHERE wake_at <= 0);
END $$;

CREATE OR REPLACE FUNCTION entries(_space text, _keys text[]) RETURNS TABLE (key text, value bytea)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _keys IS NULL THEN
        RETURN QUERY SELECT c.key, c.value FROM catalog c WHERE c.space = _space;
    ELSE
        RETURN QUERY SELECT c.* FROM unnest(_keys) k,
            LATERAL (SELECT c.key, c.value FROM catalog c WHERE c.space = _space AND c.key = k LIMIT 1) c;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION holders(_keys text[]) RETURNS TABLE (key text, holders text[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT p.key, array_agg(p.holder) FROM permits p
    WHERE p.key = ANY (_keys) AND p.expires_at IS NULL GROUP BY p.key;
END $$;

CREATE OR REPLACE FUNCTION long_names(_aliases text[]) RETURNS SETOF long_names
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM long_names WHERE alias = ANY (_aliases);
END $$;
