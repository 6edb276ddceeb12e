"""The memory store, and through it the cost of the SQL that it shares with the file store."""

import sqlite3
import threading

import pytest

from fanin.errors import StoreError
from fanin.stores.batch import Ask, Claim, Entry, Message, Need, Take, Write
from fanin.stores.urls import store_for
from tests.support.batches import LANE, Sender, ended, leaving, new_run, offer, parked, stored


@pytest.fixture
def store_url():
    return "memory://"


async def test_each_store_has_its_own_data_and_no_thread(opened, client, namespace):
    threads = set(threading.enumerate())
    await client.commit(creates=[new_run("r")])
    assert await (await opened(store_for("memory://", namespace))).counts() == {}
    assert set(threading.enumerate()) <= threads


async def test_permits_linger_by_the_batches_clock(store, worker, peer):
    rate = (Need("rate", 1, 60.0),)
    await worker.commit(100.0, asks=[Ask("a", rate)])
    await worker.commit(110.0, freed=[("a", "rate")])
    assert (await worker.commit(169.0, asks=[Ask("b", rate)])).permit_in == 1.0
    assert (await worker.commit(170.0, asks=[Ask("c", rate)])).granted == ["c"]
    await store.evict("worker")
    assert (await peer.commit(200.0, asks=[Ask("d", rate)])).permit_in == 30.0


@pytest.mark.parametrize("write", [Write("r", 1, b"x"), Write("r", 1, None, leave=ended())])
async def test_a_write_to_anothers_run_changes_nothing(store, worker, peer, write):
    await worker.own("r")
    before = await stored(store, "r")
    with pytest.raises(StoreError, match="does not own"):
        await peer.commit(puts=[Entry("s", "k", b"v")], writes=[write])
    assert (await stored(store, "r"), await store.entries("s")) == (before, {})


async def test_a_journal_may_be_larger_than_sqlites_largest_value(store, worker):
    store._data.db.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 5000)
    chunks = [bytes([n]) * 3000 for n in range(3)]
    await worker.own("r", chunk=chunks[0])
    for position in (1, 2):
        await worker.commit(writes=[Write("r", position, chunks[position])])
    assert (await stored(store, "r")).chunks == chunks


async def crowd(store, size):
    """Fill a store with runs in every place, and with mail, offers, permits and entries."""
    other = await Sender.join(store, "other")
    names = [str(n) for n in range(size)]
    await other.own(*(f"ended {name}" for name in names), *(f"owned {name}" for name in names))
    await other.commit(
        puts=[Entry("s", name, b"v") for name in names],
        writes=[leaving(f"ended {name}", ended()) for name in names],
        creates=[new_run(f"{at} {name}", wake_at=at, family="f") for at in (0.0, 9e9) for name in names],
        messages=[Message(f"{kind} {name}", b"x") for kind in ("owned", "0.0") for name in names],
        offers=[offer(name) for name in names],
        asks=[Ask(name, (Need(name, 1),)) for name in names],
        take=Take([LANE], size // 2),
    )


async def instructions_for_each_call(store, width):
    worker = await Sender.join(store, "worker")
    names = [f"r{n}" for n in range(width)]
    calls = {
        "create": lambda: worker.own(*names),
        "mail": lambda: worker.commit(messages=[Message(name, b"x") for name in names]),
        "park": lambda: worker.commit(writes=[leaving(name, parked()) for name in names]),
        "claim": lambda: worker.commit(take=Take([LANE, "b"], 2), claim=Claim([LANE, "b"], 5, ids=names)),
        "offer": lambda: worker.commit(offers=[offer(name) for name in names], withdrawn=[*names, "0"], settled=names),
        "ask": lambda: worker.commit(asks=[Ask(n, (Need(n, 1),)) for n in names], freed=[("0", "0")]),
        "put": lambda: worker.commit(puts=[Entry("s", n, None) for n in names], guard=Entry("s", "0", b"v")),
        "end": lambda: worker.commit(writes=[Write(name, 2, b"x", 2**40, ended(at=1.0)) for name in names]),
        "read": lambda: store.read([(name, 0) for name in [*names, "owned 0"]]),
        "running": lambda: store.running(names),
        "entries": lambda: store.entries("s", names),
        "holders": lambda: store.holders(names),
        "list": lambda: store.list_runs(workflow=None, status=None, limit=10, before=None),
        "list some": lambda: store.list_runs(workflow=None, status="failed", limit=10, before=None),
        "counts": store.counts,
        "prune": lambda: store.prune(ended_before=2.0, workflow=None, status=None, limit=999),
        "evict": lambda: store.evict("worker"),
    }
    costs = {}
    for name, call in calls.items():
        steps = []
        store._data.db.connection.set_progress_handler(lambda steps=steps: steps.append(None), 1)
        await call()
        costs[name] = len(steps)
    return costs


@pytest.mark.parametrize("width", [1, 3, 300])
async def test_no_call_costs_more_in_a_fuller_store(opened, width):
    costs = []
    for size in (50, 2000):
        store = await opened(store_for("memory://", "fanin"))
        await crowd(store, size)
        costs.append(await instructions_for_each_call(store, width))
    small, large = costs
    assert min(small.values()) > 0
    assert {call: (small[call], cost) for call, cost in large.items() if cost > small[call] + 300} == {}
