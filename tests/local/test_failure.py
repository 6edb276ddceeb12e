"""Failing runs, clean-up and cancellation."""

import asyncio
import pickle
import traceback

import pytest

from fanin import Engine, FaninError, Retry, RunFailed, Step, Workflow, optional
from fanin.testing import virtual_time
from tests.local.sketch import final, now, run_steps, statuses


def branches(s):
    return (
        s.failing("bad", takes=1),
        s.step("child", depends_on=["bad"]),
        s.step("grandchild", depends_on=["child", "slow"]),
        s.step("slow", takes=10),
        s.step("after", depends_on=["slow"]),
        s.step("lax", depends_on=[optional("bad")]),
    )


@virtual_time
async def test_fail_fast_cancels_what_runs_and_starts_nothing(s):
    state = await run_steps(*branches(s))
    expected = "failed: bad=failed child=blocked grandchild=blocked slow=cancelled after=cancelled lax=cancelled"
    assert (statuses(state), s.started, s.cancelled, now()) == (expected, ["bad", "slow"], ["slow"], 1)
    assert {state.steps[name].reason for name in ("grandchild", "slow", "after")} == {'"bad" failed'}


@virtual_time
async def test_without_fail_fast_other_branches_finish(s):
    state = await run_steps(*branches(s), fail_fast=False)
    assert statuses(state) == "failed: bad=failed child=blocked grandchild=blocked slow=done after=done lax=done"


async def test_run_failed_has_the_state_and_the_cause():
    error = KeyError("missing")

    async def lookup():
        raise error

    with pytest.raises(RunFailed, match="""workflow "w" failed: step "a" raised KeyError: 'missing'""") as caught:
        await Workflow("w", [Step("a", lookup)]).run()
    state = caught.value.state
    assert caught.value.__cause__ is error
    assert state.error == state.steps["a"].error
    assert (state.error.type, state.error.message) == ("KeyError", "'missing'")
    assert "in lookup\n    raise error" in state.error.traceback and "src/fanin" not in state.error.traceback
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), FaninError)


@virtual_time
async def test_the_first_failure_is_the_runs(s):
    state = await run_steps(s.failing("late", takes=2), s.failing("early", takes=1), parallel=True, fail_fast=False)
    assert (state.error.message, state.failed_steps) == ("early broke", ["early", "late"])


@virtual_time
async def test_fail_fast_ends_a_siblings_retry_delay(s):
    state = await run_steps(s.failing("flaky", retry=Retry(delay=30)), s.failing("bad", takes=1), parallel=True)
    await asyncio.sleep(100)
    assert (statuses(state), s.started) == ("failed: flaky=cancelled bad=failed", ["flaky", "bad"])


@pytest.mark.parametrize("error", [SystemExit(2), asyncio.CancelledError(), GeneratorExit()])
@pytest.mark.parametrize("style", ["instant", "suspending", "def"])
async def test_any_exception_fails_only_its_step(s, error, style):
    def plain():
        raise error

    async def instant():
        raise error

    handler = {"def": plain, "instant": instant, "suspending": s.step("", error=error).handler}[style]
    state = await run_steps(Step("a", handler, allow_failure=True), s.step("b"))
    assert (statuses(state), state.steps["a"].error.type) == ("completed: a=failed b=done", type(error).__name__)


async def test_a_handler_that_cancels_its_own_task_fails():
    async def handler():
        asyncio.current_task().cancel()
        await asyncio.sleep(10)

    assert (await run_steps(Step("a", handler))).error.type == "CancelledError"


async def test_an_error_that_cannot_be_printed_is_still_reported(s):
    class Awkward(Exception):
        def __str__(self):
            raise RuntimeError

    assert (await run_steps(s.step("a", error=Awkward()))).error.type == "Awkward"


@virtual_time
async def test_clean_up_waits_for_every_other_step(s):
    state = await run_steps(s.step("tidy", always=True), s.step("a", takes=1), s.step("b", takes=5), parallel=True)
    assert (state.status, s.starts["tidy"]) == ("completed", 5)


@virtual_time
async def test_clean_up_with_dependencies_waits_for_those_only(s):
    await run_steps(
        s.failing("a", takes=1, allow_failure=True),
        s.step("b", takes=5, depends_on=[]),
        s.step("tidy", always=True, depends_on=["a"], takes=1),
        s.step("tidier", always=True, depends_on=["tidy"]),
    )
    assert (s.starts["tidy"], s.starts["tidier"]) == (1, 2)


@pytest.mark.parametrize("parallel", [True, False])
async def test_clean_up_sees_the_failure_and_does_not_hide_it(s, parallel):
    tidy = Step("tidy", lambda ctx: (list(ctx.errors), ctx.result("a", "none")), always=True)
    state = await run_steps(s.failing("a"), tidy, parallel=parallel)
    assert (state.status, state.result("tidy"), state.error.message) == ("failed", (["a"], "none"), "a broke")


@virtual_time
async def test_clean_up_starts_once_cancelled_steps_have_stopped(s):
    async def reluctant():
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(2)

    await run_steps(Step("slow", reluctant), s.failing("bad", takes=1), s.step("tidy", always=True), parallel=True)
    assert s.starts["tidy"] == 3


@virtual_time
async def test_clean_up_is_retried_and_its_failure_stops_no_other_clean_up(s):
    first = s.failing("first", always=True, retry=Retry(2))
    state = await run_steps(s.step("a"), first, s.step("second", always=True))
    assert (state.status, s.started) == ("failed", ["a", "first", "first", "second"])


