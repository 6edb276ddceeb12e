"""Modes, joins, optional dependencies and conditions."""

import asyncio

import pytest

from fanin import Step, Workflow, optional
from fanin.testing import virtual_time
from tests.local.sketch import now, run_steps, statuses


@virtual_time
async def test_with_no_depends_on_steps_run_in_the_order_written(s):
    state = await run_steps(s.step("a", takes=3), s.step("b", takes=2), s.step("c"))
    assert s.starts == {"a": 0, "b": 3, "c": 5}
    assert (state.parallel, state.current_step, state.completed_steps) == (False, 2, ["a", "b", "c"])


@virtual_time
async def test_an_empty_depends_on_makes_a_workflow_parallel(s):
    state = await run_steps(s.step("a", takes=3, depends_on=[]), s.step("b", takes=2, depends_on=[]))
    assert s.starts == {"a": 0, "b": 0}
    assert (state.parallel, state.current_step, state.completed_steps) == (True, -1, ["b", "a"])


@pytest.mark.parametrize(("parallel", "start"), [(True, 0), (False, 3)])
@virtual_time
async def test_parallel_says_it_outright(s, parallel, start):
    await run_steps(s.step("a", takes=3), s.step("b"), s.step("c", depends_on=["a"]), parallel=parallel)
    assert s.starts["b"] == start


@virtual_time
async def test_branches_of_different_lengths_join_once(s):
    await run_steps(
        s.step("a1", depends_on=[]),
        s.step("a2", depends_on=["a1"]),
        s.step("b1", depends_on=[], takes=1),
        s.step("b2", depends_on=["b1"], takes=1),
        s.step("b3", depends_on=["b2"], takes=1),
        s.step("join", depends_on=["a2", "b3"]),
    )
    assert (s.started.count("join"), s.starts["join"]) == (1, 3)


async def test_a_dependency_listed_twice_counts_once(s):
    a, b = s.step("a", depends_on=[]), s.step("b", depends_on=["a", "a"])
    await run_steps(a, b, s.step("join", depends_on=[a, "a", optional(a), b]))
    assert s.started == ["a", "b", "join"]


@virtual_time
async def test_steps_do_not_run_in_waves(s):
    await run_steps(s.step("slow", takes=60, depends_on=[]), s.step("b"), s.step("c", depends_on=["b"]))
    assert s.starts["c"] == 0


async def test_a_dependency_may_be_written_later(s):
    await run_steps(s.step("b", depends_on=["a"]), s.step("a"))
    assert s.started == ["a", "b"]


async def test_hundreds_of_diamonds_at_once_keep_apart():
    async def side(ctx):
        await asyncio.sleep(0)
        return ctx.input

    async def join(ctx):
        return ctx.result("a") + ctx.result("b")

    workflow = Workflow("diamond", [Step("a", side), Step("b", side), Step("join", join, depends_on=["a", "b"])])
    states = await asyncio.gather(*map(workflow.run, range(300)))
    assert [state.result("join") for state in states] == list(range(0, 600, 2))
    assert len({state.id for state in states}) == 300


async def test_a_skip_passes_down_required_edges_only(s):
    state = await run_steps(
        s.step("a", when=lambda ctx: False),
        s.step("b", depends_on=["a"]),
        s.step("c", depends_on=["b"]),
        s.step("d", depends_on=[optional("b")]),
    )
    assert statuses(state) == "completed: a=skipped b=skipped c=skipped d=done"
    assert [state.steps[name].reason for name in "ab"] == ["its when= was false", '"a" was skipped']
    assert (state.steps["a"].attempts, state.steps["a"].started_at) == (0, None)


async def test_blocked_wins_over_skipped_and_when_is_not_asked(s):
    asked = []
    state = await run_steps(
        s.step("skip", when=lambda: False),
        s.failing("bad", allow_failure=True),
        s.step("both", depends_on=["skip", "bad"], when=asked.append),
        s.step("below", depends_on=["both"]),
    )
    assert statuses(state) == "completed: skip=skipped bad=failed both=blocked below=blocked"
    assert (asked, state.steps["below"].reason) == ([], '"bad" failed')


@virtual_time
async def test_when_is_asked_once_with_a_context_after_its_dependencies(s):
    asked = []

    def wanted(ctx):
        asked.append((now(), ctx.step, ctx.input, ctx.result("a"), dict(ctx.payload)))
        return "truthy"

    state = await run_steps(s.step("a", takes=2), s.step("b", depends_on=["a"], when=wanted), input={"n": 1})
    assert (asked, state.steps["b"].status) == ([(2, "b", {"n": 1}, "a", {"n": 1})], "done")


@pytest.mark.parametrize("error", [KeyError("x"), SystemExit(3), asyncio.CancelledError()])
async def test_a_when_that_raises_fails_its_step(s, error):
    def broken(ctx):
        raise error

    state = await run_steps(s.step("a", when=broken), s.step("b"))
    assert (statuses(state), state.error.type) == ("failed: a=failed b=blocked", type(error).__name__)


async def test_when_cannot_write(s):
    state = await run_steps(s.step("a", when=lambda ctx: ctx.set_payload({"n": 1})))
    assert "only from a handler" in state.error.message


@virtual_time
async def test_an_optional_dependency_is_waited_for_whatever_its_outcome(s):
    state = await run_steps(s.failing("a", takes=4), s.step("b", depends_on=[optional("a")]), fail_fast=False)
    assert (statuses(state), s.starts["b"]) == ("failed: a=failed b=done", 4)
