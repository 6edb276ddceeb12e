"""Workers, fencing, repeats of a batch, and the catalog with its guard."""

import asyncio

import pytest
from msgspec.structs import replace

from fanin.stores.batch import NOW, Ask, Batch, Claim, Entry, Message, Need, Reply, Take, Write
from tests.support.batches import LANE, Sender, ended, ids, leaving, mail_data, new_run, offer, row, stored


async def test_joining_again_changes_only_the_info(store, worker):
    await worker.commit(idle=7, creates=[new_run("r", owned=True)])
    [before] = await store.beat("worker")
    await store.join("worker", b"\x00new")
    [after] = await store.workers()
    assert (after.id, after.info, after.beats, after.idle, after.gone) == ("worker", b"\x00new", before.beats, 7, False)
    assert (await worker.repeat()).existing == []
    assert (await row(store, "r")).owner == "worker"


async def test_describing_changes_the_info_and_brings_nobody_back(store, worker, peer):
    await store.evict("peer")
    for id in ("worker", "peer", "stranger"):
        await store.describe(id, b"\x00new")
    assert [(w.id, w.info) for w in await store.workers()] == [("worker", b"\x00new")]
    assert not (await peer.commit()).applied


async def test_a_heartbeat_counts_for_one_worker(store, opened, worker, peer):
    before = {w.id: w.beats for w in await store.workers()}
    after = {w.id: w for w in await (await opened(store.twin())).beat("worker")}
    assert after["worker"].beats > before["worker"]
    assert after["peer"].beats == before["peer"]
    assert 0 <= after["worker"].silent_for <= after["peer"].silent_for < 100
    assert not after["worker"].gone


async def test_free_slots_are_kept_even_from_a_batch_with_nothing_else(store, worker):
    for idle in (5, 2, 0):
        await worker.commit(idle=idle)
        assert [w.idle for w in await store.workers()] == [idle]


async def test_eviction_waits_on_the_count_of_heartbeats(store, worker):
    [stale] = await store.workers()
    [fresh] = await store.beat("worker")
    assert not await store.evict("worker", stale.beats)
    assert (await worker.commit()).applied
    assert await store.evict("worker", fresh.beats)
    assert not await store.evict("worker")
    assert await store.beat("worker") == []


async def test_one_of_many_evictions_removes_the_worker(store, opened, worker):
    twins = [await opened(store.twin()) for _ in range(3)]
    assert sorted(await asyncio.gather(*(twin.evict("worker") for twin in twins))) == [False, False, True]


async def test_an_evicted_workers_runs_are_ready_with_their_mail(store, worker, peer):
    await worker.finish("over")
    await worker.own("r", lane="other")
    await worker.commit(messages=[Message("r", b"signal")])
    await peer.own("theirs")
    assert await store.evict("worker")
    rows = [await row(store, id) for id in ("over", "r", "theirs")]
    assert [(r.owner, r.wake_at) for r in rows] == [(None, None), (None, NOW), ("peer", None)]
    reply = await peer.commit(claim=Claim(["other"], 5))
    assert (ids(reply.claimed), mail_data(reply)) == (["r"], [b"signal"])


@pytest.mark.parametrize("reason", ["evicted", "never joined", "guard"])
async def test_a_fenced_batch_applies_nothing(store, worker, peer, reason):
    await worker.own("r")
    await peer.commit(creates=[new_run("ready")], offers=[offer("waiting")])
    if reason == "evicted":
        await store.evict("worker")
    before = await store.read([("r", 0), ("ready", 0), ("new", 0)])
    reply = await (Sender(store, "stranger") if reason == "never joined" else worker).commit(
        guard=Entry("s", "absent", b"x") if reason == "guard" else None,
        puts=[Entry("s", "k", b"v")],
        writes=[leaving("r", ended())],
        creates=[new_run("new")],
        messages=[Message("ready", b"x")],
        offers=[offer("k")],
        asks=[Ask("a", (Need("db", 1),))],
        take=Take([LANE], 5),
        claim=Claim([LANE], 5),
    )
    assert reply == Reply(applied=False)
    assert await store.read([("r", 0), ("ready", 0), ("new", 0)]) == before
    assert (await store.entries("s"), await store.holders(["db"])) == ({}, {})
    assert (await peer.commit(take=Take([LANE], 5))).taken == [offer("waiting")]


