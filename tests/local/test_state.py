"""What a run shows of itself, to its caller and to its handlers."""

import asyncio
import json
import logging
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum

import pytest

from fanin import FaninError, InvalidInput, Retry, RunStatus, Step, StepStatus, Workflow
from fanin.testing import virtual_time
from tests.local.sketch import final, run_steps, statuses

NOON = datetime(2027, 1, 5, 12, tzinfo=UTC)


def test_statuses_are_strings():
    assert list(RunStatus) == ["running", "completed", "failed", "cancelled"]
    assert " ".join(StepStatus) == "pending running waiting done failed blocked skipped cancelled undone"


@virtual_time(start=NOON)
async def test_the_state_during_and_after_a_sequence(s):
    first = s.step("first", takes=2)
    run = Workflow("w", [first, s.step("second", takes=3), s.step("third")]).start()
    await asyncio.sleep(3)
    during, after = await run.state(), await run.wait()
    assert (during.status, during.current_step, during.error) == ("running", 1, None)
    assert (during.active_steps, during.completed_steps) == (["second"], ["first"])
    assert (during.steps["second"].finished_at, during.steps[first].attempts) == (None, 1)
    assert (after.id, after.workflow, after.active_steps, after.current_step) == (run.id, "w", [], 2)
    second = after.steps["second"]
    assert [(moment - NOON).seconds for moment in (second.started_at, second.finished_at)] == [2, 5]
    assert after.critical_path == ["first", "second", "third"]


async def test_events_tell_every_transition(s):
    run = Workflow("w", [s.failing("a", retry=Retry(2, delay=0)), s.step("b")]).start()
    story = [f"{event.step} {event.status}" async for event in run.events()]
    assert story == ["a running", "a waiting", "a pending", "a running", "a failed", "b blocked", "None failed"]


async def test_to_dict_is_json_whatever_the_values(s):
    @dataclass
    class Point:
        x: float

    loop = []
    loop += [loop, {"again": loop}]
    values = {
        "point": Point(float("nan")),
        "set": {1},
        "bytes": b"a",
        "loop": loop,
        "text": "\ud800",
        1: NOON,
        "o": ...,
        "enum": Enum("Odd", {"A": float("inf")}).A,
        "subclass": type("Text", (str,), {})("a"),
    }
    state = await run_steps(Step("a", lambda: values), s.failing("b"), s.step("c"), input={"day": 1})
    data = json.loads(json.dumps(state.to_dict(), allow_nan=False, ensure_ascii=False).encode())
    assert data["steps"]["a"]["result"] == {
        "point": {"x": "nan"},
        "set": [1],
        "bytes": "YQ==",
        "loop": ["<contains itself>", {"again": "<contains itself>"}],
        "text": "\\ud800",
        "1": "2027-01-05T12:00:00+00:00",
        "o": "Ellipsis",
        "enum": "inf",
        "subclass": "a",
    }
    expected = {"id": state.id, "workflow": "w", "status": "failed", "parallel": False, "current_step": 1}
    expected |= {"workflow": "test", "active_steps": [], "completed_steps": ["a"], "payload": {"day": 1}}
    assert data.items() >= expected.items()
    assert data["error"] == data["steps"]["b"]["error"] and data["error"].keys() == {"type", "message", "traceback"}
    assert data["steps"]["c"].items() >= {"status": "blocked", "attempts": 0, "reason": '"b" failed'}.items()


async def test_to_dict_loses_no_depth_and_no_key():
    deep = "core"
    for _ in range(3000):
        deep = [deep]
    data = (await run_steps(Step("a", lambda: {"deep": deep, 1: "number", "1": "text"}))).to_dict()
    result = data["steps"]["a"]["result"]
    assert (result["1"], result["1 (int)"]) == ("text", "number")
    copy = result["deep"]
    for _ in range(3000):
        [copy] = copy
    assert copy == "core"


async def test_log_lines_reach_logging_and_stay_with_the_step(caplog):
    def handler(ctx):
        ctx.log.info("found %d", 3)
        ctx.log.debug("unseen")

    with caplog.at_level(logging.INFO):
        state = await run_steps(Step("a", handler))
    [record] = caplog.records
    assert (record.message, record.run_id, record.step, record.funcName) == ("found 3", state.id, "a", "handler")
    assert [(line.level, line.message) for line in state.steps["a"].logs] == [("INFO", "found 3")]


async def test_each_step_gets_its_own_copy_of_the_callers_context_variables():
    user = ContextVar("user")
    user.set("caller")

    def swap(*_):
        found = user.get()
        user.set("changed")
        return found

    async def swap_async():
        return swap()

    steps = Step("a", swap_async), Step("b", swap, when=lambda: swap() == "caller"), Step("c", swap_async)
    state = await run_steps(*steps)
    assert [*map(state.result, "abc"), user.get()] == ["caller"] * 4


async def test_a_handler_has_a_task_of_its_own():
    async def handler():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.sleep(10)
        return asyncio.current_task()

    state = await run_steps(Step("a", handler), Step("b", handler))
    assert len({state.result("a"), state.result("b"), asyncio.current_task()}) == 3


def test_run_sync(s):
    workflow = Workflow("w", [Step("a", lambda ctx: ctx.input + 1)])
    assert workflow.run_sync(1, concurrency=1).result("a") == 2

    async def inside_a_loop():
        workflow.run_sync(1)

    with pytest.raises(FaninError, match=r"Use `await workflow\.run\(\)`"):
        asyncio.run(inside_a_loop())


async def test_what_needs_an_engine_says_so():
    workflow = Workflow("w")
    workflow.wait_for("approval")
    with pytest.raises(FaninError, match="signals need an engine"):
        await workflow.run()
    assert "needs an engine" in (await run_steps(Step("a", lambda ctx: ctx.publish("event")))).error.message


@virtual_time
async def test_middleware_wraps_each_attempt_first_outermost():
    story = []

    def layer(name):
        async def middleware(ctx, call_next):
            story.append(f"{name}>{ctx.step}{ctx.attempt}")
            try:
                return f"{name}({await call_next()})"
            finally:
                story.append(f"<{name}")

        return middleware

    workflow = Workflow("w", [Step("a", lambda ctx: 1 // (ctx.attempt - 1), retry=Retry(2))])
    state = await workflow.run(middleware=[layer("outer"), layer("inner")])
    assert " ".join(story) == "outer>a1 inner>a1 <inner <outer outer>a2 inner>a2 <inner <outer"
    assert state.result("a") == "outer(inner(1))"


@virtual_time
async def test_middleware_may_pass_the_context_skip_the_handler_or_run_out_of_time(s):
    async def middleware(ctx, call_next):
        await asyncio.sleep(60 if ctx.step == "slow" else 0)
        return "cached" if ctx.step == "skip" else await call_next(ctx)

    workflow = Workflow("w", [s.step("a"), s.step("skip"), s.step("slow", timeout=1)])
    state = await final(workflow, middleware=[middleware])
    assert (statuses(state), s.started) == ("failed: a=done skip=done slow=failed", ["a"])
    with pytest.raises(InvalidInput, match="middleware must be a list"):
        await workflow.run(middleware=middleware)