@pytest.mark.parametrize("fail_fast", [True, False])
@virtual_time
async def test_the_workflows_timeout_fails_the_run_and_clean_up_still_runs(s, fail_fast):
    steps = [s.step("slow", takes=60), s.step("next"), s.step("tidy", always=True, takes=20)]
    with pytest.raises(RunFailed, match="timed out after 10 s") as caught:
        await Workflow("w", steps, timeout=10, fail_fast=fail_fast).run()
    assert (statuses(caught.value.state), now()) == ("failed: slow=cancelled next=cancelled tidy=done", 30)
    assert isinstance(caught.value.__cause__, TimeoutError)


async def test_steps_that_never_suspend_still_let_the_loop_turn():
    turns = []

    async def instant():
        return len(turns)

    asyncio.get_running_loop().call_soon(turns.append, 1)
    state = await run_steps(*(Step(f"s{number}", instant) for number in range(20_000)))
    assert state.result("s19999") == 1


@virtual_time
async def test_cancelling_a_run_cancels_its_steps_runs_clean_up_and_leaves_nothing(s):
    flaky = s.failing("flaky", retry=Retry(delay=30))
    steps = [s.step("a", takes=60), flaky, s.step("b", depends_on=["a"]), s.step("tidy", always=True, takes=2)]
    workflow = Workflow("w", steps, parallel=True, timeout=500, step_timeout=400)
    workflow.sleep("nap", 300)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(workflow.run(), 1)
    assert (s.started, s.cancelled, now()) == (["a", "flaky", "tidy"], ["a"], 3)
    assert asyncio.all_tasks() == {asyncio.current_task()}
    await asyncio.get_running_loop().idle()
    assert now() == 3


@virtual_time
async def test_a_second_cancel_stops_clean_up_too(s):
    task = asyncio.create_task(Workflow("w", [s.step("a", takes=60), s.step("tidy", always=True, takes=60)]).run())
    for _ in range(2):
        await asyncio.sleep(1)
        task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), s.cancelled, now()) == (True, ["a", "tidy"], 2)
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize("suspends", [True, False])
async def test_a_cancel_that_arrives_as_a_step_completes_sticks(s, suspends):
    async def last_moment():
        if suspends:
            await asyncio.sleep(0)
        assert await run.cancel()

    run = Workflow("w", [Step("a", last_moment), s.step("b")]).start()
    assert (statuses(await run.wait()), s.started) == ("cancelled: a=cancelled b=cancelled", [])
    assert not await run.cancel()


@pytest.mark.parametrize("suspends", [True, False])
async def test_no_successor_starts_once_the_runs_task_is_cancelled(s, suspends):
    async def last_moment():
        if suspends:
            await asyncio.sleep(0)
        task.cancel()

    task = asyncio.create_task(Workflow("w", [Step("a", last_moment), s.step("b")]).run())
    await asyncio.wait([task])
    assert (task.cancelled(), s.started) == (True, [])


@virtual_time
async def test_a_failed_run_leaves_no_task_and_the_workflow_can_run_again(s):
    workflow = Workflow("w", branches(s))
    assert statuses(await final(workflow)) == statuses(await final(workflow))
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_later_clean_up_in_a_sequence_sees_every_earlier_failure(s):
    last = Step("last", lambda ctx: list(ctx.errors), always=True)
    state = await run_steps(s.failing("a"), s.failing("tidy", always=True), s.step("more", always=True), last)
    assert state.result(last) == ["a", "tidy"]


@virtual_time
async def test_a_cancel_counts_until_a_timed_out_run_has_ended():
    async def slow_to_stop():
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(3)

    workflow = Workflow("w", [Step("a", slow_to_stop)], timeout=1)
    async with Engine("memory://", workflows=[workflow]) as engine:
        runs = [workflow.start(), await engine.start(workflow)]
        await asyncio.sleep(2)
        for run in runs:
            assert (await run.state()).status == "running" and await run.cancel()
        for run in runs:
            assert (await run.wait()).status == "cancelled" and not await run.cancel()


@pytest.mark.parametrize("wrap", [None, "cause", "group"])
async def test_a_traceback_reads_as_pythons_own_each_time(wrap):
    expected = []

    def work(n):
        try:
            raise ValueError(n)
        except ValueError as error:
            if wrap == "cause":
                raise KeyError(n) from error
            if wrap == "group":
                raise ExceptionGroup("several", [error]) from None
            raise

    async def handler(ctx):
        try:
            work(ctx.attempt)
        except Exception:
            expected.append(traceback.format_exc())
            raise

    state = await run_steps(Step("a", handler, retry=Retry(3, delay=0)))
    assert [attempt.error.traceback for attempt in state.steps["a"].history] == expected


@pytest.mark.parametrize("turns", [1, 2, 3, 10])
@virtual_time
async def test_a_second_cancel_leaves_no_child_behind(s, turns):
    child = Workflow("child", [s.step("slow", takes=60), s.step("tidy", always=True, takes=60)])

    async def parent(ctx):
        await ctx.run(child)

    task = asyncio.create_task(Workflow("w", [Step("a", parent)]).run())
    await asyncio.sleep(0)
    task.cancel()
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    async with asyncio.timeout(30):
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
    assert task.cancelled() and asyncio.all_tasks() == {asyncio.current_task()}
