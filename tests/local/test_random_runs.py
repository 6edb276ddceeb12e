"""Random workflows with real handlers, timeouts and cancels: each ends tidily, and the same way on an engine."""

import asyncio
from random import Random

import pytest

from fanin import Engine, Retry, Workflow
from fanin.testing import virtual_time
from tests.core.rig import valid_spec


class Scenario:
    """What an attempt does depends on the seed and its name alone. With `instant`, some never suspend."""

    def __init__(self, seed, *, instant):
        self.seed, self.instant = seed, instant
        self.running, self.most_at_once, self.overlapped = set(), 0, False
        rng = Random(seed)
        spec, _ = valid_spec(rng, large=True)
        while any(step.kind == "wait" for step in spec.steps):
            spec, _ = valid_spec(rng, large=True)
        self.cancel_at = rng.uniform(0, 40) if rng.random() < 0.3 else None
        steps = list(spec.workflow().steps)
        for step, described in zip(steps, spec.steps, strict=True):
            if described.when is not None:
                step.when = lambda answer=described.when: 1 / 0 if answer == "raises" else answer
            if described.kind == "sleep":
                step.duration = rng.uniform(1, 10)
            for part in filter(None, (step, step.undo_step) if described.kind != "sleep" else ()):
                part.handler = self.item if described.kind == "map" and part is step else self.attempt
                part.retry = Retry(rng.choice((1, 2)), delay=rng.uniform(1, 5), jitter=False)
                part.timeout = rng.uniform(7, 9)
        timeout = rng.uniform(10, 60) if spec.timeout else None
        self.workflow = Workflow("random", steps, parallel=spec.parallel, fail_fast=spec.fail_fast, timeout=timeout)

    async def item(self, ctx, item):
        return await self.attempt(ctx)

    async def attempt(self, ctx):
        name = f"{ctx.step} {ctx.index} {ctx.undoing}"
        rng = Random(f"{self.seed} {name} {ctx.attempt}")
        self.overlapped |= name in self.running
        self.running.add(name)
        self.most_at_once = max(self.most_at_once, len(self.running))
        try:
            if not (self.instant and rng.random() < 0.5):
                await asyncio.sleep(rng.uniform(0, 10))
        except asyncio.CancelledError:
            await asyncio.sleep(rng.uniform(0, 4))
            raise
        finally:
            self.running.discard(name)
        if rng.random() < 0.15:
            raise ValueError(name)
        if not ctx.undoing:
            ctx.set_payload({rng.choice((name, name, name, "shared")): sorted(ctx.payload)})
        return list(range(rng.randint(0, 3)))

    async def watch(self, run):
        ended = asyncio.create_task(run.wait())
        await asyncio.wait([ended], timeout=self.cancel_at)
        await run.cancel()
        state = await ended
        assert not self.running and not self.overlapped
        steps = {name: (step.status, step.attempts, step.result, step.reason) for name, step in state.steps.items()}
        return state.status, str(state.error), state.payload, steps


@pytest.mark.parametrize("slots", [None, 1, 2])
@virtual_time
async def test_a_run_ends_within_its_slots_and_leaves_nothing_behind(slots, caplog):
    loop, outcomes = asyncio.get_running_loop(), set()
    for seed in range(200):
        scenario = Scenario(seed, instant=True)
        async with asyncio.timeout(10_000):
            outcomes.add((await scenario.watch(scenario.workflow.start(concurrency=slots)))[0])
        assert slots is None or scenario.most_at_once <= slots, seed
        assert asyncio.all_tasks() == {asyncio.current_task()}, seed
    end = loop.time()
    await loop.idle()
    assert (loop.time(), len(outcomes), caplog.text) == (pytest.approx(end), 3, "")


@virtual_time
async def test_an_engine_gives_the_same_end(caplog):
    for seed in range(200):
        local, durable = Scenario(seed, instant=False), Scenario(seed, instant=False)
        expected = await local.watch(local.workflow.start())
        async with Engine("memory://", workflows=[durable.workflow]) as engine:
            assert await durable.watch(await engine.start(durable.workflow)) == expected, seed
    assert caplog.text == ""
