"""Awkward text, awkward bytes and big batches."""

import random

import pytest

from fanin.stores.batch import Ask, Claim, Entry, Leave, Message, Need, Offer, Reply, Take, Write
from tests.support.batches import LANE, Sender, ended, ids, leaving, mail_data, new_run, offer, stored

TEXTS = {
    "quotes": 'it\'s "quoted"; -- \\ `$1` ?',
    "patterns": "100%s _ {} {0} {a}:*[b],|",
    "unicode": "é e\u0301 日本語 😀 \u2028\uffff",
    "space": " \t\r\n\x01\x1f ",
    "number": "007",
    "null": "null",
    "path": "../a/b",
    "empty": "",
    # Random, because PostgreSQL compresses an index entry before it checks its size.
    "long": random.Random(1).randbytes(10_000).hex(),
}
MANY = 10_500


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """On a busy machine the largest batches take longer than a server may usually stay silent."""
    monkeypatch.setattr("fanin.stores.redis.address.DEFAULT_PATIENCE", 60.0)
    monkeypatch.setattr("fanin.stores.postgres.store._CALL_TIMEOUT", 60.0)


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
async def test_any_text_is_an_id_name_key_or_lane(store, text):
    worker = await Sender.join(store, f"w{text}")
    step = Offer(text, text, text, 0, b"step")
    reply = await worker.commit(
        puts=[Entry(text, text, b"value")],
        creates=[new_run(id, workflow=text, fingerprint=text, lane=text) for id in (text, f"{text} ")],
        messages=[Message(text, b"mail")],
        offers=[step],
        asks=[Ask(text, (Need(text, 1),))],
        take=Take([text], 1),
        claim=Claim([text], 2),
    )
    assert (reply.granted, reply.taken, ids(reply.claimed), reply.mail[0].run) == ([text], [step], [text], text)
    assert await worker.repeat() == reply
    assert await store.entries(text) == await store.entries(text, [text]) == {text: b"value"}
    assert await store.holders([text]) == {text: [text]}
    assert await store.running([text]) == {text}
    assert [w.id for w in await store.beat(worker.id)] == [worker.id]

    leave = Leave("failed", text, text, ended_at=1.0, note=text)
    write = leaving(text, leave, mail_read=reply.mail[0].id)
    assert await worker.commit(writes=[write], withdrawn=[text], freed=[(text, text)]) == Reply(revoked=[text])
    [row], _ = await store.list_runs(workflow=text, status="failed", limit=5, before=None)
    assert (row.id, row.workflow, row.fingerprint, row.note) == (text, text, text, text)
    assert await store.counts() == {text: {"running": 1, "failed": 1}}
    assert await store.evict(worker.id)
    assert await store.prune(ended_before=2.0, workflow=text, status=None, limit=5) == 1


async def test_names_do_not_run_together(store, worker):
    pairs = [(f"a{mark}b", "c") for mark in ":|/ "] + [("a", f"b{mark}c") for mark in ":|/ "] + [("A", "b:c")]
    await worker.commit(puts=[Entry(space, key, repr((space, key)).encode()) for space, key in pairs])
    for space, key in pairs:
        assert await store.entries(space, [key]) == {key: repr((space, key)).encode()}


async def test_bytes_are_opaque(store, worker):
    values = [b"", b"\x00", bytes(range(256)), b"", random.Random(1).randbytes(3_000_000), b"\xff\x00\xfe"]
    await worker.own("r", chunk=values[0])
    for position, value in enumerate(values[1:], 1):
        await worker.commit(writes=[Write("r", position, value)])
    offers = [Offer(str(n), "r", LANE, 0, value) for n, value in enumerate(values)]
    reply = await worker.commit(
        puts=[Entry("s", str(n), value) for n, value in enumerate(values)],
        messages=[Message("r", value) for value in values],
        offers=offers,
        take=Take([LANE], 9),
    )
    assert (mail_data(reply), reply.taken, (await stored(store, "r")).chunks) == (values, offers, values)
    assert await store.entries("s") == {str(n): value for n, value in enumerate(values)}


async def test_times_keep_every_digit(store, worker):
    generator = random.Random(1)
    times = [generator.uniform(1.7e9, 2e9) for _ in range(300)]
    await worker.commit(creates=[new_run(str(n), created_at=at, wake_at=at) for n, at in enumerate(times)])
    runs = await store.read([(str(n), 0) for n in range(len(times))])
    assert [(run.row.created_at, run.row.wake_at) for run in runs] == [(at, at) for at in times]


async def test_priorities_span_32_bits(worker):
    priorities = [-(2**31), -1, 0, 1, 2**31 - 2, 2**31 - 1]
    await worker.commit(creates=[new_run(str(priority), priority=priority) for priority in priorities])
    assert await worker.claim() == [str(priority) for priority in reversed(priorities)]


async def test_a_batch_may_hold_very_many_runs(store, client, worker, peer):
    names = [f"run {n}" for n in range(MANY)]
    await client.commit(creates=[new_run(id) for id in names], messages=[Message(id, b"x") for id in names])
    assert sorted((await client.commit(creates=[new_run(id) for id in names])).existing) == sorted(names)
    assert await peer.claim(MANY) == names
    await store.evict("peer")
    reply = await worker.commit(claim=Claim([], 0, ids=names))
    assert len(reply.claimed) == len(reply.mail) == len(await store.running(names)) == MANY
    assert await worker.commit(writes=[leaving(m.run, ended(), mail_read=m.id) for m in reply.mail]) == Reply()
    assert [run.chunks for run in await store.read([(id, 1) for id in names])] == [[b"last"]] * MANY
    assert await store.prune(ended_before=9e9, workflow=None, status=None, limit=MANY) == MANY


async def test_a_batch_may_hold_very_many_of_everything_else(store, worker):
    names = [f"key {n}" for n in range(MANY)]
    reply = await worker.commit(
        puts=[Entry("s", name, b"v") for name in names],
        creates=[new_run("r", owned=True)],
        offers=[offer(name) for name in names],
        asks=[Ask(name, (Need(name, 1), Need("shared", MANY - 1))) for name in names],
        take=Take([LANE], MANY),
    )
    assert ([taken.key for taken in reply.taken], reply.granted) == (names, names[:-1])
    assert len(await store.entries("s", names)) == len(await store.holders([*names, "shared"])) == MANY
    reply = await worker.commit(withdrawn=names, freed=[(name, name) for name in names])
    assert sorted(reply.revoked) == sorted(names)
    reply = await worker.commit(messages=[Message("r", name.encode()) for name in names], settled=names)
    assert (mail_data(reply), reply.revoked) == ([name.encode() for name in names], [])
    assert await worker.commit(writes=[leaving("r", ended(), mail_read=reply.mail[-1].id)]) == Reply()
    assert await store.holders(names) == {}


async def test_a_very_large_family_is_pruned_whole(store, worker):
    children = [f"child {n}" for n in range(MANY)]
    await worker.own(*children, family="root")
    await worker.commit(writes=[leaving(id, ended()) for id in children])
    await worker.finish("root")
    assert await store.prune(ended_before=9e9, workflow=None, status=None, limit=1) == MANY + 1
    assert await store.counts() == {}
