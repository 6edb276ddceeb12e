-- What workers share: offers, permits and the catalog. The rules for locks and plans are at the top of commit.sql.

-- Locks names that may have no row. They fall into 64 buckets, since the server has room for only so many locks.
CREATE OR REPLACE FUNCTION lock_names(_table regclass, _names text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(_table::int, bucket)
    FROM (SELECT DISTINCT hashtext(name) & 63 AS bucket FROM unnest(_names) name ORDER BY 1) buckets;
END $$;

-- Returns whether the guard held.
CREATE OR REPLACE FUNCTION put_entries(_guard entry, _puts entry[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _put entry;
BEGIN
    PERFORM lock_names('catalog', ARRAY(SELECT key FROM unnest(_puts || _guard) WHERE key IS NOT NULL));
    IF _guard.value IS DISTINCT FROM (SELECT value FROM catalog WHERE space = _guard.space AND key = _guard.key) THEN
        RETURN false;
    END IF;
    FOREACH _put IN ARRAY coalesce(_puts, '{}') LOOP
        IF _put.value IS NULL THEN
            DELETE FROM catalog WHERE space = _put.space AND key = _put.key;
        ELSE
            INSERT INTO catalog VALUES (_put.*) ON CONFLICT (space, key) DO UPDATE SET value = excluded.value;
        END IF;
    END LOOP;
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION return_offers(_keys text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _messages message[];
BEGIN
    WITH gone AS (DELETE FROM offers WHERE key = ANY (_keys) RETURNING run, data, seq)
    SELECT array_agg((run, data)::message ORDER BY seq) INTO _messages FROM gone;
    PERFORM send(_messages);
END $$;

CREATE OR REPLACE FUNCTION end_offers(_withdrawn text[], _settled text[], _worker text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM offers WHERE key = ANY (_withdrawn || _settled) ORDER BY key FOR UPDATE;
    IF _withdrawn IS NOT NULL THEN
        PERFORM return_offers(ARRAY(SELECT key FROM offers WHERE key = ANY (_withdrawn) AND coalesce(taker IS NULL)));
        UPDATE offers SET revoked = true WHERE key = ANY (_withdrawn);
    END IF;
    IF _settled IS NOT NULL THEN
        DELETE FROM offers WHERE key = ANY (_settled) AND coalesce(taker = _worker, false);
    END IF;
END $$;

-- Searches as claim_runs does.
CREATE OR REPLACE FUNCTION take_offers(_take take, _worker text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    _wanted bigint := _take.count;
    _depth bigint := _take.count;
    _candidates text[];
    _won text[];
    _taken text[];
BEGIN
    WHILE _wanted > 0 LOOP
        _candidates := ARRAY(
            SELECT o.key FROM unnest(_take.lanes) l, LATERAL (
                SELECT key, priority, seq FROM offers
                WHERE lane = l AND taker IS NULL ORDER BY priority DESC, seq LIMIT _depth
            ) o ORDER BY priority DESC, seq LIMIT _depth
        );
        EXIT WHEN _candidates = '{}';
        _won := ARRAY(
            SELECT o.key FROM unnest(_candidates) c, LATERAL (
                SELECT key FROM offers WHERE key = c AND coalesce(taker IS NULL) FOR UPDATE SKIP LOCKED
            ) o LIMIT _wanted
        );
        UPDATE offers SET taker = _worker WHERE key = ANY (_won);
        _taken := _taken || _won;
        EXIT WHEN cardinality(_candidates) < _depth;
        _wanted := _wanted - cardinality(_won);
        _depth := _depth * 2;
    END LOOP;
    RETURN _taken;
END $$;

-- This needs no lock on the keys: an ask that does not see it yet only finds them fuller than they are.
CREATE OR REPLACE FUNCTION free_permits(_freed permit[]) RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _now float8 := date_part('epoch', clock_timestamp());
BEGIN
    UPDATE permits SET worker = NULL, expires_at = _now + linger WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM permits WHERE key = f.key AND holder = f.holder AND expires_at IS NULL)
        FROM unnest(_freed) f
    ));
    DELETE FROM permits
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM permits WHERE expires_at <= _now FOR UPDATE SKIP LOCKED));
END $$;

CREATE OR REPLACE FUNCTION grant_permits(
    _asks ask[], _worker text, OUT _granted text[], OUT _permit_in float8, OUT _full text[]
) LANGUAGE plpgsql AS $$
DECLARE
    _keys text[] := ARRAY(SELECT DISTINCT n.key FROM unnest(_asks) a, unnest(a.needs) n);
    _indexes jsonb;
    _used bigint[];
    _expiries float8[];
    _now float8;
    _ask ask;
    _need need;
    _index int;
    _fits boolean;
    _met ask[];
BEGIN
    PERFORM lock_names('permits', _keys);
    _now := date_part('epoch', clock_timestamp());
    -- Subscripts take constant time only in an array with no NULL.
    SELECT jsonb_object_agg(k, n), array_agg(p.used ORDER BY n), array_agg(coalesce(p.expiry, 'Infinity') ORDER BY n)
    INTO _indexes, _used, _expiries FROM unnest(_keys) WITH ORDINALITY keys (k, n), LATERAL (
        SELECT count(*) AS used, min(expires_at) AS expiry FROM permits
        WHERE key = k AND coalesce(expires_at > _now, true)
    ) p;
    FOREACH _ask IN ARRAY _asks LOOP
        _fits := true;
        FOREACH _need IN ARRAY _ask.needs LOOP
            _index := _indexes -> _need.key;
            IF _used[_index] >= _need.capacity THEN
                _fits := false;
                _full := _full || _need.key;
                _permit_in := least(_permit_in, nullif(_expiries[_index], 'Infinity') - _now);
            END IF;
        END LOOP;
        CONTINUE WHEN NOT _fits;
        FOREACH _need IN ARRAY _ask.needs LOOP
            _index := _indexes -> _need.key;
            _used[_index] := _used[_index] + 1;
        END LOOP;
        _granted := _granted || _ask.holder;
        _met := _met || _ask;
    END LOOP;
    IF _full IS NOT NULL THEN
        _full := ARRAY(SELECT DISTINCT unnest(_full));
    END IF;
    INSERT INTO permits (key, holder, worker, linger)
    SELECT n.key, a.holder, _worker, n.linger FROM unnest(_met) a, unnest(a.needs) n ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION add_long_names(_aliases text[], _names text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO long_names SELECT * FROM unnest(_aliases, _names) ORDER BY 1 ON CONFLICT DO NOTHING;
END $$;
