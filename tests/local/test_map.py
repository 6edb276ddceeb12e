"""Fanning out over data."""

import asyncio

import pytest

from fanin import Retry, Step, Workflow, optional
from fanin.testing import virtual_time
from tests.local.sketch import final, now, statuses


def mapping(items, handler, *after, fail_fast=True, **options):
    async def source():
        return items

    workflow = Workflow("w", [Step("source", source), *after], fail_fast=fail_fast, parallel=True)
    workflow.map(over="source", name="each", **options)(handler)
    return workflow


async def nap(ctx, item):
    await asyncio.sleep(abs(item))
    if item < 0:
        raise ValueError(item)
    return item


@pytest.mark.parametrize("items", [[3, 1, 2], (3, 1, 2)])
@virtual_time
async def test_the_result_is_a_list_in_input_order(items):
    state = await mapping(items, nap, Step("all", lambda ctx: ctx.result("each"), depends_on=["each"])).run()
    assert (state.result("each"), state.result("all")) == ([3, 1, 2], [3, 1, 2])
    assert state.steps["each"].duration == 3


@pytest.mark.parametrize(("items", "expected"), [([], []), ([1, 2], [(0, 2), (1, 4)])])
async def test_maps_chain_in_a_sequence_that_stays_one(items, expected):
    workflow = Workflow("w", [Step("source", lambda: items)])
    double = workflow.map(over="source", name="double")(lambda ctx, item: item * 2)
    number = workflow.map(over=double, name="number")(lambda ctx, item: (ctx.index, item))
    collect = workflow.step(lambda ctx: ctx.result(number), name="collect")
    state = await workflow.run()
    assert (state.parallel, state.result(collect)) == (False, expected)


@pytest.mark.parametrize("items", ["text", {"a": 1}, {1}, None, 5, iter([1])])
async def test_a_map_over_what_is_no_list_fails_clearly(items):
    state = await final(mapping(items, nap))
    assert statuses(state) == "failed: source=done each=failed"
    assert f'maps over "source", which returned a {type(items).__name__}, not a list' in state.error.message


async def test_more_than_a_million_items_are_refused():
    state = await final(mapping([0] * 1_000_001, nap))
    assert "1,000,001 items. The limit is 1,000,000" in state.error.message


@pytest.mark.parametrize(
    ("width", "slots", "end"), [(None, None, 1), (3, None, 4), (None, 2, 6), (3, 2, 6), (1, 5, 12)]
)
@virtual_time
async def test_concurrency_bounds_the_items(width, slots, end):
    await mapping([1] * 12, nap, concurrency=width).run(concurrency=slots)
    assert now() == end


@virtual_time
async def test_each_item_is_retried_on_its_own_with_its_own_key():
    calls = []

    async def flaky(ctx, item):
        calls.append((ctx.index, ctx.attempt, ctx.idempotency_key))
        await asyncio.sleep(60 if ctx.index == 0 and ctx.attempt == 1 else 0)

    await mapping(["same", "same"], flaky, retry=Retry(2), timeout=1, concurrency=1).run()
    assert [call[:2] for call in calls] == [(0, 1), (1, 1), (0, 2)]
    assert calls[0][2] == calls[2][2] != calls[1][2]


@pytest.mark.parametrize(("fail_fast", "rest"), [(True, "cancelled"), (False, "done")])
@virtual_time
async def test_a_failed_item_fails_the_map(s, fail_fast, rest):
    state = await final(mapping([1, -2, 9], nap, s.step("after", depends_on=["each"]), fail_fast=fail_fast))
    assert statuses(state) == "failed: source=done after=blocked each=failed"
    assert [item.status for item in state.steps["each"].items] == ["done", "failed", rest]
    assert (state.error.message, state.steps["each"].reason) == ("-2", "item 1 failed")


@virtual_time
async def test_a_maps_failure_can_be_handled():
    handler = Step("handler", lambda ctx: ctx.errors["each"].message, depends_on=[optional("source")])
    assert (await mapping([-1], nap, handler, on_failure="handler").run()).result("handler") == "-1"


async def test_a_map_is_skipped_by_its_condition():
    assert statuses(await mapping([1], nap, when=lambda: False).run()) == "completed: source=done each=skipped"


async def test_items_may_write_different_keys_but_not_the_same():
    def write(ctx, item):
        ctx.set_payload({item: ctx.result("source")})

    assert (await mapping(["a", "b"], write).run()).payload.keys() == {"a", "b"}
    assert (await final(mapping(["a", "a"], write))).error.type == "PayloadConflict"
