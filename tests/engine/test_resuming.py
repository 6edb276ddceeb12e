"""Resuming, and deploys with runs in flight."""

import asyncio

import pytest

from fanin import InvalidInput, RunConflict, Workflow
from tests.engine.flows import Script, approval, reaches, statuses
from tests.support.waiting import until


def diamond(script, **options):
    edges = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
    return Workflow("flow", [script.step(name, depends_on=edges[name]) for name in edges], **options)


async def test_resume_reruns_the_failure_and_what_is_downstream_with_the_same_key(engine_on):
    script = Script(broken={"b"})
    async with engine_on() as engine:
        run = await engine.start(diamond(script, fail_fast=False))
        assert statuses(await run.wait()) == {"a": "done", "b": "failed", "c": "done", "d": "blocked"}
        script.broken.clear()
        await run.resume()
        state = await run.wait()
    assert (state.status, state.error) == ("completed", None)
    assert script.calls == {"a": 1, "b": 2, "c": 1, "d": 1}
    assert len(set(script.keys["b"])) == 1


async def test_from_step_reruns_successes_under_new_keys(engine_on):
    script = Script()
    flow = diamond(script)
    async with engine_on() as engine:
        run = await engine.start(flow)
        await run.wait()
        with pytest.raises(RunConflict, match="from_step"):
            await run.resume()
        with pytest.raises(InvalidInput, match='no step "e"'):
            await run.resume(from_step="e")
        for chosen in (flow.steps[1], ["b", "c"]):
            await run.resume(from_step=chosen)
            assert (await run.wait()).status == "completed"
    assert {name: len(set(keys)) for name, keys in script.keys.items()} == script.calls
    assert script.calls == {"a": 1, "b": 3, "c": 2, "d": 3}


async def test_cancelled_and_undone_steps_run_again(engine_on):
    script = Script(stuck={"b"})
    flow = script.workflow("a", "b")
    flow.steps[0].undo(script.handle)
    async with engine_on() as engine:
        run = await engine.start(flow)
        await reaches(run, "b", "running")
        with pytest.raises(RunConflict, match="still running"):
            await run.resume()
        await run.cancel()
        assert statuses(await run.wait()) == {"a": "undone", "b": "cancelled"}
        script.stuck.clear()
        await run.resume()
        assert (await run.wait()).status == "completed"
    assert script.calls == {"a": 2, "undo a": 1, "b": 2}
    assert [len(set(script.keys[name])) for name in "ab"] == [2, 1]


async def test_once_clean_up_has_run_resume_needs_from_step(engine_on):
    script = Script(broken={"work"})
    flow = Workflow("flow", [script.step("set_up"), script.step("work"), script.step("tidy", always=True)])
    async with engine_on() as engine:
        run = await engine.start(flow)
        before = await run.wait()
        script.broken.clear()
        with pytest.raises(RunConflict, match=r'"tidy".*with from_step'):
            await run.resume()
        assert (await run.state()).to_dict() == before.to_dict()
        await run.resume(from_step="set_up")
        assert (await run.wait()).status == "completed"
    assert script.calls == {"set_up": 2, "work": 2, "tidy": 2}


async def test_clients_with_no_code_race_to_resume_and_one_wins(worker, client):
    script = Script(broken={"b"})
    flow = script.workflow("a", "b")
    async with worker() as engine:
        await (await engine.start(flow, id="r")).wait()
    script.broken.clear()
    async with client() as one, client() as two:
        runs = [await one.get("r"), await two.get("r")]
        outcomes = await asyncio.gather(*(run.resume() for run in runs), return_exceptions=True)
        assert {type(outcome) for outcome in outcomes} == {type(None), RunConflict}
        async with worker(workflows=[flow]):
            assert (await runs[0].wait()).status == "completed"
    assert script.calls == {"a": 1, "b": 2}


async def interrupted_at_b(worker, *names, **options):
    script = Script(stuck={"b"})
    async with worker() as engine:
        await reaches(await engine.start(script.workflow(*names, **options), id="r"), "b", "running")


async def test_a_run_keeps_its_graph_and_uses_todays_handlers(worker):
    await interrupted_at_b(worker, "a", "b", "c")
    today = Script()
    async with worker(workflows=[today.workflow("new", "c", "b", "a")]) as engine:
        assert (await (await engine.get("r")).wait()).completed_steps == ["a", "b", "c"]
        assert [*today.calls] == ["b", "c"]
        assert (await engine.run("flow")).completed_steps == ["new", "c", "b", "a"]


