"""How many commits common work takes, and what a worker lets go of meanwhile."""

import asyncio

from fanin import Retry, Step, Workflow
from fanin.stores.urls import store_for
from fanin.testing import virtual_time
from tests.crashes.mortal import MortalStore, engine_on


async def nothing():
    pass


async def commits_for(workflow, url, namespace):
    """A start that meets the worker's slow poll costs one more. The poll's own commits store nothing."""
    store = MortalStore(store_for(url, namespace))
    async with engine_on(store, url, workflows=[workflow]) as engine:
        await engine.run(workflow)
        store.batches.clear()
        await engine.run(workflow)
        return sum(bool(batch.creates or batch.writes) for batch in store.batches)


async def test_a_chain_costs_one_commit_for_each_step(store_url, namespace):
    chain = Workflow("chain", [Step(f"link {number}", nothing) for number in range(100)])
    assert await commits_for(chain, store_url, namespace) in (101, 102)


async def test_steps_that_end_together_share_a_commit(store_url, namespace):
    fan = Workflow("fan", [Step(f"blade {number}", nothing, depends_on=[]) for number in range(1000)])
    assert await commits_for(fan, store_url, namespace) in (11, 12)


@virtual_time
async def test_a_long_retry_delay_parks_the_run():
    async def flaky(ctx):
        if ctx.attempt == 1:
            raise ConnectionError

    workflow = Workflow("patient", [Step("flaky", flaky, retry=Retry(2, delay=3600, max_delay=3600, jitter=False))])
    store = MortalStore(store_for("memory://", "fanin"))
    async with engine_on(store, "memory://", workflows=[workflow]) as engine:
        run = await engine.start(workflow)
        await asyncio.sleep(1)
        store.batches.clear()
        await asyncio.sleep(3598)
        assert ((await run.state()).worker, engine.load.runs, store.batches) == (None, 0, [])
        first, second = (await run.wait()).steps["flaky"].history
    assert 3600 <= (second.started_at - first.finished_at).total_seconds() < 3601
