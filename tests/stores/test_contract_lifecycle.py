"""Opening and closing, twins, namespaces and notices."""

import asyncio

import pytest

from fanin.errors import StoreError
from fanin.stores.batch import MAX_NOTICE_BYTES, Ask, Claim, Entry, Need, Reply, Take
from fanin.stores.urls import store_for
from tests.support.batches import LANE, Sender, new_run, offer, stored


async def test_closing_is_safe_at_any_point(store_url, namespace):
    await store_for(store_url, namespace).close()
    store = store_for(store_url, namespace)
    await store.open()
    await store.listen(lambda notice: None)
    await store.close()
    await store.close()


async def test_a_missing_store_is_made_only_on_request(opened, store_url, namespace):
    for _ in range(2):
        with pytest.raises(StoreError):
            await opened(store_for(store_url, namespace), create=False)
    store = await opened(store_for(store_url, namespace))
    assert await (await opened(store.twin(), create=False)).counts() == {}


async def test_runs_and_workers_outlive_their_store_object(opened, durable_url, namespace):
    worker = await Sender.join(await opened(store_for(durable_url, namespace)), "worker")
    await worker.own("r")
    await worker.store.close()
    worker.store = await opened(store_for(durable_url, namespace), create=False)
    assert await worker.repeat() == Reply()
    assert (await stored(worker.store, "r")).row.owner == "worker"


async def test_many_can_make_a_store_at_once(opened, durable_url, namespace):
    stores = await asyncio.gather(*(opened(store_for(durable_url, namespace)) for _ in range(4)))
    replies = await asyncio.gather(*(Sender(store).commit(creates=[new_run("r")]) for store in stores))
    assert sorted(reply.existing for reply in replies) == [[], ["r"], ["r"], ["r"]]


async def test_namespaces_share_nothing(opened, durable_url, namespace):
    ours, theirs = [await opened(store_for(durable_url, name)) for name in (namespace, namespace.upper())]
    worker = await Sender.join(ours, "worker")
    asks = [Ask("a", (Need("db", 1),))]
    await worker.finish("over")
    await worker.commit(puts=[Entry("s", "k", b"v")], creates=[new_run("r")], offers=[offer("k")], asks=asks)
    assert await theirs.list_runs(workflow=None, status=None, limit=9, before=None) == ([], None)
    assert (await theirs.counts(), await theirs.entries("s"), await theirs.workers()) == ({}, {}, [])
    assert await theirs.prune(ended_before=9e9, workflow=None, status=None, limit=9) == 0
    namesake = await Sender.join(theirs, "worker")
    reply = await namesake.commit(
        creates=[new_run("over", owned=True)], asks=asks, take=Take([LANE], 9), claim=Claim([LANE], 9, ids=["r"])
    )
    assert reply == Reply(granted=["a"])
    await theirs.evict("worker")
    assert [w.gone for w in await ours.workers()] == [False]
    assert await worker.claim() == ["r"]


async def test_a_twin_works_on_another_threads_loop(store):
    async def create(twin):
        await twin.open()
        await Sender(twin).commit(creates=[new_run("r")])
        await twin.close()

    await asyncio.to_thread(asyncio.run, create(store.twin()))
    assert await store.running(["r"]) == {"r"}


async def test_calls_may_overlap(store, client):
    async def create(id):
        await Sender(store).commit(creates=[new_run(id, chunk=id.encode())])
        return (await stored(store, id)).chunks

    assert await asyncio.gather(*(create(str(n)) for n in range(150))) == [[str(n).encode()] for n in range(150)]


async def test_a_cancelled_call_harms_no_other(store):
    for turns in range(6):
        call = asyncio.create_task(Sender(store).commit(creates=[new_run(f"cancelled {turns}")]))
        for _ in range(turns):
            await asyncio.sleep(0)
        call.cancel()
        await asyncio.wait([call])
        assert await Sender(store).commit(creates=[new_run(str(turns))]) == Reply()
        assert await store.running([str(turns)]) == {str(turns)}


@pytest.mark.parametrize("notice", ["plain", "'\"\\%s{é}\n😀", "x" * MAX_NOTICE_BYTES], ids=["plain", "odd", "long"])
@pytest.mark.parametrize("with_run", [True, False])
async def test_every_listener_hears_a_notice_on_its_own_loop(store, opened, client, notice, with_run):
    heard = asyncio.Queue()
    for _ in range(2):
        listening = await opened(store.twin())
        await listening.listen(lambda text: heard.put_nowait((text, asyncio.get_running_loop())))
    await client.commit(creates=[new_run("r")] if with_run else [], notices=[notice])
    async with asyncio.timeout(30):
        for _ in range(2):
            text, loop = await heard.get()
            assert text in (notice, None)
            assert loop is asyncio.get_running_loop()


async def test_only_an_applied_batch_sends_its_notices(store, opened, worker):
    heard = asyncio.Queue()
    await (await opened(store.twin())).listen(heard.put_nowait)
    await worker.commit(guard=Entry("s", "absent", b"x"), notices=["unapplied"])
    await worker.commit(creates=[new_run("r")], notices=["applied"])
    async with asyncio.timeout(30):
        assert await heard.get() in ("applied", None)
    assert await store.running(["r"]) == {"r"}
