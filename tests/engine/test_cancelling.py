"""A cancel from any process sticks. Runs are deleted only on request, and only once they have ended."""

import asyncio
import subprocess
import sys

import pytest

from fanin import Engine, InvalidInput, Step, UnknownRun, Workflow
from tests.engine.flows import Script, approval, echo, ids, reaches, statuses
from tests.support.waiting import until


async def test_a_cancel_from_another_process_stops_a_running_step(worker, durable_url, namespace):
    script = Script(stuck={"a"})
    code = f"import fanin; print(fanin.SyncClient({durable_url!r}, namespace={namespace!r}).get('r').cancel())"
    async with worker() as engine:
        run = await engine.start(script.workflow("a", "b"), id="r")
        await reaches(run, "a", "running")
        assert await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", code]) == b"True\n"
        state = await run.wait()
        assert not await run.cancel()
    assert (state.status, statuses(state)) == ("cancelled", {"a": "cancelled", "b": "cancelled"})
    assert (script.stopped, script.calls) == (["a"], {"a": 1})


async def test_a_cancel_that_arrives_as_a_step_completes_sticks_and_no_successor_starts(engine_on):
    async def cancel_own_run(ctx):
        answers.append(await asyncio.shield((await engine.get(ctx.run_id)).cancel()))

    script, answers = Script(), []
    async with engine_on() as engine:
        for name, rest in {"last": [], "first": [script.step("next")]}.items():
            run = await engine.start(Workflow(name, [Step("a", cancel_own_run), *rest]))
            assert (await run.wait()).status == "cancelled"
    assert False not in answers
    assert not script.calls


async def test_the_answer_of_a_racing_cancel_is_true_to_the_outcome(worker, client):
    async def race():
        run = await caller.start("flow")
        return await run.cancel(), (await run.wait()).status

    async with worker(workflows=[Script().workflow("a", "b", "c")]), client() as caller:
        outcomes = await asyncio.gather(*(race() for _ in range(60)))
    assert set(outcomes) <= {(True, "cancelled"), (False, "completed")}


async def test_a_run_with_no_worker_is_cancelled_at_once(worker, client):
    script = Script()
    async with client() as caller:
        run = await caller.start(script.workflow("a", "b"))
        waiting = asyncio.create_task(run.wait())
        assert await run.cancel()
        assert statuses(await waiting) == {"a": "cancelled", "b": "cancelled"}
        assert not await run.cancel()
        assert await caller.backlog() == 0


async def test_of_many_cancels_at_once_one_counts_for_each_run(engine_on):
    async with engine_on(worker=False) as caller:
        runs = await caller.start_many(echo(), range(150))
        answers = await asyncio.gather(*(run.cancel() for run in runs for _ in range(2)))
        assert answers == [True, False] * 150
        assert await ids(caller, status="running") == []


async def test_clean_up_of_a_cancelled_run_waits_for_a_worker(worker, client):
    script = Script()
    flow = Workflow("flow", [script.step("a"), script.step("tidy", always=True)])
    async with client() as caller:
        run = await caller.start(flow, delay=3600)
        assert [await run.cancel(), await run.cancel()] == [True, False]
        assert (await run.state()).reason == "being cancelled"
        async with worker(workflows=[flow]):
            assert (await run.wait()).status == "cancelled"
    assert script.calls == {"tidy": 1}


async def test_a_run_whose_process_died_says_so_and_is_cancelled_at_once_on_sqlite(tmp_path):
    url = f"sqlite:///{tmp_path}/fanin.db"
    code = f"""
import asyncio, os
from fanin import Engine, Step, Workflow

async def main():
    async with Engine({url!r}) as engine:
        await engine.run(Workflow("flow", [Step("a", lambda: os._exit(0))]), id="r")

asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    async with Engine(url, worker=False) as caller:
        run = await caller.get("r")
        assert "its worker has stopped" in (await run.state()).reason
        assert await run.cancel()
        state = await run.state()
    assert (state.status, statuses(state)) == ("cancelled", {"a": "cancelled"})


def parent_of(child):
    async def call(ctx):
        await ctx.run(child)

    parent = Workflow("parent", [Step("call", call)])
    parent.wait_for("approve")
    return parent


async def test_prune_takes_ended_runs_with_their_children_and_nothing_else(engine_on):
    parent = parent_of(echo("child"))
    async with engine_on() as engine:
        ended, waiting = await engine.start(parent, id="ended"), await engine.start(parent, id="waiting")
        await ended.signal("approve")
        await ended.wait()
        await reaches(waiting, "approve", "waiting")
        assert await engine.prune(3600) == 0
        assert await engine.prune(0, status="failed") + await engine.prune(0, workflow="child") == 0
        with pytest.raises(InvalidInput):
            await engine.prune(0, status="running")
        assert await engine.prune(0) == 2
        assert [(run.workflow, run.family) for run in await engine.list_runs()] == [
            ("child", "waiting"),
            ("parent", None),
        ]
        for call in (ended.state, ended.wait, ended.cancel, ended.resume):
            with pytest.raises(UnknownRun):
                await call()


async def test_the_id_of_a_pruned_run_is_free_for_a_new_one(engine_on):
    async with engine_on(workflows=[echo()]) as engine:
        await engine.start("echo", "old", id="r")
        await until(lambda: engine.prune(0))
        assert (await engine.run("echo", "new", id="r")).result("echo") == "new"


async def test_retention_deletes_only_where_it_is_set_and_only_ended_runs(worker):
    async def only_the_live_one():
        return await ids(engine) == ["live"]

    async with worker() as engine:
        await engine.run(echo(), id="old")
        await engine.start(approval(), id="live")
    async with worker(retention=3600) as engine:
        await engine.run(echo(), id="new")
        assert await ids(engine) == ["live", "new", "old"]
    async with worker(retention=0.05) as engine:
        await engine.run(echo(), id="newest")
        await until(only_the_live_one)
