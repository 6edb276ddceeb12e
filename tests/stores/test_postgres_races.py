"""Several store objects at once on the same runs, offers and permits. READ COMMITTED leaves room for every race."""

import asyncio
import random
from collections import Counter
from itertools import count

import pytest

from fanin.stores.batch import Ask, Claim, Entry, Message, Need, Take, Write
from tests.support.batches import LANE, Sender, ended, ids, mail_data, new_run, offer, parked, ready, stored

ROUNDS = 150
RUNS = [f"r{n}" for n in range(6)]


@pytest.fixture
def store_url(postgres_server):
    """A deadlock is tried again, so only the log shows that the order of locks is wrong.

    A wrong order makes many. A stray one is possible even so, since a row can change after a batch chose its locks.
    """
    start = postgres_server.log.stat().st_size
    yield postgres_server.url
    assert postgres_server.log.read_bytes()[start:].count(b"deadlock detected") <= 2


@pytest.fixture
async def crew(opened, store):
    return [await Sender.join(await opened(store.twin()), f"w{n}") for n in range(3)]


async def test_mail_is_read_once_whoever_parks_claims_evicts_or_revives(store, client, crew, opened):
    """Workers copy their mail into the journal, so in the end each journal must hold what was delivered."""
    rng = random.Random(1)
    await client.commit(creates=[new_run(id, chunk=b"") for id in RUNS])
    delivered = {id: [] for id in RUNS}
    numbers = count()
    busy = True

    async def send(sender):
        for _ in range(ROUNDS):
            messages = [Message(id, b"%d " % next(numbers)) for id in rng.sample(RUNS, 3)]
            reply = await sender.commit(messages=messages)
            for position, message in enumerate(messages):
                if position not in reply.undelivered:
                    delivered[message.run].append(message.data.strip())

    async def work(worker):
        lengths, writes = {}, []
        while True:
            finishing = not busy
            reply = await worker.commit(writes=writes, claim=Claim([LANE], 2))
            if not reply.applied:
                worker = await Sender.join(worker.store, f"w{next(numbers)}x")
                lengths, writes = {}, []
                continue
            lengths = {id: lengths[id] + 1 for id in reply.refused} | {r.row.id: len(r.chunks) for r in reply.claimed}
            assert {mail.run for mail in reply.mail} <= set(lengths)
            if finishing and not lengths:
                return
            writes = []
            for id, length in lengths.items():
                mail = [mail for mail in reply.mail if mail.run == id]
                leave = rng.choice([parked(), parked(), ended()])
                writes.append(Write(id, length, b"".join(m.data for m in mail), mail[-1].id if mail else 0, leave))
            rng.shuffle(writes)

    async def meddle(sender):
        while busy:
            run = await stored(sender.store, rng.choice(RUNS))
            assert run.row.status == "running" or not run.mail
            assert not (run.mail and run.row.owner is None and run.row.wake_at is None)
            await sender.commit(writes=[Write(run.row.id, len(run.chunks), b"", leave=ready(), foreign=True)])
            if rng.random() < 0.1 and (workers := await sender.store.workers()):
                await sender.store.evict(rng.choice(workers).id)

    first, second, third = [Sender(await opened(store.twin())) for _ in range(3)]
    async with asyncio.TaskGroup() as group:
        for worker in crew:
            group.create_task(work(worker))
        meddling = group.create_task(meddle(third))
        await asyncio.gather(send(first), send(second))
        busy = False
        await meddling
    await work(await Sender.join(store, "last"))

    runs = await store.read([(id, 0) for id in RUNS])
    for run in runs:
        assert delivered[run.row.id]
        assert sorted(b"".join(run.chunks).split()) == sorted(delivered[run.row.id])
    assert await store.counts() == {"report": Counter(run.row.status for run in runs)}


async def test_each_run_is_created_once_and_claimed_once(store, crew):
    rng = random.Random(2)

    async def work(worker):
        created, claimed = [], []
        for round in range(ROUNDS // 3):
            wanted = rng.sample([f"{round}.{n}" for n in range(8)], 8)
            creates = [new_run(id, lane=rng.choice("ab"), wake_at=rng.choice([0.0, 1.0])) for id in wanted]
            reply = await worker.commit(creates=creates, claim=Claim(["a", "b"], 2))
            created += set(wanted) - set(reply.existing)
            claimed += ids(reply.claimed)
        while more := await worker.claim(5, "ab"):
            claimed += more
        return created, claimed

    results = await asyncio.gather(*map(work, crew))
    created, claimed = (sorted(id for result in results for id in result[n]) for n in (0, 1))
    assert created == claimed == sorted(set(created))
    assert await store.counts() == {"report": {"running": ROUNDS // 3 * 8}}


async def test_every_offer_ends_in_exactly_one_message(store, worker, crew):
    rng = random.Random(3)
    await worker.own(*RUNS)
    offers = [offer(str(n), rng.choice(RUNS)) for n in range(ROUNDS * 3)]
    lives = count()

    async def give():
        for start in range(0, len(offers), 3):
            recent = [offer.key for offer in offers[max(start - 6, 0) : start] if rng.random() < 0.4]
            await worker.commit(offers=offers[start : start + 3], withdrawn=recent)

    async def take(taker):
        held = []
        while True:
            finishing = giving.done()
            messages = [Message(offer.run, offer.data) for offer in held]
            commit = taker.commit(messages=messages, settled=[offer.key for offer in held], take=Take([LANE], 2))
            if rng.random() < 0.1:
                await asyncio.gather(commit, store.evict(taker.id))
                taker, held = await Sender.join(taker.store, f"t{next(lives)}"), []
            elif not (held := (await commit).taken) and finishing:
                return

    giving = asyncio.create_task(give())
    await asyncio.gather(giving, *map(take, crew))
    assert sorted(mail_data(await worker.commit())) == sorted(offer.data for offer in offers)


async def test_permits_are_never_overdrawn(store, crew):
    rng = random.Random(4)
    held = Counter()

    async def work(worker):
        grants = 0
        for round in range(ROUNDS):
            holder, keys = f"{worker.id}.{round}", rng.sample("abc", 2)
            if (await worker.commit(asks=[Ask(holder, tuple(Need(key, 1) for key in keys))])).granted:
                grants += 1
                held.update(keys)
                assert max(held.values()) == 1
                assert await worker.store.holders(keys) == {key: [holder] for key in keys}
                held.subtract(keys)
                await worker.commit(freed=[(holder, key) for key in keys])
        return grants

    assert sum(await asyncio.gather(*map(work, crew))) > 0
    assert await store.holders("abc") == {}


async def test_one_guard_wins(crew):
    for round in range(ROUNDS // 3):
        guard, put = Entry("s", str(round), None), Entry("s", str(round), b"won")
        replies = await asyncio.gather(*(worker.commit(guard=guard, puts=[put]) for worker in crew))
        assert sum(reply.applied for reply in replies) == 1


async def test_a_revived_child_is_not_pruned(store, worker, crew):
    for round in range(ROUNDS // 3):
        root, child = f"root{round}", f"child{round}"
        await worker.finish(root, workflow=root)
        await worker.finish(child, family=root)
        pruned, reply = await asyncio.gather(
            store.prune(ended_before=1e12, workflow=root, status=None, limit=1),
            Sender(crew[0].store).commit(writes=[Write(child, 2, b"again", leave=ready(), foreign=True)]),
        )
        assert (pruned, reply.refused) in [(2, [child]), (0, [])]