async def test_a_repeat_applies_nothing_and_gives_the_same_decisions(store, client, worker):
    await worker.own("r", "mailed")
    await client.commit(creates=[new_run("a"), new_run("b")], messages=[Message("mailed", b"cancel")])
    first = await worker.commit(
        guard=Entry("s", "k", None),
        puts=[Entry("s", "k", b"v")],
        writes=[Write("r", 1, b"one"), leaving("mailed", ended())],
        creates=[new_run("a"), new_run("new")],
        messages=[Message("r", b"once"), Message("unknown", b"x")],
        offers=[offer("1"), offer("2")],
        asks=[Ask(holder, (Need("db", 1),)) for holder in ("granted", "refused")],
        take=Take([LANE], 1),
        claim=Claim([LANE], 2),
    )
    assert (first.refused, first.existing, first.undelivered, first.granted) == (["mailed"], ["a"], [1], ["granted"])
    assert (first.taken, ids(first.claimed)) == ([offer("1")], ["a"])
    for _ in range(2):
        again = await worker.repeat()
        assert replace(again, mail=[]) == replace(first, mail=[])
        assert sorted(mail_data(again)) == [b"cancel", b"once"]
    assert (await stored(store, "r")).chunks == [b"first", b"one"]
    assert await store.backlog() == 2
    assert (await worker.commit(take=Take([LANE], 5))).taken == [offer("2")]


async def test_a_repeat_has_todays_mail_revocations_and_wake_time(worker, peer):
    await worker.commit(
        creates=[new_run("r", owned=True)], offers=[offer("k")], take=Take([LANE], 1), claim=Claim([LANE], 1)
    )
    await peer.commit(creates=[new_run("parked", wake_at=9e9)], messages=[Message("r", b"new")], withdrawn=["k"])
    again = await worker.repeat()
    assert (again.taken, mail_data(again), again.revoked, again.next_wake) == ([offer("k")], [b"new"], ["k"], 9e9)


async def test_a_repeat_is_fenced_too(store, worker):
    await worker.own("r")
    await store.evict("worker")
    assert await worker.repeat() == Reply(applied=False)


async def test_a_batch_sent_twice_at_once_is_applied_once(store, opened, worker):
    batch = Batch(1.0, "worker", 1, creates=[new_run("r", owned=True)], messages=[Message("r", b"once")])
    twin = await opened(store.twin())
    one, other = await asyncio.gather(store.commit(batch), twin.commit(batch))
    assert one == other
    assert (one.existing, mail_data(one)) == ([], [b"once"])


async def test_a_clients_batches_are_never_repeats(store, client):
    await client.commit(creates=[new_run("r")], messages=[Message("r", b"x")])
    assert (await client.repeat()).existing == ["r"]
    assert mail_data(await stored(store, "r")) == [b"x", b"x"]


async def test_the_catalog_keeps_values_by_space_and_key(store, client):
    await client.commit(puts=[Entry("s", "a", b"1"), Entry("s", "b", b"2"), Entry("t", "a", b"3")])
    await client.commit(
        puts=[Entry("s", "a", b""), Entry("s", "b", None), Entry("s", "c", b"4"), Entry("s", "d", None)]
    )
    assert await store.entries("s") == {"a": b"", "c": b"4"}
    assert await store.entries("s", ["c", "b"]) == {"c": b"4"}
    assert await store.entries("t") == {"a": b"3"}
    assert await store.entries("s", []) == await store.entries("unknown") == {}


@pytest.mark.parametrize("held", [None, b"", b"x"])
@pytest.mark.parametrize("expected", [None, b"", b"x"])
async def test_a_guard_needs_exactly_its_value(store, client, held, expected):
    await client.commit(puts=[Entry("s", "k", held)])
    reply = await client.commit(guard=Entry("s", "k", expected), creates=[new_run("r")])
    assert reply.applied == (held == expected) == (await stored(store, "r") is not None)


async def test_one_of_many_guarded_puts_wins(store, opened):
    rivals = [Sender(await opened(store.twin())) for _ in range(4)]
    replies = await asyncio.gather(
        *(r.commit(guard=Entry("s", "k", None), puts=[Entry("s", "k", bytes([n]))]) for n, r in enumerate(rivals))
    )
    [winner] = [n for n, reply in enumerate(replies) if reply.applied]
    assert await store.entries("s") == {"k": bytes([winner])}
