"""Sagas."""

import asyncio

import pytest

from fanin import DefinitionError, Fatal, Retry, RunFailed, Workflow
from fanin.testing import virtual_time
from tests.local.sketch import now, run_steps, statuses


def undoable(s, name, *, undo_error=None, **options):
    step = s.step(name, **options)
    step.undo(s.step(f"undo-{name}", takes=1, error=undo_error).handler)
    return step


@pytest.mark.parametrize("fail_fast", [True, False])
@virtual_time
async def test_done_steps_are_undone_in_reverse_and_before_clean_up(s, fail_fast):
    steps = (
        undoable(s, "a"),
        s.step("plain"),
        undoable(s, "b"),
        undoable(s, "bad", error=ValueError()),
        undoable(s, "z"),
    )
    state = await run_steps(*steps, s.step("tidy", always=True), fail_fast=fail_fast)
    assert statuses(state) == "failed: a=undone plain=done b=undone bad=failed z=blocked tidy=done"
    assert [(name, s.starts[name]) for name in s.started[4:]] == [("undo-b", 0), ("undo-a", 1), ("tidy", 2)]


@virtual_time
async def test_independent_undos_run_together(s):
    left, right = undoable(s, "left", depends_on=["root"]), undoable(s, "right", depends_on=["root"])
    await run_steps(undoable(s, "root"), left, right, s.failing("bad", depends_on=[left, right]))
    assert [s.starts[f"undo-{name}"] for name in ("left", "right", "root")] == [0, 0, 1]


@virtual_time
async def test_clean_up_with_dependencies_of_its_own_waits_for_the_undos_too(s):
    tidy = s.step("tidy", always=True, depends_on=["a"])
    await run_steps(undoable(s, "a"), tidy, s.failing("bad", depends_on=["a"], takes=5))
    assert s.started == ["a", "bad", "undo-a", "tidy"]


async def test_nothing_is_undone_in_a_run_that_completes(s):
    state = await run_steps(undoable(s, "a"), s.failing("b", allow_failure=True))
    assert (statuses(state), s.started) == ("completed: a=done b=failed", ["a", "b"])


@virtual_time
async def test_a_step_with_an_undo_is_let_finish(s):
    state = await run_steps(undoable(s, "pay", takes=10), s.failing("bad", takes=1), parallel=True)
    assert (statuses(state), s.cancelled, s.starts["undo-pay"]) == ("failed: pay=undone bad=failed", [], 10)


@virtual_time
async def test_a_cancel_undoes_before_it_is_raised(s):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(Workflow("w", [undoable(s, "a"), undoable(s, "b", takes=5), s.step("c")]).run(), 1)
    assert (s.started, now()) == (["a", "b", "undo-b", "undo-a"], 7)


@virtual_time
async def test_a_timeout_undoes(s):
    state = await run_steps(undoable(s, "a"), s.step("b", takes=60), timeout=5)
    assert statuses(state) == "failed: a=undone b=cancelled"


@virtual_time
async def test_a_failed_undo_is_reported_and_stops_only_its_ancestors_undos(s):
    stuck = undoable(s, "stuck", depends_on=["root"], undo_error=Fatal("no refund"))
    steps = [undoable(s, "root"), stuck, undoable(s, "apart"), s.failing("bad", depends_on=["stuck", "apart"])]
    with pytest.raises(RunFailed, match=r'bad broke; the undo of "stuck" raised Fatal: no refund') as caught:
        await Workflow("w", [*steps, s.step("tidy", always=True)]).run()
    state = caught.value.state
    assert statuses(state) == "failed: root=done stuck=done apart=undone bad=failed tidy=done"
    assert (state.error.message, state.steps["stuck"].error.message) == ("bad broke", "no refund")


@pytest.mark.parametrize(("retry", "attempts"), [(None, 3), (Retry(5), 5)])
@virtual_time
async def test_an_undo_is_retried_as_its_step_is_or_three_times(s, retry, attempts):
    await run_steps(undoable(s, "a", undo_error=ValueError(), retry=retry), s.failing("bad"))
    assert s.started.count("undo-a") == attempts


async def test_an_undo_reads_what_its_step_did_and_why_the_run_failed(s):
    workflow, seen = Workflow("w", [s.step("first")]), []

    @workflow.step
    def pay(ctx):
        ctx.set_payload({"receipt": 7})
        return ctx.idempotency_key

    @pay.undo
    def refund(ctx):
        assert ctx.result(pay) != ctx.idempotency_key
        seen.append((ctx.step, ctx.undoing, ctx.result("first"), ctx.payload["receipt"], list(ctx.errors)))

    workflow.step(s.failing("ship"))
    with pytest.raises(RunFailed):
        await workflow.run()
    assert seen == [("pay", True, "first", 7, ["ship"])]


def test_a_step_has_one_undo_given_before_validation(s):
    with pytest.raises(DefinitionError, match="already has an undo"):
        undoable(s, "a").undo(print)
    Workflow("w", [step := s.step("b")]).validate()
    with pytest.raises(DefinitionError, match="validated or run"):
        step.undo(print)
