"""`on_success` and `on_failure`, in graphs and in sequences."""

import pytest

from fanin import Retry, Step, optional
from fanin.testing import virtual_time
from tests.local.sketch import run_steps, statuses


async def test_a_failure_handler_is_no_root(s):
    state = await run_steps(s.step("a", depends_on=[], on_failure="handler"), s.step("handler", depends_on=[]))
    assert statuses(state) == "completed: a=done handler=skipped"
    assert state.steps["handler"].reason == "no route to it was taken"


@virtual_time
async def test_a_shared_handler_runs_once_and_sees_both_errors(s):
    async def handler(ctx):
        s.started.append("handler")
        assert ctx.errors[a] == ctx.errors["a"] and a in ctx.errors
        return {name: (error.type, error.message) for name, error in ctx.errors.items()}

    a = s.failing("a", depends_on=["root"], on_failure="handler")
    b = s.failing("b", depends_on=["root"], on_failure="handler", takes=5)
    c = s.step("c", depends_on=["root"], on_failure="handler")
    state = await run_steps(s.step("root"), a, b, c, Step("handler", handler))
    assert state.result("handler") == {"a": ("ValueError", "a broke"), "b": ("ValueError", "b broke")}
    assert (state.status, state.error, s.started.count("handler")) == ("completed", None, 1)


@virtual_time
async def test_a_failure_is_routed_only_after_its_retries(s):
    await run_steps(s.failing("a", retry=Retry(2), on_failure="handler"), s.step("handler"))
    assert s.started == ["a", "a", "handler"]


async def test_a_handled_failure_still_blocks_and_a_fallback_joins_with_optional(s):
    async def join(ctx):
        return ctx.result("a", None) or ctx.result("fallback"), list(ctx.errors)

    state = await run_steps(
        s.failing("a", on_failure="fallback"),
        s.step("fallback"),
        s.step("strict", depends_on=["a"]),
        Step("join", join, depends_on=[optional("a"), optional("fallback")]),
    )
    assert statuses(state) == "completed: a=failed fallback=done strict=blocked join=done"
    assert state.result("join") == ("fallback", ["a"])


async def test_a_dependency_that_routes_to_a_target_is_optional(s):
    state = await run_steps(s.failing("a", on_failure="handler"), s.step("handler", depends_on=["a"]))
    assert statuses(state) == "completed: a=failed handler=done"


@virtual_time
async def test_a_target_waits_for_its_own_dependencies_too(s):
    await run_steps(s.failing("a", on_failure="h"), s.step("slow", takes=7), s.step("h", depends_on=["slow"]))
    assert s.starts["h"] == 7


@pytest.mark.parametrize("fail_fast", [True, False])
async def test_a_failure_whose_handler_does_not_run_fails_the_run(s, fail_fast):
    handler = s.step("handler", when=lambda: False)
    state = await run_steps(s.failing("a", on_failure="handler"), handler, fail_fast=fail_fast, parallel=True)
    assert (statuses(state), state.error.message) == ("failed: a=failed handler=skipped", "a broke")


async def test_a_handler_that_fails_fails_the_run(s):
    state = await run_steps(s.failing("a", on_failure="handler"), s.failing("handler"))
    assert (state.status, state.error.message) == ("failed", "handler broke")


@virtual_time
async def test_dependents_wait_for_the_whole_on_success_chain(s):
    async def after(ctx):
        return [ctx.result(name) for name in ("a", "t1", "t2")]

    state = await run_steps(
        s.step("a", on_success="t1"),
        s.step("t1", takes=1, on_success="t2"),
        s.step("t2", takes=2, depends_on=["a"]),
        Step("after", after, depends_on=["a"]),
    )
    assert state.result("after") == ["a", "t1", "t2"]


async def test_a_stand_in_is_as_optional_or_required_as_the_edge_that_was_listed(s):
    state = await run_steps(
        s.step("a", on_success="target"),
        s.failing("target", allow_failure=True),
        s.step("strict", depends_on=["a"]),
        s.step("lax", depends_on=[optional("a")]),
    )
    assert statuses(state) == "completed: a=done target=failed strict=blocked lax=done"
    assert s.started == ["a", "target", "lax"]


async def test_the_failure_target_does_not_wait_for_the_success_target(s):
    state = await run_steps(
        s.failing("a", on_success="yes", on_failure="no"), s.step("yes"), s.step("no", depends_on=["a"])
    )
    assert statuses(state) == "completed: a=failed yes=skipped no=done"


async def test_a_target_whose_source_was_skipped_or_blocked_is_skipped(s):
    state = await run_steps(
        s.failing("bad", allow_failure=True),
        s.step("a", depends_on=["bad"], on_success="t", on_failure="t"),
        s.step("t"),
    )
    assert statuses(state) == "completed: bad=failed a=blocked t=skipped"


@pytest.mark.parametrize(("make", "branch", "other"), [("step", "yes", "no"), ("failing", "no", "yes")])
async def test_the_branches_of_a_sequence_rejoin(s, make, branch, other):
    check = getattr(s, make)("check", on_success="yes", on_failure="no")
    state = await run_steps(check, s.step("yes"), s.step("no"), s.step("end"))
    assert (state.status, s.started, state.steps[other].status) == ("completed", ["check", branch, "end"], "skipped")


async def test_a_sequence_steps_over_targets(s):
    state = await run_steps(s.step("a", on_failure="handler"), s.step("handler"), s.step("b"))
    assert (statuses(state), state.current_step) == ("completed: a=done handler=skipped b=done", 2)


async def test_a_failure_handler_goes_on_to_the_steps_after_it(s):
    state = await run_steps(s.failing("a", on_failure="handler"), s.step("b"), s.step("handler"), s.step("c"))
    assert (state.status, s.started) == ("completed", ["a", "handler", "c"])


async def test_a_failure_handler_that_is_last_ends_the_run(s):
    state = await run_steps(s.failing("a", on_failure="handler"), s.step("b"), s.step("c"), s.step("handler"))
    assert (state.status, s.started, state.current_step) == ("completed", ["a", "handler"], 3)


async def test_a_sequence_goes_on_past_a_skip_and_an_allowed_failure(s):
    state = await run_steps(s.step("a", when=lambda: False), s.failing("b", allow_failure=True), s.step("c"))
    assert statuses(state) == "completed: a=skipped b=failed c=done"


@pytest.mark.parametrize("fail_fast", [True, False])
async def test_a_failure_blocks_the_rest_of_a_sequence(s, fail_fast):
    state = await run_steps(s.step("a"), s.failing("b"), s.step("c"), s.step("d"), fail_fast=fail_fast)
    assert (statuses(state), state.current_step) == ("failed: a=done b=failed c=blocked d=blocked", 1)
