"""Waiting for runs, following them and listing them."""

import asyncio
import json

import pytest

from fanin import InvalidInput, Retry, Step, Workflow
from tests.engine.flows import Script, approval, echo, ids, reaches
from tests.support.waiting import until


def story(transitions):
    return [(transition.step, str(transition.status)) for transition in transitions]


async def test_a_timeout_leaves_the_run_alone(engine_on):
    async with engine_on() as engine:
        run = await engine.start(approval())
        patient = asyncio.create_task(run.wait())
        for timeout in (0, 0.01):
            with pytest.raises(TimeoutError, match="left alone"):
                await run.wait(timeout)
        await run.signal("approve")
        assert (await patient).status == "completed"
        assert (await run.wait(0)).status == "completed"


async def test_many_waiters_in_another_engine_all_hear(worker, client):
    async with client() as caller:
        runs = await caller.start_many(echo(), range(600))
        waiting = asyncio.gather(*(run.wait() for run in runs * 2))
        async with worker(workflows=[echo()]):
            assert [state.result("echo") for state in await waiting] == [*range(600)] * 2


async def test_a_state_reads_the_same_without_the_code(worker, client):
    async with worker() as engine, client() as stranger:
        run = await engine.start(Script(broken={"b"}).workflow("a", "b", "c"), {"k": 1})
        mine, theirs = await run.wait(), await (await stranger.get(run.id)).state()
    assert json.dumps(mine.to_dict()) == json.dumps(theirs.to_dict())
    assert (theirs.error.type, theirs.error.message) == ("ValueError", "b is broken")
    assert "raise ValueError" in theirs.error.traceback


async def test_events_tell_every_transition_whether_live_or_afterwards(engine_on):
    script = Script(broken={"b"})
    flow = Workflow("flow", [script.step("a"), script.step("b", retry=Retry(2, delay=0.01)), script.step("c")])
    async with engine_on() as engine:
        run = await engine.start(flow)
        live = [transition async for transition in run.events()]
        assert [transition async for transition in run.events()] == live
    assert story(live) == [
        *[("a", status) for status in ("running", "done")],
        *[("b", status) for status in ("running", "waiting", "pending", "running", "failed")],
        ("c", "blocked"),
        (None, "failed"),
    ]
    assert (live[6].attempt, live[6].error.message) == (2, "b is broken")


async def test_events_reach_another_engine_while_the_run_goes_on(worker, client):
    async with worker(workflows=[approval()]), client() as caller:
        run, seen = await caller.start("approval"), []
        async for transition in run.events():
            seen.append(transition)
            if transition.status == "waiting":
                await run.signal("approve")
    assert story(seen) == [("approve", "waiting"), ("approve", "done"), (None, "completed")]


async def test_events_neither_repeat_nor_miss_anything_across_an_upgrade(worker, client):
    def release(*last):
        flow = Workflow("flow", [script.step("a")])
        flow.wait_for("approve")
        for name in last:
            flow.step(script.handle, name=name)
        return flow

    script = Script(stuck={"a"})
    async with client() as caller:
        async with worker(workflows=[release()]):
            run = await caller.start("flow")
            events = run.events()
            await reaches(run, "a", "running")
            seen = [await anext(events)]
        script.stuck.clear()
        async with worker(workflows=[release()]):
            await reaches(run, "approve", "waiting")
        async with worker(workflows=[release("z")]):
            await run.resume(upgrade=True)
            await run.signal("approve")
            seen += [transition async for transition in events]
    assert story(seen) == [
        *[("a", status) for status in ("running", "pending", "running", "done")],
        ("approve", "waiting"),
        ("approve", "done"),
        ("z", "running"),
        ("z", "done"),
        (None, "completed"),
    ]


async def test_pages_go_newest_first_and_miss_nothing_as_runs_arrive(engine_on):
    async with engine_on(workflows=[echo()]) as engine:
        for n in range(6):
            await engine.run("echo", id=f"r{n}")
        pages = [await engine.list_runs(limit=2)]
        while pages[-1].cursor:
            await engine.start("echo")
            pages.append(await engine.list_runs(limit=2, cursor=pages[-1].cursor))
    assert [[item.id for item in page.items] for page in pages] == [["r5", "r4"], ["r3", "r2"], ["r1", "r0"]]


async def test_lists_filter_by_workflow_and_status(engine_on):
    flow = Script(broken={"a"}).workflow("a")
    async with engine_on() as engine:
        await engine.run(echo(), id="good")
        await engine.start(echo(), id="later", delay=3600)
        await (await engine.start(flow, id="bad")).wait()
        assert await ids(engine, workflow="echo") == ["good", "later"]
        assert await ids(engine, workflow="echo", status="running") == ["later"]
        assert await ids(engine, workflow="unknown") == []
        [failed] = await engine.list_runs(workflow=flow, status="failed")
        assert "a is broken" in failed.reason
        assert {info.name: info.counts["completed"] for info in await engine.workflows()} == {"echo": 1, "flow": 0}
        for wrong in ({"limit": 0}, {"status": "done"}, {"cursor": "x"}, {"cursor": 1}, {"workflow": 1}):
            with pytest.raises(InvalidInput, match=next(iter(wrong))):
                await engine.list_runs(**wrong)


async def test_a_queue_that_nobody_serves_is_told_from_one_that_is_busy(worker):
    async def train():
        await asyncio.Event().wait()

    async def waits_for(run, kind):
        wait = (await run.state()).wait
        return wait and wait.kind == kind and wait

    workflow = Workflow("flow", [Step("quick", lambda: 1), Step("train", train, queue="gpu")])
    async with worker(workflows=[workflow]) as engine:
        first = await engine.start(workflow)
        wait = await until(lambda: waits_for(first, "worker"), timeout=30)
        assert (wait.step, wait.reason.endswith('the queue "gpu"')) == ("train", True)
    async with worker(workflows=[workflow]) as engine:
        first = await engine.get(first.id)
        assert (await first.state()).wait == wait  # Handed back, it has no owner.
        async with worker(workflows=[workflow], queues=["gpu"], concurrency=1):
            await reaches(first, "train", "running")
            second = await engine.start(workflow)
            await until(lambda: waits_for(second, "queue"), timeout=30)
