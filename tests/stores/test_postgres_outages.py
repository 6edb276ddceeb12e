"""A PostgreSQL that crashes, falls silent or reports a deadlock, and a client that stops reading."""

import asyncio
import signal
import sys
import time

import asyncpg
import pytest

from fanin.errors import StoreUnavailable
from fanin.stores.batch import Claim, Message, Write
from fanin.stores.postgres import PostgresStore, subscription
from fanin.stores.postgres import store as store_module
from tests.support.batches import LANE, Sender, eventually, ids, mail_data, new_run, row, stored
from tests.support.postgres_server import PostgresServer
from tests.support.proxy import Proxy


@pytest.fixture
def store_url(postgres_server):
    return postgres_server.url


@pytest.fixture
def proxy(postgres_server):
    with Proxy(postgres_server.port) as proxy:
        yield proxy


@pytest.fixture
async def distant(opened, proxy, postgres_server, namespace):
    return await opened(
        PostgresStore(postgres_server.url.replace(str(postgres_server.port), str(proxy.port)), namespace)
    )


@pytest.fixture
async def admin(store, store_url, namespace):
    connection = await asyncpg.connect(store_url, server_settings={"search_path": namespace})
    yield connection
    await connection.close()


async def blocked(admin, count=1):
    await eventually(lambda: admin.fetchval("SELECT count(*) >= $1 FROM pg_locks WHERE NOT granted", count))


async def test_commits_and_listening_outlive_a_crash(opened, tmp_path):
    with PostgresServer(tmp_path) as server:
        store = await opened(PostgresStore(server.url, "fanin"))
        heard = asyncio.Queue()
        await store.listen(heard.put_nowait)
        worker = await Sender.join(store, "w")
        await worker.own("r")
        server.kill()
        with pytest.raises(StoreUnavailable):
            await worker.commit(messages=[Message("r", b"mail")], notices=["back"])
        server.start()
        assert await heard.get() is None
        assert mail_data(await worker.repeat()) == [b"mail"]
        assert await heard.get() == "back"


async def test_a_worker_whose_confirmed_commit_was_lost_is_evicted(store, worker, admin):
    await worker.own("r")
    await worker.commit(writes=[Write("r", 1, b"lost")])
    await admin.execute("DELETE FROM chunks WHERE position = 1; UPDATE receipts SET number = number - 1")
    assert not (await worker.commit(writes=[Write("r", 2, b"past the gap")])).applied
    run = await stored(store, "r")
    assert (run.chunks, run.row.owner, await store.workers()) == ([b"first"], None, [])


async def test_a_lost_reply_is_repeated_and_not_applied_twice(distant, proxy):
    worker = await Sender.join(distant, "w")
    await worker.commit(creates=[new_run("a"), new_run("b")])
    proxy.drop_reply(b"marker")
    with pytest.raises(StoreUnavailable):
        await worker.commit(messages=[Message("a", b"marker")], claim=Claim([LANE], 1))
    reply = await worker.repeat()
    assert (ids(reply.claimed), mail_data(reply)) == (["a"], [b"marker"])


async def test_a_silent_server_is_given_up(distant, proxy, monkeypatch):
    proxy.delay(3600)
    with monkeypatch.context() as patch:
        patch.setattr(store_module, "_CALL_TIMEOUT", 0.05)
        with pytest.raises(StoreUnavailable, match="did not answer"):
            await distant.counts()
    proxy.delay(0)
    assert await distant.counts() == {}


async def test_a_blocked_event_loop_is_not_blamed_on_the_server(store, monkeypatch):
    monkeypatch.setattr(store_module, "_CALL_TIMEOUT", 1.0)
    asyncio.get_running_loop().call_soon(time.sleep, 1.1)
    assert await store.counts() == {}


async def test_a_first_try_that_arrives_after_its_repeat_is_ignored(distant, proxy, store, client):
    worker = await Sender.join(distant, "w")
    await worker.commit()
    proxy.refuse()
    with pytest.raises(StoreUnavailable):
        await worker.commit(claim=Claim([LANE], 1))
    proxy.accept()
    assert (await worker.repeat()).claimed == []
    await client.commit(creates=[new_run("r")])
    worker.store = store
    assert (await worker.repeat()).claimed == []
    assert (await row(store, "r")).owner is None


async def test_a_repeat_waits_for_its_first_try(worker, admin, store):
    await worker.own("r")
    await admin.execute("BEGIN; SELECT FROM runs FOR UPDATE")
    first = asyncio.create_task(worker.commit(messages=[Message("r", b"once")]))
    await blocked(admin)
    second = asyncio.create_task(worker.repeat())
    await blocked(admin, 2)
    assert [row.beats for row in await store.beat(worker.id)] == [1]
    await admin.execute("COMMIT")
    assert mail_data(await first) == mail_data(await second) == [b"once"]


async def test_a_deadlock_is_tried_again(opened, worker, admin, store_url, namespace):
    hasty = await opened(PostgresStore(f"{store_url}?deadlock_timeout=300", namespace))
    await worker.own("a", "b", "c")
    other = await asyncpg.connect(store_url)
    await other.execute(f"BEGIN; SELECT FROM {namespace}.runs WHERE id = 'b' FOR UPDATE")
    await admin.execute("SET deadlock_timeout = '1h'; BEGIN; SELECT FROM runs WHERE id = 'c' FOR UPDATE")
    commit = asyncio.create_task(Sender(hasty).commit(messages=[Message(id, b"once") for id in "abc"]))
    await blocked(admin)
    wanting = asyncio.create_task(admin.execute("SELECT FROM runs WHERE id = 'a' FOR UPDATE; COMMIT"))
    await blocked(other, 2)
    # The commit now moves on to "c" and closes the circle, so it is the one that the server aborts.
    await other.close()
    await wanting
    assert (await commit).undelivered == []
    assert mail_data(await stored(hasty, "a")) == [b"once"]


async def test_a_listener_notices_a_silent_connection(distant, proxy, client, monkeypatch):
    heard = asyncio.Queue()
    await distant.listen(heard.put_nowait)
    proxy.delay(3600)
    with monkeypatch.context() as patch:
        patch.setattr(subscription, "PING_SECONDS", 0.5)
        await eventually(lambda: asyncio.sleep(0, proxy.requests_delayed))
    proxy.delay(0)
    assert await heard.get() is None
    await client.commit(notices=["again"])
    assert await heard.get() == "again"


async def test_closing_ends_a_call_in_flight(distant, proxy):
    proxy.delay(3600)
    call = asyncio.create_task(distant.counts())
    await asyncio.sleep(0)
    await distant.close()
    with pytest.raises(StoreUnavailable, match="closed"):
        await call


CLAIMER = """
import asyncio, sys
from fanin.stores.batch import Batch, Claim, Message
from fanin.stores.postgres import PostgresStore
store = PostgresStore(*sys.argv[1:])
asyncio.run(store.commit(Batch(1.0, "worker", 1, messages=[Message("big", b"")], claim=Claim(["main"], 1))))
"""


async def test_a_stopped_worker_holds_no_lock_however_large_its_reply(
    worker, client, admin, store, store_url, namespace
):
    await client.commit(creates=[new_run("big", chunk=bytes(20_000_000))])
    await admin.execute("BEGIN; SELECT FROM runs FOR UPDATE")
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", CLAIMER, store_url, namespace)
    try:
        await blocked(admin)
        process.send_signal(signal.SIGSTOP)
        await admin.execute("COMMIT")
        await eventually(lambda: admin.fetchval("SELECT owner = 'worker' FROM runs"))
        assert await store.evict("worker")
    finally:
        process.kill()
        await process.wait()
