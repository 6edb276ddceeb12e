"""Signals and timers."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

import pytest

from fanin import Engine, InvalidInput, RunConflict, Step, Workflow
from fanin.testing import virtual_time
from tests.engine.flows import Script, approval, reaches, statuses
from tests.support.waiting import until


@dataclass
class Decision:
    approved: bool
    note: str = ""


def review():
    async def act(ctx) -> Decision:
        return ctx.result(decision)

    flow = Workflow("review")
    decision = flow.wait_for("decision", type=Decision)
    flow.step(act)
    return flow


async def test_the_value_is_the_steps_result_and_a_waiting_run_is_parked(engine_on):
    async with engine_on() as engine:
        flow = review()
        run = await engine.start(flow)
        state = await reaches(run, "decision", "waiting")
        assert state.steps["decision"].reason == 'waiting for the signal "decision"'
        await until(lambda: engine.load.runs == 0)
        await run.signal(flow.steps[0], {"approved": True})
        assert (await run.wait()).result("act") == Decision(True)


async def test_an_early_signal_is_kept_even_with_no_worker_up(worker, client):
    flow = Script().workflow("first")
    flow.wait_for("approve")
    async with client() as caller:
        run = await caller.start(flow)
        await run.signal("approve", {"by": "me"})
        async with worker(workflows=[flow]):
            assert (await run.wait()).result("approve") == {"by": "me"}


async def test_a_wrong_signal_is_refused_with_or_without_the_code_and_changes_nothing(worker, client):
    async with worker(workflows=[review()]) as engine, client() as stranger:
        mine = await engine.start("review")
        theirs = await stranger.get(mine.id)
        before = await reaches(mine, "decision", "waiting")
        for run in (mine, theirs):
            for name, value, told in [
                ("decisions", {"approved": True}, 'Did you mean "decision"'),
                ("act", None, "takes no signal"),
                ("decision", {"approved": "yes"}, "approved"),
                ("decision", None, "approved"),
                ("decision", [True], "object"),
            ]:
                with pytest.raises(InvalidInput, match=told):
                    await run.signal(name, value)
        assert (await mine.state()).to_dict()["steps"] == before.to_dict()["steps"]
        await theirs.signal("decision", Decision(False, "too dear"))
        assert (await mine.wait()).result("act") == Decision(False, "too dear")
        with pytest.raises(RunConflict, match="has ended"):
            await theirs.signal("decision", Decision(True))


async def test_of_signals_that_race_only_the_one_that_counts_is_acknowledged(engine_on):
    async with engine_on() as engine:
        run = await engine.start(approval())
        outcomes = await asyncio.gather(*(run.signal("approve", n) for n in range(8)), return_exceptions=True)
        assert [type(outcome) for outcome in outcomes].count(RunConflict) == 7
        assert (await run.wait()).result("approve") == outcomes.index(None)


async def test_a_wait_that_times_out_fails_its_step_and_takes_its_route(engine_on):
    flow = Workflow("flow", [Step("escalate", lambda ctx: ctx.errors["approve"].type)])
    flow.wait_for("approve", timeout=0.02, depends_on=[], on_failure="escalate")
    flow.wait_for("close", depends_on=["escalate"])
    async with engine_on() as engine:
        run = await engine.start(flow)
        state = await reaches(run, "close", "waiting")
        assert state.result("escalate") == "TimeoutError"
        with pytest.raises(RunConflict, match="no longer waits"):
            await run.signal("approve")


async def test_a_signal_after_the_timeout_is_refused_even_if_no_worker_has_noticed(worker, client):
    async with worker() as engine:
        state = await reaches(await engine.start(approval(timeout=3600), id="r"), "approve", "waiting")
    async with client() as caller:
        caller._link.clock = lambda: state.steps["approve"].wake_at.timestamp() + 1
        with pytest.raises(RunConflict, match="timed out"):
            await (await caller.get("r")).signal("approve")


async def test_a_wait_that_runs_again_takes_a_new_signal(engine_on):
    async with engine_on() as engine:
        run = await engine.start(approval())
        for value in ("first", "second"):
            await run.signal("approve", value)
            assert (await run.wait()).result("approve") == value
            await run.resume(from_step="approve")


async def test_a_timer_survives_a_restart_and_is_not_set_again(worker):
    def napper(duration):
        flow = script.workflow("before")
        flow.sleep("nap", duration)
        flow.step(script.handle, name="after")
        return flow

    script = Script()
    async with worker() as engine:
        events = (await engine.start(napper(0.3), id="r")).events()
        asleep = await anext(event async for event in events if event.step == "nap")
    async with worker(workflows=[napper(3600)]) as engine:
        state = await (await engine.get("r")).wait(30)
    assert state.steps["nap"].started_at == asleep.at
    assert state.steps["nap"].duration >= 0.299
    assert script.calls == {"before": 1, "after": 1}


@virtual_time
async def test_long_timers_hold_no_slot_and_no_memory():
    flow = Workflow("flow")
    flow.sleep("nap", timedelta(days=30))
    async with Engine("memory://", concurrency=1) as engine:
        runs = await engine.start_many(flow, range(50))
        await asyncio.sleep(60)
        assert (engine.load.busy, engine.load.runs) == (0, 0)
        for run in runs:
            state = await run.wait()
            assert (statuses(state), round(state.duration)) == ({"nap": "done"}, 30 * 86400)
