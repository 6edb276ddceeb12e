"""The Redis store when the server or the network misbehaves."""

import asyncio
import os
import shutil
import signal
import time
from math import nan

import pytest
import redis

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.batch import Batch, Claim, Message, Write
from fanin.stores.redis import RedisStore
from tests.support.batches import LANE, Sender, ended, eventually, leaving, new_run, parked, row, stored
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer


@pytest.fixture
def server(redis_server, tmp_path):
    with RedisServer(tmp_path / "redis", appendfsync="always") as server:
        yield server


@pytest.fixture
def admin(server):
    with server.client() as admin:
        yield admin


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
async def store(proxy, opened):
    return await opened(RedisStore(f"redis://127.0.0.1:{proxy.port}", "fanin"))


@pytest.fixture
async def impatient(server, opened):
    return await opened(RedisStore(server.url + "?socket_timeout=1", "fanin"))


async def test_a_restart_loses_only_the_scripts(server, impatient):
    worker = await Sender.join(impatient, "worker")
    await worker.own("r")
    server.kill()
    with pytest.raises(StoreUnavailable):
        await worker.commit(writes=[Write("r", 1, b"second")])
    server.restart()
    assert (await worker.repeat()).applied
    assert (await stored(impatient, "r")).chunks == [b"first", b"second"]


async def test_a_connection_closed_while_idle_is_replaced_unnoticed(admin, impatient):
    admin.client_kill_filter(_type="normal")
    for _ in range(3):
        await asyncio.sleep(0)
    assert await impatient.backlog() == 0


async def test_a_lost_reply_is_not_resent(store, proxy, client):
    await client.commit(creates=[new_run("r")])
    proxy.drop_reply(b"only once")
    with pytest.raises(StoreUnavailable):
        await client.commit(messages=[Message("r", b"only once")])
    assert len((await stored(store, "r")).mail) == 1


async def test_a_copy_that_arrives_after_its_repeat_claims_nothing(store, opened, proxy, worker, client):
    proxy.refuse()
    poll = Batch(1.0, "worker", 1, claim=Claim([LANE], 1))
    with pytest.raises(StoreUnavailable):
        await store.commit(poll)
    proxy.accept()
    assert (await store.commit(poll)).claimed == []
    await client.commit(creates=[new_run("r")])
    await (await opened(store.twin())).commit(poll)
    assert (await row(store, "r")).owner is None


async def test_a_copy_that_arrives_after_a_later_batch_is_not_applied(store, opened, worker):
    await worker.own("r")
    await worker.commit(writes=[Write("r", 1, b"second")])
    await worker.commit(writes=[Write("r", 2, b"third")])
    await (await opened(store.twin())).commit(Batch(1.0, "worker", 2, writes=[Write("r", 1, b"second")]))
    assert (await stored(store, "r")).chunks == [b"first", b"second", b"third"]


async def test_a_worker_whose_commits_the_server_lost_is_evicted(server, impatient, tmp_path):
    worker = await Sender.join(impatient, "worker")
    await worker.own("r")
    shutil.copytree(server.directory, tmp_path / "earlier")
    await worker.commit(writes=[Write("r", 1, b"lost")])
    server.kill()
    shutil.copytree(tmp_path / "earlier", server.directory, dirs_exist_ok=True)
    await asyncio.to_thread(server.start)
    assert not (await worker.commit(writes=[Write("r", 2, b"after a gap")])).applied
    assert (await stored(impatient, "r")).chunks == [b"first"]
    assert await (await Sender.join(impatient, "successor")).claim() == ["r"]


async def test_every_call_to_a_silent_server_gives_up(server, impatient):
    os.kill(server.process.pid, signal.SIGSTOP)
    errors = await asyncio.gather(*(impatient.backlog() for _ in range(2_000)), return_exceptions=True)
    assert {type(error) for error in errors} == {StoreUnavailable}
    with pytest.raises(StoreUnavailable, match="did not answer"):
        await impatient.twin().open()
    os.kill(server.process.pid, signal.SIGCONT)
    assert await impatient.backlog() == 0


async def test_a_blocked_event_loop_is_not_taken_for_a_silent_server(impatient):
    call = asyncio.create_task(impatient.backlog())
    await asyncio.sleep(0)
    time.sleep(1.2)
    assert await call == 0


