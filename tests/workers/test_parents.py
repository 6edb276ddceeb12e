"""Parents that wait hold no slot, so something else must keep a backlog of them out of a worker's memory."""

import asyncio

import pytest

from fanin import Limit, Step, Workflow
from tests.support.waiting import until
from tests.workers.watching import batches_of, completed

MOST = 10


@pytest.fixture(autouse=True)
def few_may_wait(monkeypatch):
    monkeypatch.setattr("fanin.runtime.durable.parents._LEAST_WAITS", MOST)
    monkeypatch.setattr("fanin.runtime.durable.parents._WAITS_PER_SLOT", 1)


def family(**options):
    """Each child waits for a signal, unless its input is "quick". Also gives the ids of the parents that began."""
    parent, child, began = Workflow("parent"), Workflow("child"), []
    child.wait_for("go", when=lambda ctx: ctx.input != "quick")

    @parent.step(**options)
    async def call(ctx):
        began.append(ctx.run_id)
        await ctx.run(child, ctx.input)

    parent.step(name="tidy", always=True)(lambda: None)
    return parent, child, began


async def crowd(engine, began, count):
    runs = await engine.start_many("parent", [None] * count)
    await until(lambda: len(began) >= MOST)
    # This goes behind them all, so it ends only once the worker has passed them over.
    await engine.run("child", "quick")
    return runs


@pytest.mark.parametrize("limits", [[], [Limit("db", concurrency=1)]], ids=["plain", "limited"])
async def test_a_backlog_of_parents_stays_in_the_store_until_children_end(alone, limits, caplog):
    parent, child, began = family(limits=limits)
    engine = await alone.worker(parent, child, concurrency=2)
    runs = await crowd(engine, began, 100)
    assert len(began) < 50
    assert caplog.text.count("takes no more runs") == 1

    approved = set()

    async def approve_all():
        for row in (await engine.list_runs(workflow="child", status="running")).items:
            if row.id not in approved:
                approved.add(row.id)
                await (await engine.get(row.id)).signal("go", None)
        return len(approved) == len(runs)

    await until(approve_all)
    await completed(runs)
    assert len(began) == len(runs)


async def test_an_urgent_run_and_a_cancel_get_past_waiting_parents(alone):
    parent, child, began = family()
    engine = await alone.worker(parent, child, concurrency=2)
    runs = await crowd(engine, began, 40)
    await completed([await engine.start(parent, "quick", priority=1) for _ in range(5)])
    assert await runs[-1].cancel()
    state = await runs[-1].wait(30)
    assert (state.status, state.steps["tidy"].status) == ("cancelled", "done")
    assert runs[-2].id not in began


@pytest.mark.parametrize("queue", ["default", "gpu"])
async def test_children_of_the_same_workflow_get_past_their_parents(crew, queue, monkeypatch):
    monkeypatch.setattr("fanin.runtime.durable.guests._MOST_FROM_A_LANE", 3)
    monkeypatch.setattr("fanin.runtime.durable.parking.PARK_AFTER", 0)
    tree = Workflow("tree")
    tree.step(name="first")(lambda: None)
    tree.sleep("nap", 0.02)

    @tree.step(queue=queue)
    async def leaves(ctx):
        if not ctx.input:
            return 1
        states = await asyncio.gather(*(ctx.run(tree, ctx.input - 1, key=side) for side in "ab"))
        return sum(state.result(leaves) for state in states)

    engine = await crew.worker(tree, concurrency=4)
    await crew.worker(tree, queues=["gpu"], concurrency=4)
    states = await completed(await engine.start_many(tree, [2] * 12))
    assert [state.result(leaves) for state in states] == [4] * 12


async def test_waiting_parents_do_not_push_their_children_away_from_a_limit(alone):
    go = asyncio.Event()
    child = Workflow("child", [Step("only", go.wait, limits=[Limit("db", concurrency=1)])])
    parent = Workflow("parent")

    @parent.step
    async def call(ctx):
        await ctx.run(child)

    engine = await alone.worker(parent, child, concurrency=20)
    engine._worker.most_runs = 2
    batches = batches_of(engine)
    runs = await engine.start_many(parent, range(8))
    await until(lambda: sum(len(gate.runs) for gate in engine._worker.gates.gates.values()) == 7, timeout=20)
    go.set()
    await completed(runs)
    assert [write for batch in batches for write in batch.writes if write.leave and write.leave.wake_at] == []
