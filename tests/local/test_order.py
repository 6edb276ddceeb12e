"""Who goes first when slots are short."""

import asyncio
from datetime import timedelta

import pytest

from fanin import InvalidInput, Workflow
from fanin.testing import virtual_time
from tests.local.sketch import now, run_steps


async def order(s, *steps):
    await run_steps(*steps, parallel=True, concurrency=1)
    return " ".join(s.started)


async def test_equals_go_in_the_order_written(s):
    assert await order(s, s.step("c"), s.step("a"), s.step("b")) == "c a b"


async def test_the_longest_remaining_path_goes_first(s):
    steps = s.step("lone"), s.step("a"), s.step("b", depends_on=["a"]), s.step("c", depends_on=["b"])
    assert await order(s, *steps) == "a b lone c"


async def test_cost_weights_the_path(s):
    steps = (
        s.step("a"),
        s.step("b", depends_on=["a"]),
        s.step("dear", cost=timedelta(seconds=3)),
        s.step("free", cost=0),
    )
    assert await order(s, *steps) == "dear a b free"


async def test_priority_comes_before_the_path(s):
    steps = s.step("low", priority=-1, cost=999), s.step("dear", cost=99), s.step("high", priority=1)
    assert await order(s, *steps) == "high dear low"


async def test_a_step_that_becomes_ready_later_may_overtake(s):
    steps = s.step("a", priority=1), s.step("b", cost=9), s.step("urgent", depends_on=["a"], priority=5)
    assert await order(s, *steps) == "a urgent b"


@pytest.mark.parametrize(("concurrency", "end"), [(None, 1), (1, 300), (7, 43), (300, 1)])
@virtual_time
async def test_concurrency_bounds_the_steps_that_run_at_once(s, concurrency, end):
    await run_steps(*(s.step(f"s{number}", takes=1) for number in range(300)), parallel=True, concurrency=concurrency)
    assert now() == end


@virtual_time
async def test_a_step_that_waits_for_a_slot_says_so(s):
    steps = [s.step("a", takes=5, cost=9), s.step("b", depends_on=[]), s.step("c", depends_on=["a", "b"])]
    run = Workflow("w", steps).start(concurrency=1)
    await asyncio.sleep(1)
    reasons = [step.reason for step in (await run.state()).steps.values()]
    assert reasons == [None, "waiting for a slot on a worker", 'waiting for "a", "b"']
    await run.wait()


@pytest.mark.parametrize("concurrency", [0, -1, 1.5, "2", True])
async def test_a_bad_concurrency_is_refused(s, concurrency):
    with pytest.raises(InvalidInput, match="concurrency must be a whole number"):
        await Workflow("w", [s.step("a")]).run(concurrency=concurrency)
