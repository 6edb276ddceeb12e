"""Seeded random histories, which every durable store must answer exactly as the memory store does."""

import random
from itertools import count

import pytest
from msgspec import to_builtins

from fanin.stores.batch import NOW, Ask, Claim, Entry, Message, Need, Offer, Take, Write
from fanin.stores.urls import store_for
from tests.support.batches import Sender, ended, new_run, parked, stored

RUNS = [f"run {n}" for n in range(12)]
LANES = ["a", "b"]


def comparable(reply):
    """A reply without what is each store's own choice: mail ids, and the order of lists that promise none."""
    plain = to_builtins(reply)
    plain["mail"] = sorted((mail.run, mail.data) for mail in reply.mail)
    plain["claimed"].sort(key=lambda run: run["row"]["id"])
    return plain | {name: sorted(plain[name]) for name in ("refused", "existing", "revoked")}


class History:
    """Plays one seed's moves against a store, choosing each from what the store holds."""

    def __init__(self, store, seed):
        self.store = store
        self.random = random.Random(seed)
        self.serial = count(1)
        self.offers, self.permits, self.taken = [], [], {}

    def some(self, things, most=2):
        return self.random.sample(things, min(len(things), self.random.randint(0, most)))

    async def play(self, moves):
        workers = [await self.join() for _ in range(3)]
        for _ in range(moves):
            slot, chance = self.random.randrange(3), self.random.random()
            if chance < 0.05:
                yield await self.store.evict(workers[slot].id)
                workers[slot] = await self.join()
            elif chance < 0.1:
                yield await self.store.prune(ended_before=9e9, workflow=None, status=None, limit=99)
            else:
                yield comparable(await self.commit(workers[slot]))
            yield await self.contents()

    async def join(self):
        return await Sender.join(self.store, f"worker {next(self.serial)}")

    async def contents(self):
        runs = await self.store.read([(id, 0) for id in RUNS])
        # A store may show a due run as parked or as ready, so wake times show only in what is claimed.
        summaries = [run and (to_builtins(run.row) | {"wake_at": None}, run.chunks, len(run.mail)) for run in runs]
        page, _ = await self.store.list_runs(workflow=None, status=None, limit=99, before=None)
        holders = {key: sorted(names) for key, names in (await self.store.holders(LANES)).items()}
        return summaries, [row.id for row in page], await self.store.counts(), holders, await self.store.entries("s")

    async def write(self, worker, run):
        pick = self.random.choice
        foreign = run.row.owner != worker.id
        leaves = [ended(), ended("failed"), *(parked(at, lane=pick(LANES)) for at in (NOW, None, 5.0, 9e9))]
        leave = pick(leaves if foreign else [*leaves, None, None])
        mail_read = run.mail[-1].id if run.mail and pick([True, True, False]) else 0
        return Write(run.row.id, len(run.chunks), pick([None, b"chunk"]), mail_read, leave, foreign)

    async def commit(self, worker):
        pick = self.random.choice
        writes, creates = [], []
        for id in self.some(RUNS, 5):
            if (run := await stored(self.store, id)) and self.random.random() < 0.9:
                writes.append(await self.write(worker, run))
            else:
                fields = {"workflow": pick("xy"), "lane": pick(LANES), "priority": pick([0, 0, 1])}
                creates.append(new_run(id, created_at=float(next(self.serial)), owned=pick([True, False]), **fields))
        offers = [Offer(f"k{next(self.serial)}", id, pick(LANES), pick([0, 1]), b"offer") for id in self.some(RUNS)]
        self.offers += [offer.key for offer in offers]
        asks = [Ask(f"h{next(self.serial)}", (Need(key, 3),)) for key in self.some(LANES)]
        mine = [(holder, key) for id, holder, key in self.permits[-12:] if id == worker.id]
        reply = await worker.commit(
            100.0,
            puts=[Entry("s", key, pick([None, b"1", b"2"])) for key in self.some(LANES, 1)],
            writes=writes,
            creates=creates,
            messages=[Message(id, b"%d" % next(self.serial)) for id in self.some(RUNS)],
            offers=offers,
            withdrawn=self.some(self.offers[-8:]),
            settled=self.some(self.taken.setdefault(worker.id, [])[-4:]),
            freed=self.some(mine),
            asks=asks,
            take=pick([None, Take(self.some(LANES), pick([1, 2]))]),
            claim=pick([None, Claim(self.some(LANES), pick([1, 3]), pick([None, 0])), Claim([], 0, ids=RUNS[:3])]),
        )
        self.taken[worker.id] += [offer.key for offer in reply.taken]
        self.permits += [(worker.id, ask.holder, ask.needs[0].key) for ask in asks if ask.holder in reply.granted]
        return reply


@pytest.mark.parametrize("seed", range(3))
async def test_a_store_answers_as_the_memory_store_does(opened, durable_url, namespace, seed):
    expected = History(await opened(store_for("memory://", namespace)), seed).play(200)
    async for answer in History(await opened(store_for(durable_url, namespace)), seed).play(200):
        assert answer == await anext(expected)
    assert await anext(expected, None) is None
