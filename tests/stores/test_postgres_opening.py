"""Making, recognising, refusing and migrating a PostgreSQL schema."""

import asyncio
import socket
import traceback

import asyncpg
import pytest

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.batch import Claim, Take
from fanin.stores.postgres import PostgresStore, connections, schema
from tests.support.batches import LANE, Sender, new_run
from tests.support.postgres_server import PostgresServer


@pytest.fixture
def store_url(postgres_server):
    return postgres_server.url


async def sql(url, query):
    connection = await asyncpg.connect(url)
    try:
        return await (connection.fetchval if query.startswith("SELECT") else connection.execute)(query)
    finally:
        await connection.close()


async def relations(url, namespace):
    return await sql(
        url,
        "SELECT ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = n.oid ORDER BY 1) "
        f"FROM pg_namespace n WHERE nspname = '{namespace}'",
    )


async def test_many_workers_start_on_an_empty_database(opened, store_url, namespace):
    stores = await asyncio.gather(*(opened(PostgresStore(store_url, namespace)) for _ in range(12)))
    await asyncio.gather(*(Sender(store).commit(creates=[new_run(str(n))]) for n, store in enumerate(stores)))
    assert await stores[0].counts() == {"report": {"running": 12}}


async def test_a_missing_store_is_not_made_unasked(opened, store_url, namespace):
    with pytest.raises(StoreError, match="no fanin store"):
        await opened(PostgresStore(store_url, namespace), create=False)
    assert await relations(store_url, namespace) is None


async def test_the_namespace_is_the_schema_as_written(opened, store_url, namespace):
    name = f"9.Mixed-{namespace}"
    store = await opened(PostgresStore(store_url, name))
    heard = asyncio.Queue()
    await store.listen(heard.put_nowait)
    await Sender(store).commit(notices=["hello"])
    assert await heard.get() == "hello"
    assert "runs" in await relations(store_url, name)


async def test_a_schema_with_other_tables_is_refused_untouched(opened, store_url, namespace):
    await sql(store_url, f"CREATE SCHEMA {namespace} CREATE TABLE runs (id int)")
    with pytest.raises(StoreError, match=r"not fanin's.*another namespace"):
        await opened(PostgresStore(store_url, namespace))
    assert await relations(store_url, namespace) == ["runs"]


async def test_a_newer_format_is_refused_untouched(opened, store, store_url, namespace):
    await sql(store_url, f"UPDATE {namespace}.fanin_format SET version = 99")
    with pytest.raises(StoreError, match=r"format 99.*Upgrade fanin"):
        await opened(store.twin())
    assert await sql(store_url, f"SELECT version FROM {namespace}.fanin_format") == 99


async def test_an_older_format_is_migrated_once_and_whole(opened, store, store_url, namespace, tmp_path, monkeypatch):
    await Sender(store).commit(creates=[new_run("r")])
    script = tmp_path / "next.sql"
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, script])

    script.write_text("CREATE TABLE added (); SELECT 1 / 0;")
    with pytest.raises(StoreError, match="division by zero"):
        await opened(store.twin())
    assert "added" not in await relations(store_url, namespace)

    script.write_text("CREATE TABLE added ();")
    migrated, *_ = await asyncio.gather(*(opened(store.twin()) for _ in range(4)))
    assert await sql(store_url, f"SELECT version FROM {namespace}.fanin_format") == len(schema.MIGRATIONS)
    assert "added" in await relations(store_url, namespace)
    assert await migrated.running(["r"]) == {"r"}


async def test_an_old_server_is_refused(opened, store_url, namespace, monkeypatch):
    monkeypatch.setattr(schema, "OLDEST_SERVER", 999)
    with pytest.raises(StoreError, match="Upgrade it to 999 or later"):
        await opened(PostgresStore(store_url, namespace))
    assert await relations(store_url, namespace) is None


async def test_an_existing_store_needs_no_right_to_change_its_schema(opened, store, store_url, namespace):
    await sql(
        store_url,
        f"""CREATE ROLE {namespace} LOGIN; GRANT USAGE ON SCHEMA {namespace} TO {namespace};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {namespace} TO {namespace};
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA {namespace} TO {namespace}""",
    )
    limited = await opened(PostgresStore(store_url.replace("postgres@", f"{namespace}@"), namespace))
    worker = await Sender.join(limited, "w")
    await worker.finish("r")
    assert await limited.prune(ended_before=1e12, workflow=None, status=None, limit=1) == 1


async def test_an_empty_schema_made_by_an_administrator_is_used(opened, store_url, namespace):
    await sql(store_url, f"CREATE ROLE {namespace} LOGIN; CREATE SCHEMA AUTHORIZATION {namespace}")
    store = await opened(PostgresStore(store_url.replace("postgres@", f"{namespace}@"), namespace))
    assert await store.counts() == {}


@pytest.mark.parametrize(("query", "expected"), [("", "on"), ("?synchronous_commit=off", "off")])
async def test_only_the_url_can_weaken_a_session(store_url, namespace, query, expected):
    await sql(
        store_url,
        f"""CREATE ROLE {namespace} LOGIN; ALTER ROLE {namespace} SET synchronous_commit = off;
        ALTER ROLE {namespace} SET default_transaction_isolation = serializable""",
    )
    pool = connections.Connections(store_url.replace("postgres@", f"{namespace}@") + query, namespace)
    try:
        connection = await pool.connect()
        assert await connection.fetchval("SHOW synchronous_commit") == expected
        assert await connection.fetchval("SHOW transaction_isolation") == "read committed"
    finally:
        pool.close()


async def test_a_batch_that_changes_nothing_takes_no_transaction_id(worker, store_url, namespace):
    await worker.own("r")
    receipt = f"SELECT (xmin, xmax)::text FROM {namespace}.receipts"
    before = await sql(store_url, receipt)
    await worker.commit(claim=Claim([LANE], 5, ids=["r"]), take=Take([LANE], 5))
    assert await sql(store_url, receipt) == before


async def refusal(url):
    store = PostgresStore(url, "fanin")
    with pytest.raises(StoreError) as caught:
        await store.open()
    await store.close()
    assert caught.value.__context__ is caught.value.__cause__ is None
    assert "hush" not in "".join(traceback.format_exception_only(caught.value))
    return caught.value


async def test_passwords(opened, tmp_path):
    with PostgresServer(tmp_path, password="hush@/:#1") as server:
        assert await (await opened(PostgresStore(server.url, "fanin"))).counts() == {}
        error = await refusal(server.url.replace("hush", "hush-wrong"))
        assert "password authentication failed" in str(error)
        assert not isinstance(error, StoreUnavailable)
        server.stop()
        assert isinstance(await refusal(server.url), StoreUnavailable)


@pytest.mark.parametrize("password", ["hush/hush", "a@hush", "hush#hush", "hush?hush", "[hush"])
async def test_a_password_that_needs_encoding_is_not_shown(postgres_server, password):
    error = await refusal(f"postgresql://localhost:{password}@127.0.0.1:{postgres_server.port}/postgres")
    assert "percent-encode" in str(error)


async def test_a_server_that_never_speaks_is_given_up(monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        error = await refusal(f"postgresql://user:hush@127.0.0.1:{silent.getsockname()[1]}/postgres")
    assert isinstance(error, StoreUnavailable)
    assert "did not answer" in str(error)
