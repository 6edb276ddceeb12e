-- A commit, and the coming and going of workers.
--
-- Locks. Each call is one statement under READ COMMITTED, where every inner statement sees all that was committed
-- before it began. So whatever a lock guards is read in a later statement than the one that takes it. Locks are
-- taken in this order, and sorted within each kind:
--
--     1. the worker, which puts its commits, their repeats and its eviction in a row
--     2. catalog keys
--     3. the rows of runs, which guard their mail too
--     4. the rows of offers
--     5. permit keys
--
-- Claims, takes and tallies pass over what is locked. The first and the keys are advisory locks, which write nothing.
--
-- Plans. A plan is made once per connection, perhaps while the tables are empty and any index looks as good as any
-- other. So each statement leaves the planner one way: tables are probed from LATERAL or scalar subqueries and never
-- joined, and a condition that could draw in another index is wrapped in coalesce().

CREATE OR REPLACE FUNCTION lock_worker(_worker text) RETURNS boolean LANGUAGE sql AS $$
    -- The planner puts this in place of the call.
    SELECT pg_advisory_xact_lock('workers'::regclass::int, hashtext(_worker)) IS NOT NULL
$$;

-- An empty list is passed as NULL. `parts` is NULL if it is too large, and is then read with worker_parts(): the
-- server sends a reply before it commits, so a stopped client would keep its locks if the reply filled the socket.
CREATE OR REPLACE FUNCTION apply_batch(
    _now float8, _worker text, _number bigint, _confirmed bigint, _idle bigint, _remember boolean, _guard entry,
    _puts entry[], _foreign foreign_write[], _reads mail_read[], _chunks chunk[], _leaves leave[], _creates new_run[],
    _messages message[], _offers offer[], _withdrawn text[], _settled text[], _freed permit[], _asks ask[],
    _take take, _claim claim, _notices text[],
    OUT receipt bigint, OUT applied boolean, OUT refused text[], OUT existing text[], OUT undelivered int[],
    OUT granted text[], OUT permit_in float8, OUT full_keys text[], OUT taken text[], OUT claimed text[],
    OUT next_wake float8, OUT revoked text[], OUT parts part[]
) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    _last receipts;
    _has_mail boolean;
    _targets text[];
    _needs_locks boolean;
