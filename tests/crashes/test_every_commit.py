"""The engine crashes before and after each commit in turn, and the outcome equals that of the undisturbed run."""

import asyncio
import random
from contextlib import suppress

import pytest

from fanin import DefinitionError, Limit, Retry, RunConflict, Step, Workflow, optional
from fanin.stores.urls import store_for
from fanin.testing import virtual_time
from tests.crashes.mortal import Scenario
from tests.support.waiting import until

QUICKLY = Retry(3, delay=0.001, jitter=False)


def random_step(chance, name, earlier, later, delay):
    reads = chance.sample(earlier, min(len(earlier), chance.randint(0, 2)))
    failures, pause = chance.choice([0, 0, 0, 1, 2, 3]), chance.choice([0, delay, 2 * delay])

    async def handler(ctx):
        ctx.set_payload({name: ctx.attempt})
        await asyncio.sleep(pause)
        if ctx.attempt <= failures:
            raise ValueError(f"attempt {ctx.attempt}")
        return [[ctx.result(read, None) for read in reads], sorted(ctx.errors), sorted(ctx.payload)]

    routes = {route: chance.choice(later) for route in ("on_success", "on_failure") if later and chance.random() < 0.3}
    return Step(
        name,
        handler,
        depends_on=[optional(read) if chance.random() < 0.5 else read for read in reads],
        retry=Retry(3, delay=delay, jitter=False),
        allow_failure=chance.random() < 0.3,
        when=(lambda: False) if chance.random() < 0.1 else None,
        **routes,
    )


def random_workflow(seed, delay):
    """Without fail-fast, timing has no say in its outcome."""
    chance, names = random.Random(seed), list("abcdefgh")
    while True:
        steps = [random_step(chance, name, names[:n], names[n + 1 :], delay) for n, name in enumerate(names)]
        workflow = Workflow("routes", steps, fail_fast=False)
        with suppress(DefinitionError):
            workflow.validate()
            return workflow


async def crash_routes(url, namespace, seed, delay):
    workflow = random_workflow(seed, delay)

    async def drive(engine):
        await (await engine.start(workflow, {"seed": seed}, id="run")).wait()

    [state], crashes = await Scenario(store_for(url, namespace), url, [workflow], drive).crash_at_every_moment()
    assert crashes >= 2 * max(step.attempts for step in state.steps.values())
    return state


@pytest.mark.parametrize("seed", range(8))
@virtual_time
async def test_routes_and_retries_with_delays_that_park_the_run(seed):
    await crash_routes("memory://", "fanin", seed, delay=1.5)


async def test_routes_and_retries(durable_url, namespace):
    state = await crash_routes(durable_url, namespace, seed=2, delay=0.001)
    assert {"done", "failed", "skipped"} <= set(state.counts)
    assert any(step.status == "done" and step.attempts > 1 for step in state.steps.values())


def order_workflows(delay):
    """An order that is declined at the last step, so that all before it is undone."""
    parcel, audit = Workflow("parcel"), Workflow("audit", on="order:reserved")
    apology = Workflow("apology")
    order = Workflow("order", on_failure=apology)
    for workflow in (audit, apology):
        workflow.step(lambda ctx: sorted(ctx.payload), name="note")

    @parcel.step(retry=QUICKLY, limits=[Limit("scales", concurrency=1)])
    async def weigh(ctx):
        if ctx.input == 2 and ctx.attempt == 1:
            raise ValueError("wobbly")
        return ctx.input * 10

    @order.step(depends_on=[])
    async def reserve(ctx):
        ctx.publish("order:reserved", {"order": 7})
        ctx.set_payload({"reserved": True})
        return [1, 2]

    @order.map(over=reserve, concurrency=1)
    async def pack(ctx, item):
        return (await ctx.run(parcel, item)).result(weigh)

    cool_off = order.sleep("cool_off", delay, depends_on=[reserve])
    approval = order.wait_for("approval", type=int, depends_on=[cool_off])

    @order.step(depends_on=[pack, approval], limits=[Limit("bank", rate=1, per=delay)])
    async def charge(ctx):
        return sum(ctx.result(pack)) - ctx.result(approval)

    @order.step(depends_on=[charge])
    async def ship(ctx):
        raise LookupError(f"no carrier for {ctx.result(charge)}")

    @reserve.undo
    @charge.undo
    async def give_back(ctx):
        await asyncio.sleep(0)

    order.step(lambda: "tidy", name="tidy", always=True)
    return [order, parcel, audit]


async def drive_order(engine):
    run = await engine.start("order", {"order": 7}, id="order")

    async def asks():
        return (await run.state()).steps["approval"].status != "pending"

    await until(asks)
    with suppress(RunConflict):
        await run.signal("approval", 3)
    await run.wait()


def check_unwinding(calls):
    unwinding = [(step, undoing) for (_, _, step, _, undoing), _ in calls if undoing or step == "tidy"]
    order = [("charge", True), ("reserve", True), ("tidy", False)]
    assert sorted(unwinding, key=order.index) == unwinding


async def crash_orders(url, namespace, delay):
    scenario = Scenario(store_for(url, namespace), url, order_workflows(delay), drive_order, check_unwinding)
    states, crashes = await scenario.crash_at_every_moment()
    assert crashes > 30
    assert sorted((state.workflow, state.status) for state in states) == [
        ("apology", "completed"),
        ("audit", "completed"),
        ("order", "failed"),
        ("parcel", "completed"),
        ("parcel", "completed"),
    ]
    order = states[-1]
    assert order.error.message == "no carrier for 27"
    assert [order.steps[name].status for name in ("reserve", "charge", "tidy")] == ["undone", "undone", "done"]


@virtual_time
async def test_every_feature_with_delays_that_park_the_run():
    await crash_orders("memory://", "fanin", delay=2.5)


async def test_every_feature(durable_url, namespace):
    await crash_orders(durable_url, namespace, delay=0.002)
