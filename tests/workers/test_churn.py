"""Everything at once, with cancels and workers that come and go. With no slow poll, a lost wake-up is a hang."""

import asyncio
import os
from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from fanin import Limit, Retry, Step, Workflow
from tests.support.waiting import until
from tests.workers.watching import Gauge


def whereabouts(state):
    return state.error, {name: (step.status, step.reason) for name, step in state.steps.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("FANIN_CHURN_SEEDS", "1"))))
async def test_every_run_ends_right_and_no_limit_is_exceeded(crew, monkeypatch, seed):
    monkeypatch.setattr("fanin.runtime.durable.link.SLOW_POLL", 3600)
    random, gauge, tidied = Random(seed), Gauge(), set()
    db = Limit("db", concurrency=4)
    tenant = Limit("tenant", concurrency=1, rate=50, per=0.1, key=lambda ctx, item: item % 3)

    async def work(*keys):
        with gauge.inside(*keys):
            await asyncio.sleep(random.choice([0, 0.002, 0.01]))

    async def double(ctx):
        await work("db")
        return ctx.input * 2

    child, workflow = Workflow("child", [Step("only", double, limits=[db])]), Workflow("churn")

    @workflow.step(depends_on=[])
    async def numbers(ctx):
        return list(range(ctx.input))

    @workflow.map(over=numbers, limits=[tenant, db], retry=Retry(delay=0))
    async def near(ctx, item):
        await work("db", item % 3)
        assert item % 4 or ctx.attempt > 1
        return item

    @workflow.map(over=numbers, queue="gpu", limits=[db])
    async def far(ctx, item):
        state = await ctx.run(child, item)
        await work("db")
        return state.result("only")

    @workflow.map(over=near)
    async def wide(ctx, item):
        await asyncio.sleep(0.01)
        return item

    @workflow.step(always=True)
    async def tidy(ctx):
        tidied.add(ctx.run_id)

    def hire():
        queues = random.choice([["default"], ["gpu"], ["default", "gpu"]])
        return crew.worker(workflow, child, queues=queues, concurrency=random.choice([1, 3, 20]))

    await crew.worker(workflow, child, queues=["default", "gpu"], concurrency=3)
    passing, client = [await hire(), await hire()], await crew.client()
    runs, cancelled = {}, set()
    for turn in range(24):
        size = random.randrange(7)
        runs[await random.choice([client, *passing]).start("churn", size, priority=random.randrange(2))] = size
        await asyncio.sleep(random.random() / 30)
        if turn % 4 == 1 and await (run := random.choice(list(runs)[-3:])).cancel():
            cancelled.add(run)
        if turn % 8 == 5:
            await passing.pop(0)._stop_worker()
            passing.append(await hire())
    for run, size in runs.items():
        with suppress(TimeoutError):
            await run.wait(60)
        state = await run.state()
        assert state.status == ("cancelled" if run in cancelled else "completed"), whereabouts(state)
        if run not in cancelled:
            assert (state.result(wide), state.result(far)) == (list(range(size)), list(range(0, 2 * size, 2)))
    assert tidied == {run.id for run in runs}
    assert gauge.peak <= Counter({"db": 4, 0: 1, 1: 1, 2: 1})
    await until(lambda: not any(engine.load.busy or engine.load.runs for engine in crew.workers))
    assert not (await client.list_runs(status="running")).items