BEGIN
    applied := false;
    parts := '{}';
    IF _worker IS NOT NULL AND lock_worker(_worker) THEN
        SELECT * INTO _last FROM receipts r WHERE r.worker = _worker;
        -- A lower number is a try that was given up, and has arrived late.
        IF NOT FOUND OR _number < _last.number THEN
            RETURN;
        END IF;
        receipt := _last.number;
        -- A failover or a restore has lost commits that the worker was told of. To go on would leave gaps in journals.
        IF coalesce(receipt, -1) < _confirmed THEN
            PERFORM evict(_worker, NULL);
            RETURN;
        END IF;
    END IF;

    IF _number = _last.number THEN
        SELECT
            _last.applied, _last.refused, _last.existing, _last.undelivered, _last.granted, _last.permit_in,
            _last.full_keys, _last.taken, _last.claimed,
            (SELECT wake_at FROM runs WHERE wake_at > 0 AND _claim.count IS NOT NULL ORDER BY wake_at LIMIT 1)
        INTO applied, refused, existing, undelivered, granted, permit_in, full_keys, taken, claimed, next_wake;
    ELSE
        applied := CASE WHEN _guard.key IS NULL AND _puts IS NULL THEN true ELSE put_entries(_guard, _puts) END;
        <<changes>>
        BEGIN
            EXIT changes WHEN NOT applied;

            -- All are locked or none, since one that is of no use now may be by the time it is reached.
            IF _messages IS NOT NULL OR _withdrawn IS NOT NULL THEN
                _targets := ARRAY(
                    SELECT run FROM unnest(_messages) UNION ALL SELECT run FROM offers WHERE key = ANY (_withdrawn)
                );
            END IF;
            _needs_locks := _leaves IS NOT NULL;
            IF NOT _needs_locks AND (_targets IS NOT NULL OR _claim.ids <> '{}') THEN
                _needs_locks :=
                    EXISTS (SELECT FROM runs WHERE id = ANY (_targets) AND coalesce(status = 'running', false))
                    OR EXISTS (SELECT FROM runs WHERE id = ANY (_claim.ids) AND coalesce(wake_at <= _now, false));
            END IF;
            IF _needs_locks THEN
                PERFORM lock_runs(_targets || _claim.ids || ARRAY(SELECT run FROM unnest(_leaves)));
            END IF;

            IF _foreign IS NOT NULL THEN
                refused := refuse_foreign(_foreign);
            END IF;
            IF refused IS NOT NULL THEN
                _reads := ARRAY(SELECT r FROM unnest(_reads) r WHERE r.run NOT IN (SELECT unnest(refused)));
                _chunks := ARRAY(SELECT c FROM unnest(_chunks) c WHERE c.run NOT IN (SELECT unnest(refused)));
                _leaves := ARRAY(SELECT l FROM unnest(_leaves) l WHERE l.run NOT IN (SELECT unnest(refused)));
            END IF;
            IF _reads IS NOT NULL THEN
                DELETE FROM mail WHERE ctid = ANY (ARRAY(
                    SELECT m.ctid FROM unnest(_reads) r,
                        LATERAL (SELECT ctid FROM mail WHERE run = r.run AND id <= r.id OFFSET 0) m
                ));
            END IF;
            IF _chunks IS NOT NULL THEN
                INSERT INTO chunks SELECT * FROM unnest(_chunks);
            END IF;
            IF _leaves IS NOT NULL THEN
                refused := refused || leave_runs(_leaves);
            END IF;

            IF _creates IS NOT NULL THEN
                IF refused IS NOT NULL THEN
                    _creates := ARRAY(
                        SELECT c FROM unnest(_creates) c WHERE (c.after IN (SELECT unnest(refused))) IS NOT TRUE
                    );
                END IF;
                existing := create_runs(_creates, _worker);
            END IF;
            undelivered := send(_messages);

            IF _offers IS NOT NULL THEN
                INSERT INTO offers (key, run, lane, priority, data) SELECT * FROM unnest(_offers)
                ON CONFLICT DO NOTHING;
            END IF;
            IF _withdrawn IS NOT NULL OR _settled IS NOT NULL THEN
                PERFORM end_offers(_withdrawn, _settled, _worker);
            END IF;
            IF _freed IS NOT NULL THEN
                PERFORM free_permits(_freed);
            END IF;
            IF _asks IS NOT NULL THEN
                SELECT * INTO granted, permit_in, full_keys FROM grant_permits(_asks, _worker);
            END IF;
            IF _take.count > 0 THEN
                taken := take_offers(_take, _worker);
            END IF;
            IF _claim.count IS NOT NULL THEN
                _claim.count := _claim.count - coalesce(cardinality(taken), 0);
                SELECT * INTO claimed, next_wake FROM claim_runs(_claim, _worker, _now);
            END IF;
            IF _notices IS NOT NULL THEN
                PERFORM pg_notify('fanin.' || current_schema, notice) FROM unnest(_notices) notice;
                _remember := true;
            END IF;
        END;

        -- A transaction gets an id with its first write.
        IF _worker IS NOT NULL AND (
            _remember OR applied AND (_idle <> _last.idle OR pg_current_xact_id_if_assigned() IS NOT NULL)
        ) THEN
            UPDATE receipts r SET
                number = _number, idle = CASE WHEN applied THEN _idle ELSE r.idle END, applied = applied,
                refused = refused, existing = existing, undelivered = undelivered, granted = granted,
                permit_in = permit_in, full_keys = full_keys, taken = taken, claimed = claimed
            WHERE r.worker = _worker;
            receipt := _number;
        END IF;
    END IF;

    IF _worker IS NOT NULL THEN
        SELECT
            ARRAY(SELECT o.key FROM offers o WHERE o.taker = _worker AND o.revoked),
            EXISTS (SELECT FROM mail WHERE owner = _worker)
        INTO revoked, _has_mail;
        IF _has_mail OR claimed IS NOT NULL OR taken IS NOT NULL THEN
            WITH p AS MATERIALIZED (SELECT * FROM worker_parts(_worker, claimed, taken))
            SELECT ARRAY(SELECT p::part FROM p) INTO parts
            WHERE (SELECT coalesce(sum(coalesce(octet_length(data) + 64, 256)), 0) FROM p) <= 65536;
        END IF;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION add_worker(_worker text, _info bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_worker(_worker);
    INSERT INTO workers (id, info) VALUES (_worker, _info) ON CONFLICT (id) DO UPDATE SET info = excluded.info;
    INSERT INTO receipts (worker) VALUES (_worker) ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION describe_worker(_worker text, _info bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE workers SET info = _info WHERE id = _worker;
END $$;

-- Lists the workers, after a heartbeat of this one if it is given.
CREATE OR REPLACE FUNCTION beat(_worker text)
RETURNS TABLE (id text, info bytea, beats bigint, silent_for float8, idle bigint) LANGUAGE plpgsql AS $$
BEGIN
    IF _worker IS NOT NULL THEN
        UPDATE workers w SET beats = w.beats + 1, beat_at = clock_timestamp() WHERE w.id = _worker;
    END IF;
    RETURN QUERY SELECT
        w.id, w.info, w.beats, greatest(date_part('epoch', clock_timestamp() - w.beat_at), 0),
        (SELECT r.idle FROM receipts r WHERE r.worker = w.id)
    FROM workers w ORDER BY w.id;
END $$;

CREATE OR REPLACE FUNCTION evict(_worker text, _beats bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _owned text[];
    _taken text[];
BEGIN
    PERFORM lock_worker(_worker);
    DELETE FROM workers WHERE id = _worker AND beats = coalesce(_beats, beats);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM receipts WHERE worker = _worker;
    _owned := ARRAY(SELECT id FROM runs WHERE owner = _worker);
    PERFORM lock_runs(_owned || ARRAY(SELECT run FROM offers WHERE taker = _worker));
    UPDATE runs SET owner = NULL, wake_at = 0 WHERE id = ANY (_owned);
    UPDATE mail SET owner = NULL WHERE owner = _worker;
    _taken := ARRAY(SELECT key FROM offers WHERE taker = _worker);
    PERFORM FROM offers WHERE key = ANY (_taken) ORDER BY key FOR UPDATE;
    PERFORM return_offers(_taken);
    PERFORM free_permits(ARRAY(SELECT (holder, key)::permit FROM permits WHERE worker = _worker));
    RETURN true;
END $$;
