"""Listing, counting and pruning runs."""

import pytest

from fanin.stores.batch import Message, Write
from tests.support.batches import ended, leaving, mail_data, new_run, parked, stored


async def listed(store, *, workflow=None, status=None, limit=100):
    """The ids on every page."""
    pages, before = [], None
    while True:
        rows, before = await store.list_runs(workflow=workflow, status=status, limit=limit, before=before)
        pages.append([row.id for row in rows])
        if before is None:
            return pages


async def prune(store, ended_before=9e9, *, workflow=None, status=None, limit=100):
    return await store.prune(ended_before=ended_before, workflow=workflow, status=status, limit=limit)


@pytest.fixture
async def mixed(worker):
    """Runs 0 to 7 of workflows a and b in turn. They end in reverse order, and 6 and 7 are running."""
    await worker.commit(creates=[new_run(str(n), workflow="ab"[n % 2], owned=True) for n in range(8)])
    for n in reversed(range(6)):
        await worker.commit(writes=[leaving(str(n), ended("failed" if n in (2, 3) else "completed", 100.0 - n))])


async def test_an_empty_store(store):
    assert await listed(store) == [[]]
    assert (await store.counts(), await store.backlog(), await store.workers(), await prune(store)) == ({}, 0, [], 0)
    assert await store.running([]) == set()


@pytest.mark.parametrize(
    ("workflow", "status", "pages"),
    [
        (None, None, ["76", "54", "32", "10"]),
        ("a", None, ["64", "20"]),
        (None, "completed", ["54", "10"]),
        (None, "running", ["76"]),
        ("b", "failed", ["3"]),
        ("b", "cancelled", [""]),
        ("unknown", None, [""]),
    ],
)
async def test_runs_are_listed_newest_first_in_pages(store, mixed, workflow, status, pages):
    assert await listed(store, workflow=workflow, status=status, limit=2) == [list(page) for page in pages]


async def test_a_listed_row_is_the_runs_summary(store, mixed):
    rows, _ = await store.list_runs(workflow=None, status=None, limit=100, before=None)
    assert rows == [(await stored(store, id)).row for id in "76543210"]


async def test_pages_hold_still_as_runs_arrive_at_the_same_time(store, client):
    await client.commit(creates=[new_run(id, created_at=1.0) for id in "abcd"])
    first, before = await store.list_runs(workflow=None, status=None, limit=2, before=None)
    await client.commit(creates=[new_run("new")])
    second, before = await store.list_runs(workflow=None, status=None, limit=2, before=before)
    assert (sorted(row.id for row in first + second), before) == (list("abcd"), None)


async def test_counts_follow_the_runs(store, mixed):
    each = {"running": 1, "completed": 2, "failed": 1}
    assert await store.counts() == {"a": each, "b": each}
    assert await store.running(["5", "6", "7", "unknown"]) == {"6", "7"}
    await prune(store, workflow="a")
    assert await store.counts() == {"a": {"running": 1}, "b": each}


@pytest.mark.parametrize(
    ("filters", "left"),
    [
        ({}, "76"),
        ({"ended_before": 97.0}, "763210"),
        ({"workflow": "a"}, "76531"),
        ({"status": "failed"}, "765410"),
        ({"workflow": "b", "status": "completed", "ended_before": 97.0}, "7643210"),
        ({"status": "running"}, "76543210"),
    ],
)
async def test_pruning_deletes_the_ended_runs_that_match(store, mixed, filters, left):
    assert await prune(store, **filters) == 8 - len(left)
    assert await listed(store) == [list(left)]


async def test_pruning_keeps_to_its_limit(store, mixed):
    assert [await prune(store, limit=4) for _ in range(3)] == [4, 2, 0]


async def test_a_family_goes_together_once_it_has_all_ended(store, worker):
    await worker.finish("root", ended(at=1.0))
    await worker.finish("child", ended("failed", 1.0), workflow="inner", family="root")
    await worker.own("grandchild", workflow="inner", family="root")
    assert await prune(store) == 0
    await worker.commit(writes=[leaving("grandchild", ended(at=500.0))])
    assert await prune(store, workflow="inner") == 0
    assert await prune(store, 2.0, workflow="report", status="completed", limit=1) == 3
    assert (await listed(store), await store.counts()) == ([[]], {})


async def test_a_revived_child_keeps_its_family(store, client, worker):
    await worker.finish("root")
    await worker.finish("child", family="root")
    await client.commit(writes=[Write("child", 2, None, leave=parked(), foreign=True)])
    assert await prune(store) == 0


async def test_kept_runs_hide_no_others(store, worker):
    roots = [f"root {n}" for n in range(300)]
    await worker.own(*roots)
    children = [new_run(f"child of {root}", family=root) for root in roots]
    await worker.commit(writes=[leaving(root, ended(at=1.0)) for root in roots], creates=children)
    await worker.finish("free", ended(at=2.0))
    assert await prune(store, limit=1) == 1
    assert await stored(store, "free") is None


async def test_a_pruned_id_starts_afresh(store, client, worker):
    await worker.finish("r")
    await worker.finish("child", family="r")
    assert await prune(store) == 2
    reply = await client.commit(creates=[new_run("r", chunk=b"again")], messages=[Message("r", b"x")])
    run = await stored(store, "r")
    assert (reply.existing, run.chunks, mail_data(run), run.row.ended_at) == ([], [b"again"], [b"x"], None)