async def test_closing_ends_a_call_in_flight(server, opened):
    store = await opened(RedisStore(server.url + "?socket_timeout=1000", "fanin"))
    os.kill(server.process.pid, signal.SIGSTOP)
    call = asyncio.create_task(store.backlog())
    await asyncio.sleep(0)
    await store.close()
    with pytest.raises(StoreUnavailable, match="closed"):
        await call


async def test_a_demoted_primary_is_waited_out(redis_server, tmp_path, admin, store, client):
    with RedisServer(tmp_path / "successor") as successor:
        admin.replicaof("127.0.0.1", successor.port)
        with pytest.raises(StoreUnavailable, match="replica"):
            await client.commit(creates=[new_run("r")])
        admin.replicaof("NO", "ONE")
    assert (await client.repeat()).existing == []


async def test_a_primary_short_of_replicas_is_waited_out(admin, client):
    admin.config_set("min-replicas-to-write", 1)
    with pytest.raises(StoreUnavailable):
        await client.commit(creates=[new_run("r")])


async def test_a_loading_server_is_waited_out(server, admin, store):
    admin.mset({str(n): os.urandom(1024) for n in range(2_000)})
    admin.save()
    server.kill()
    server.options = {"appendonly": "no", "key_load_delay": 20_000, "loading_process_events_interval_bytes": 1024}
    server.spawn()

    async def reported_loading():
        with pytest.raises(StoreUnavailable) as caught:
            await store.counts()
        return "loading" in str(caught.value)

    await eventually(reported_loading)
    with pytest.raises(StoreUnavailable, match="loading"):
        await store.twin().open()


async def test_a_full_server_refuses_whole_batches_but_can_be_pruned(admin, store, opened, worker):
    await worker.finish("old")
    await worker.own("r")
    admin.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="out of memory") as caught:
        await worker.commit(writes=[leaving("r", ended())], creates=[new_run("new")])
    assert type(caught.value) is StoreError
    assert (await stored(store, "r")).chunks == [b"first"]
    assert await stored(store, "new") is None
    assert (await store.beat("worker"))[0].beats == 1
    other = await opened(store.twin())
    assert await other.prune(ended_before=1e12, workflow=None, status=None, limit=10) == 1
    admin.config_set("maxmemory", 0)
    assert (await worker.repeat()).applied
    assert (await row(store, "r")).status == "completed"


async def test_a_batch_that_crosses_the_memory_limit_is_applied_whole(admin, store, client):
    admin.config_set("maxmemory", admin.info("memory")["used_memory"] + 3_000_000)
    await client.commit(creates=[new_run(str(n), chunk=os.urandom(200)) for n in range(6_000)])
    with pytest.raises(redis.OutOfMemoryError):
        admin.set("more", bytes(3_000_000))
    assert await store.backlog() == 6_000


async def test_a_refused_repeat_does_not_claim_that_nothing_was_stored(admin, proxy, worker):
    await worker.own("r")
    proxy.drop_reply(b"second")
    with pytest.raises(StoreUnavailable):
        await worker.commit(writes=[Write("r", 1, b"second")])
    admin.config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="out of memory"):
        await worker.repeat()


@pytest.mark.parametrize("bad", [leaving("b", parked(nan)), leaving("unknown", ended())])
async def test_a_faulty_batch_is_not_half_applied(store, worker, bad):
    await worker.own("a", "b")
    with pytest.raises(StoreError):
        await worker.commit(writes=[Write("a", 1, b"second"), bad])
    assert (await stored(store, "a")).chunks == [b"first"]


async def test_a_listener_reports_a_gap_and_hears_again(server, impatient):
    heard = asyncio.Queue()
    await impatient.listen(heard.put_nowait)
    server.restart()
    assert await heard.get() is None
    await Sender(impatient).commit(notices=["again"])
    assert await heard.get() == "again"


async def test_a_listener_replaces_a_connection_that_went_silent(opened, proxy, admin):
    store, heard = (
        await opened(RedisStore(f"redis://127.0.0.1:{proxy.port}?socket_timeout=1", "fanin")),
        asyncio.Queue(),
    )
    await store.listen(heard.put_nowait)
    proxy.delay(0, 1_000)
    connections = admin.info("stats")["total_connections_received"]

    async def reconnecting():
        return admin.info("stats")["total_connections_received"] > connections

    await eventually(reconnecting)
    proxy.delay(0)
    assert await heard.get() is None