async def test_a_handler_that_is_no_longer_needed_may_go(worker):
    await interrupted_at_b(worker, "a", "b")
    async with worker(workflows=[Script().workflow("b")]) as engine:
        assert (await (await engine.get("r")).wait()).result("a") == "a"


async def set_aside(engine):
    async def explained():
        return "no worker has a handler" in ((await run.state()).reason or "")

    run = await engine.get("r")
    await until(explained, timeout=30)
    return run


async def test_a_run_that_lacks_a_handler_is_left_alone_until_an_upgrade(worker, client):
    await interrupted_at_b(worker, "a", "b", "gone")
    today = Script()
    async with worker(workflows=[today.workflow("a", "b", "new")]), client() as caller:
        run = await set_aside(caller)
        state = await run.state()
        assert '"gone"' in state.reason
        assert (state.status, today.calls) == ("running", {})
        await run.resume(upgrade=True)
        assert statuses(await run.wait()) == {"a": "done", "b": "done", "new": "done"}
    assert today.calls == {"b": 1, "new": 1}


async def test_a_run_that_lacks_a_handler_goes_on_after_a_rollback(worker):
    await interrupted_at_b(worker, "b", "gone")
    async with worker(workflows=[Script().workflow("b")]) as engine:
        await set_aside(engine)
    async with worker(workflows=[Script().workflow("b", "gone")]) as engine:
        assert (await (await engine.get("r")).wait(30)).status == "completed"


async def test_a_run_that_lacks_a_handler_can_be_cancelled_and_cleaned_up(worker):
    def release(script, *names):
        return Workflow("flow", [*map(script.step, names), script.step("tidy", always=True)])

    async with worker() as engine:
        await reaches(await engine.start(release(Script(stuck={"b"}), "b", "gone"), id="r"), "b", "running")
    async with worker(workflows=[release(Script(), "b")]) as engine:
        run = await set_aside(engine)
        assert await run.cancel()
        assert statuses(await run.wait(30)) == {"b": "cancelled", "gone": "cancelled", "tidy": "done"}


async def test_a_failed_run_moves_to_a_graph_that_mends_it(worker):
    async with worker() as engine:
        await (await engine.start(Script(broken={"b"}).workflow("a", "b", "c"), id="r")).wait()
    today = Script()
    async with worker(workflows=[today.workflow("a", "better", "c")]) as engine:
        run = await engine.get("r")
        await run.resume(upgrade=True)
        assert (await run.wait(30)).status == "completed"
    assert today.calls == {"better": 1, "c": 1}


async def test_an_upgrade_keeps_a_signal_that_no_worker_has_read(worker, client):
    async with client() as caller:
        run = await caller.start(approval())
        await run.signal("approve", 1)
        await run.resume(upgrade=True)
        async with worker(workflows=[approval()]):
            assert (await run.wait(30)).result("approve") == 1


async def test_an_upgrade_of_a_run_that_already_moves_on_todays_graph_disturbs_nothing(worker, client):
    script = Script(stuck={"b"})
    async with worker() as engine, client() as caller:
        run = await engine.start(script.workflow("a", "b"), id="r")
        await until(lambda: script.calls["b"])
        await (await caller.get("r")).resume(upgrade=True)
        assert statuses(await run.state()) == {"a": "done", "b": "running"}
        assert script.calls == {"a": 1, "b": 1}


async def test_a_run_that_is_busy_on_an_older_graph_is_upgraded_by_way_of_a_cancel(worker):
    today = Script()
    async with worker() as old:
        await reaches(await old.start(Script(stuck={"b"}).workflow("a", "b"), id="r"), "b", "running")
        async with worker(workflows=[today.workflow("a", "better")]) as new:
            run = await new.get("r")
            with pytest.raises(RunConflict, match="cancel it and then resume"):
                await run.resume(upgrade=True)
            await run.cancel()
            await run.wait(30)
            await old.__aexit__()
            await run.resume(upgrade=True)
            assert statuses(await run.wait(30)) == {"a": "done", "better": "done"}
    assert today.calls == {"better": 1}
