"""Permits. A store may time lingering by its own clock or by the batch's, so these tests send the real time."""

import asyncio
import time

from fanin.stores.batch import Ask, Need, Reply
from tests.support.batches import Sender, eventually


def ask(holder, *needs):
    return Ask(holder, needs)


async def test_a_key_gives_out_its_capacity_across_workers(store, worker, peer):
    db = Need("db", 2)
    assert await worker.commit(asks=[ask("a", db)]) == Reply(granted=["a"])
    assert await peer.commit(asks=[ask("b", db), ask("c", db)]) == Reply(granted=["b"], full=["db"])
    holders = await store.holders(["db", "unused"])
    assert {key: sorted(names) for key, names in holders.items()} == {"db": ["a", "b"]}
    assert await store.holders([]) == {}


async def test_an_ask_gets_all_or_nothing_and_holds_up_no_other(store, worker):
    db, api = Need("db", 1), Need("api", 1)
    reply = await worker.commit(asks=[ask("z", db), ask("both", api, db), ask("a", api)])
    assert reply.granted == ["z", "a"]
    assert await store.holders(["db", "api"]) == {"db": ["z"], "api": ["a"]}


async def test_the_reply_names_each_full_key_once_and_so_does_its_repeat(worker):
    db, api, roomy = Need("db", 1), Need("api", 1), Need("roomy", 9)
    reply = await worker.commit(asks=[ask("a", db, api), ask("b", roomy, db), ask("c", db, api), ask("d", roomy)])
    assert reply == Reply(granted=["a", "d"], full=["api", "db"])
    assert await worker.repeat() == reply


async def test_each_ask_brings_its_own_capacity(worker):
    asks = [ask("a", Need("db", 1)), ask("b", Need("db", 2)), ask("c", Need("db", 2)), ask("d", Need("db", 3))]
    assert (await worker.commit(asks=asks)).granted == ["a", "b", "d"]


async def test_a_freed_permit_can_be_had_in_the_same_batch(store, worker):
    db, api = Need("db", 1), Need("api", 1)
    await worker.commit(asks=[ask("a", db, api)])
    reply = await worker.commit(freed=[("a", "db"), ("unknown", "api")], asks=[ask("b", db), ask("c", api)])
    assert reply == Reply(granted=["b"], full=["api"])
    assert await store.holders(["db", "api"]) == {"db": ["b"], "api": ["a"]}


async def test_freeing_twice_frees_one_permit(worker):
    db = Need("db", 2)
    await worker.commit(asks=[ask("a", db), ask("b", db)])
    await worker.commit(freed=[("a", "db")])
    assert (await worker.commit(freed=[("a", "db")], asks=[ask("c", db), ask("d", db)])).granted == ["c"]


async def test_a_freed_permit_lingers(store, worker):
    slow, quick, roomy = Need("slow", 1, 9000.0), Need("quick", 1, 1000.0), Need("roomy", 5, 500.0)
    await worker.commit(asks=[ask("a", slow, quick, roomy)])
    assert await worker.commit(asks=[ask("b", slow)]) == Reply(full=["slow"])
    assert await worker.commit(freed=[("a", "slow"), ("a", "quick"), ("a", "roomy")]) == Reply()
    assert await store.holders(["slow", "quick"]) == {}
    reply = await worker.commit(asks=[ask("c", roomy, slow)])
    assert reply.granted == []
    assert 8800 < reply.permit_in <= 9000.01
    assert 800 < (await worker.commit(asks=[ask("d", slow), ask("e", quick)])).permit_in <= 1000.01
    assert await worker.commit(asks=[ask("f", roomy)]) == Reply(granted=["f"])


async def test_a_lingering_permit_expires(worker):
    rate = Need("rate", 1, 0.1)
    await worker.commit(asks=[ask("first", rate)])
    freed_at = time.time()
    await worker.commit(freed=[("first", "rate")])

    async def granted():
        return (await worker.commit(asks=[ask(f"at {time.time()}", rate)])).granted

    await eventually(granted)
    assert time.time() - freed_at >= 0.098


async def test_eviction_frees_permits_and_they_linger(store, worker, peer):
    db, rate = Need("db", 2), Need("rate", 1, 1000.0)
    await worker.commit(asks=[ask("a", db, rate)])
    await peer.commit(asks=[ask("b", db)])
    await store.evict("worker")
    assert await store.holders(["db", "rate"]) == {"db": ["b"]}
    reply = await peer.commit(asks=[ask("c", db), ask("d", rate)])
    assert reply.granted == ["c"]
    assert 800 < reply.permit_in <= 1000.01


async def test_workers_that_compete_never_pass_the_capacity(store, opened):
    rivals = [await Sender.join(await opened(store.twin()), f"rival {number}") for number in range(4)]

    async def compete(rival):
        replies = [await rival.commit(asks=[ask(f"{rival.id} {n}", Need("db", 15))]) for n in range(10)]
        return [holder for reply in replies for holder in reply.granted]

    granted = [holder for share in await asyncio.gather(*map(compete, rivals)) for holder in share]
    assert len(granted) == 15
    assert sorted((await store.holders(["db"]))["db"]) == sorted(granted)
