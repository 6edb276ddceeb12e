"""Plans that were made while the tables were empty must still suit them when they are full."""

import asyncpg
import pytest

from fanin.stores.batch import Ask, Claim, Entry, Message, Need, Take, Write
from fanin.stores.postgres import PostgresStore
from tests.support.batches import LANE, Sender, ended, leaving, new_run, offer, parked, ready

ROWS = 20_000
TABLES = ["runs", "chunks", "mail", "offers", "permits", "catalog"]
FILL = f"""
    CREATE TEMP TABLE n AS SELECT g, 'filler' || g AS id, g % 5 AS kind FROM generate_series(1, {ROWS}) g;
    INSERT INTO runs
        (seq, priority, created_at, id, workflow, fingerprint, lane, status, wake_at, owner, ended_at, family)
    SELECT
        nextval('run_seq'), -1, g, id, 'report', 'v1', '{LANE}', CASE WHEN kind < 3 THEN 'running' ELSE 'completed' END,
        CASE kind WHEN 0 THEN 0 WHEN 1 THEN 1e12 END, CASE kind WHEN 2 THEN 'other' END,
        CASE WHEN kind > 2 THEN 1e12 END, CASE kind WHEN 4 THEN 'filler' || g - 1 END
    FROM n;
    SELECT tally(array_agg((workflow, status, 1)::change)) FROM runs WHERE priority = -1;
    INSERT INTO chunks SELECT id, 0, '' FROM n;
    INSERT INTO mail (run, owner, data) SELECT id, CASE kind WHEN 2 THEN 'other' END, '' FROM n;
    INSERT INTO offers (priority, key, run, lane, taker, data)
    SELECT -1, id, id, '{LANE}', CASE kind WHEN 2 THEN 'other' END, '' FROM n;
    INSERT INTO permits SELECT 0, CASE kind WHEN 0 THEN 1e12 END, id, id, CASE WHEN kind > 0 THEN 'other' END FROM n;
    INSERT INTO catalog SELECT 'space', id, '' FROM n;
"""
ROWS_READ = """
    SELECT relname::text, pg_stat_get_tuples_returned(oid) FROM pg_class
    WHERE relnamespace = $1::text::regnamespace AND relkind IN ('r', 'i')
"""


async def use_everything(store, tag):
    a, b, c, d = (f"{tag}{letter}" for letter in "abcd")
    worker = await Sender.join(store, tag)
    await worker.own(a, b)
    reply = await worker.commit(
        guard=Entry("space", a, None),
        puts=[Entry("space", a, b"value"), Entry("space", b, None)],
        creates=[new_run(a), new_run(c, wake_at=1.0), new_run(d, family=a, lane="other")],
        messages=[Message(id, b"mail") for id in (a, b, c)],
        offers=[offer(id, b) for id in (a, b, c, d)],
        asks=[Ask(id, (Need(a, 2),)) for id in (a, b, c)],
        take=Take([LANE], 3),
        claim=Claim([LANE, "none"], 4, ids=[d]),
    )
    assert await worker.repeat() == reply
    writes = [leaving(a, ended(), mail_read=reply.mail[-1].id), leaving(b, ready()), leaving(d, parked(1.0))]
    await worker.commit(writes=writes, withdrawn=[a, d], settled=[b], freed=[(a, a)], claim=Claim(["none"], 1))
    await Sender(store).commit(writes=[Write(id, 2, b"", leave=ended(), foreign=True) for id in (b, d)])
    await store.read([(a, 0), (b, 1)])
    await store.running([a, b])
    await store.entries("space", [a])
    await store.holders([a])
    for workflow in (None, "report"):
        for status in (None, "running", "completed", "failed"):
            await store.list_runs(workflow=workflow, status=status, limit=2, before=None)
    assert await store.evict(tag)
    assert await store.prune(ended_before=1e6, workflow=None, status=None, limit=5) == 2


@pytest.mark.parametrize("statistics", ["none", "empty", "few"])
async def test_no_call_reads_more_rows_as_the_store_grows(opened, postgres_server, namespace, statistics):
    store = await opened(PostgresStore(postgres_server.url, namespace))
    admin = await asyncpg.connect(postgres_server.url, server_settings={"search_path": namespace})

    async def rows_read():
        await admin.execute("SELECT pg_stat_force_next_flush()")
        await store._connections.call("flush", lambda own: own.execute("SELECT pg_stat_force_next_flush()"), 30)
        return dict(await admin.fetch(ROWS_READ, namespace))

    try:
        for table in TABLES:
            await admin.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
        if statistics == "few":
            await use_everything(store, "sample")
        if statistics != "none":
            await admin.execute(f"VACUUM ANALYZE {', '.join(TABLES)}")
        await use_everything(store, "early")
        await admin.execute(FILL)
        before = await rows_read()
        await use_everything(store, "late")
        read = {name: total - before[name] for name, total in (await rows_read()).items()}
    finally:
        await admin.close()
    assert read["runs_pkey"] > 0
    assert {name: rows for name, rows in read.items() if rows > ROWS / 50} == {}
