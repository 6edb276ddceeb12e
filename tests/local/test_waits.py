"""What steps and runs wait for, as programs read it."""

import asyncio
from datetime import UTC, datetime, timedelta

from fanin import Engine, Limit, Retry, Step, Workflow
from fanin.testing import virtual_time

NOON = datetime(2027, 1, 5, 12, tzinfo=UTC)


@virtual_time(start=NOON)
async def test_each_step_says_what_it_waits_for(s):
    async def parent(ctx):
        await ctx.run(Workflow("child", [s.step("slow", takes=50)]))

    one_at_a_time = [Limit("db", concurrency=1)]
    steps = [
        s.step("done"),
        s.step("holder", takes=50, limits=one_at_a_time),
        s.step("limit", limits=one_at_a_time),
        s.step("steps", depends_on=["holder"]),
        s.step("queue", queue="gpu"),
        s.failing("retry", retry=Retry(delay=30, jitter=False)),
        Step("child", parent),
    ]
    workflow = Workflow("w", steps, parallel=True)
    workflow.sleep("timer", 40)
    workflow.wait_for("signal")
    async with Engine("memory://", workflows=[workflow], drain=0) as engine:
        run = await engine.start(workflow)
        await asyncio.sleep(10)
        state = await run.state()
    waits = {name: step.wait for name, step in state.steps.items()}
    assert (waits.pop("done"), waits.pop("holder"), state.wait) == (None, None, None)
    assert all(wait.kind == name and wait.reason == state.steps[name].reason for name, wait in waits.items())
    due = {name: round((wait.until - NOON).total_seconds()) for name, wait in waits.items() if wait.until}
    assert due == {"retry": 30, "timer": 40}


@virtual_time(start=NOON)
async def test_a_run_in_which_nothing_runs_names_the_step(s):
    workflow = Workflow("w", [s.step("a")])
    workflow.sleep("nap", 60)
    run = workflow.start()
    await asyncio.sleep(10)
    data = (await run.state()).to_dict()
    assert data["wait"] == {"kind": "timer", "step": "nap", "until": "2027-01-05T12:01:00+00:00"}
    assert data["steps"]["nap"]["wait"] == data["wait"] | {"step": None}
    assert data["steps"]["nap"]["started_at"] == NOON.isoformat()
    assert (await run.wait()).to_dict()["wait"] is None


@virtual_time(start=NOON)
async def test_what_holds_back_a_run_holds_back_its_first_step(s):
    workflow = Workflow("w", [s.step("a"), s.step("b")])
    async with Engine("memory://", workflows=[workflow], worker=False) as engine:
        later, due = await engine.start(workflow, delay=60), await engine.start(workflow)
        state = await later.state()
        assert (state.wait.kind, state.wait.until) == ("start", NOON + timedelta(seconds=60))
        assert [step.wait.kind for step in (await due.state()).steps.values()] == ["worker", "steps"]
