"""A store that goes away, loses replies or restarts."""

import asyncio
import logging
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager

import pytest

from fanin import Engine, StoreError, StoreUnavailable
from fanin.runtime.durable import membership
from fanin.stores.sqlite import thread
from tests.crashes.flows import WORKFLOWS, let_go
from tests.support.fleet import Fleet
from tests.support.postgres_server import PostgresServer
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

SERVERS = pytest.mark.parametrize("durable_url", ["redis", "postgres"], indirect=True)


@pytest.fixture
def proxy(durable_url):
    with Proxy.before(durable_url) as proxy:
        yield proxy


@pytest.fixture
def faulty(request, durable_url, monkeypatch):
    """A URL of the store, and a context in which it cannot be written through that URL."""

    @contextmanager
    def locked():
        with closing(sqlite3.connect(durable_url.removeprefix("sqlite:///"))) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def unreachable():
        proxy.refuse()
        yield
        proxy.accept()

    if durable_url.startswith("sqlite"):
        monkeypatch.setattr(thread, "BUSY_LIMIT", 0.05)
        return durable_url, locked
    proxy = request.getfixturevalue("proxy")
    return proxy.url, unreachable


async def test_an_outage_is_waited_out_is_logged_once_and_expires_nobody(faulty, ledger, client, engine_here, caplog):
    url, outage = faulty
    busy = await engine_here(url, lease=1)
    run = await busy.start("held")
    await ledger.wait_for(1, step="middle")
    await engine_here(url, lease=1)
    workers = {worker.id for worker in await client.workers()}
    caplog.clear()
    with outage():
        let_go()
        late = asyncio.create_task(busy.start("single"))
        await asyncio.sleep(2.2)  # Past two leases, and past the slow poll, so that both engines notice.
        assert not late.done()
        assert ledger.find(step="last") == []

    assert [(await each.wait()).status for each in (run, await late)] == ["completed"] * 2
    assert sorted(entry.step for entry in ledger.find()) == ["first", "last", "middle", "only"]
    assert {worker.id for worker in await client.workers()} == workers
    await until(lambda: len(caplog.records) >= 4)
    said = Counter(record.msg for record in caplog.records if record.levelno >= logging.WARNING)
    assert said == {"Waiting for the store: %s": 2, "The store %s is back.": 2}


async def test_a_start_that_was_given_up_does_not_happen_later(faulty, client, engine_here):
    url, outage = faulty
    impatient = await engine_here(url, worker=False, outage_timeout=0)
    with outage(), pytest.raises(StoreUnavailable):
        await impatient.start("single", id="given up")
    await impatient.start("single", id="next")
    assert [run.id for run in await client.list_runs()] == ["next"]


async def test_a_worker_that_leaves_during_an_outage_says_so_and_its_run_goes_on(
    faulty, ledger, client, engine_here, caplog, monkeypatch
):
    url, outage = faulty
    leaver, run = await engine_here(url, lease=0.5), await client.start("held")
    await ledger.wait_for(1, step="middle")
    with outage(), monkeypatch.context() as patch:
        patch.setattr(membership, "_LAST_WORDS", 0.05)
        await leaver.__aexit__(None, None, None)
    assert "did not hear that this worker left" in caplog.text
    let_go()
    await engine_here()
    assert (await run.wait()).steps["middle"].crashes == 1


@SERVERS
@pytest.mark.parametrize("worker", [True, False])
async def test_a_lost_reply_repeats_nothing(proxy, ledger, client, engine_here, worker):
    proxy.drop_every_other_reply(containing=b"unlucky")
    engine = await engine_here(proxy.url, worker=worker)
    runs = [await engine.start("brief", id=f"unlucky {number}") for number in range(3)]
    if not worker:
        await engine_here(proxy.url)
    states = [await (await client.get(run.id)).wait() for run in runs]
    assert [(state.status, state.steps["middle"].crashes) for state in states] == [("completed", 0)] * 3
    assert Counter((entry.run, entry.step) for entry in ledger.find()).most_common(1)[0][1] == 1
    assert proxy.replies_dropped >= 4


@SERVERS
async def test_the_store_restarts_during_recovery(durable_url, tmp_path, namespace, ledger, engine_here):
    redis = durable_url.startswith("redis")
    with (
        RedisServer(tmp_path, appendfsync="always") if redis else PostgresServer(tmp_path) as server,
        Fleet(tmp_path, "tests.crashes.flows", server.url, namespace, lease=0.5) as fleet,
    ):
        [victim] = await fleet.start(1)
        async with Engine(server.url, worker=False, namespace=namespace) as client:
            runs = await client.start_many("held", range(100))
        await ledger.wait_for(100, step="middle")
        victim.kill()
        async with Engine(server.url, workflows=WORKFLOWS, namespace=namespace, concurrency=10, drain=0) as heir:
            await ledger.wait_for(110, step="middle")
            let_go()
            await asyncio.to_thread(server.kill)
            await asyncio.to_thread(server.start)
            assert {(await (await heir.get(run.id)).wait()).status for run in runs} == {"completed"}
    assert Counter(entry.step for entry in ledger.find()) == {"first": 100, "middle": 200, "last": 100}


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"maxmemory": "100mb", "maxmemory_policy": "allkeys-lru"}, "CONFIG SET maxmemory-policy noeviction"),
        ({"appendonly": "no"}, "CONFIG SET appendonly yes"),
    ],
)
async def test_a_redis_that_may_lose_runs_is_refused_with_the_remedy(redis_server, tmp_path, settings, remedy):
    with RedisServer(tmp_path, **settings) as server:
        with pytest.raises(StoreError, match=remedy):
            await Engine(server.url).__aenter__()
        with server.client() as admin:
            admin.execute_command(*remedy.split())
        async with Engine(server.url) as engine:
            assert len(await engine.workers()) == 1


async def test_a_worker_registers_again_with_a_volatile_redis_that_comes_back_empty(redis_server, tmp_path, ledger):
    with RedisServer(tmp_path, appendonly="no") as server:
        url = f"{server.url}?volatile=true"
        async with Engine(url, workflows=WORKFLOWS), Engine(url, worker=False) as client:
            server.restart()
            await until(client.workflows)
            assert (await client.run("single")).status == "completed"
