"""Results, the payload and typed input."""

import asyncio
import threading
from dataclasses import dataclass, field
from datetime import date
from enum import Enum
from typing import TypedDict

import msgspec
import pydantic
import pytest

from fanin import FaninError, InvalidInput, PayloadConflict, Retry, RunFailed, Step, Workflow, optional
from fanin.testing import virtual_time
from tests.local.sketch import Sketch, run_steps, statuses


def writer(name, values, *, takes=0, spread=False, **options):
    async def handler(ctx):
        await Sketch().step(name, takes=takes)()
        ctx.set_payload({**ctx.payload, **values} if spread else values)

    return Step(name, handler, **options)


def reader(name, *, takes=0, **options):
    async def handler(ctx):
        await Sketch().step(name, takes=takes)()
        return dict(ctx.payload)

    return Step(name, handler, **options)


async def test_values_pass_by_reference_and_may_be_anything():
    lock = threading.Lock()
    a = Step("a", lambda ctx: ctx.input)
    state = await run_steps(a, Step("b", lambda ctx: [ctx.result(a), ctx.result("a")]), input=lock)
    assert state.result(a) is lock and state.result("b") == [lock, lock]


async def test_a_result_that_could_be_awaited_is_left_alone():
    future = asyncio.get_running_loop().create_future()
    assert (await run_steps(Step("a", lambda: future, timeout=30))).result("a") is future


@pytest.mark.parametrize("other", ["grandparent", "stranger"])
@pytest.mark.parametrize("default", [(), (None,)])
async def test_only_a_direct_dependency_can_be_read(s, other, default):
    steps = s.step("stranger", depends_on=[]), s.step("grandparent"), s.step("parent", depends_on=["grandparent"])
    state = await run_steps(*steps, Step("child", lambda ctx: ctx.result(other, *default), depends_on=["parent"]))
    assert state.error.message == f'Step "child" does not wait for "{other}". Add "{other}" to its depends_on.'


async def test_in_a_sequence_any_earlier_step_can_be_read(s):
    back, ahead = Step("back", lambda ctx: ctx.result("a")), Step("ahead", lambda ctx: ctx.result("z"))
    state = await run_steps(s.step("a"), s.step("b"), back, ahead, s.step("z"))
    assert state.result(back) == "a" and "depends_on" in state.steps["ahead"].error.message


async def test_a_misspelt_result_gets_a_suggestion(s):
    state = await run_steps(s.step("users"), Step("b", lambda ctx: ctx.result("user", None)))
    assert 'Did you mean "users"?' in state.error.message


async def test_a_step_that_is_not_done_needs_a_default(s):
    lax = Step("lax", lambda ctx: ctx.result("a", None), depends_on=[optional("a")])
    strict = Step("strict", lambda ctx: ctx.result("a"), depends_on=[optional("a"), "lax"])
    state = await run_steps(s.step("a", when=lambda: False), lax, strict)
    assert (state.result(lax), state.result("a", 7)) == (None, 7)
    assert 'Step "a" is skipped, so it has no result' in state.error.message
    with pytest.raises(FaninError, match="is failed"):
        state.result(strict)


@pytest.mark.parametrize("spread", [False, True])
async def test_a_join_sees_the_keys_of_both_branches(spread):
    a, b = writer("a", {"a": 1}, spread=spread), writer("b", {"b": 2}, spread=spread)
    state = await run_steps(a, b, reader("join", depends_on=[a, b]), input={"day": [1]})
    assert state.result("join") == state.payload == {"day": [1], "a": 1, "b": 2}


@virtual_time
async def test_a_step_sees_its_ancestors_writes_and_no_others_whatever_the_timing():
    state = await run_steps(
        writer("root", {"n": 1}),
        writer("quick", {"n": 2, "extra": True}, depends_on=["root"]),
        reader("slow", takes=5, depends_on=["root"]),
        reader("later", depends_on=["slow"]),
        reader("join", depends_on=["later", "quick"]),
        input={"n": 0},
    )
    assert state.result("slow") == state.result("later") == {"n": 1}
    assert state.result("join") == state.payload == {"n": 2, "extra": True}


@virtual_time
async def test_spreading_an_old_value_does_not_undo_a_siblings_write():
    a, b = writer("a", {"n": 2}, spread=True), writer("b", {"b": 1}, spread=True, takes=1)
    assert (await run_steps(a, b, input={"n": 1}, parallel=True)).payload == {"n": 2, "b": 1}


@pytest.mark.parametrize("value", [1, 2])
@virtual_time
async def test_the_later_of_two_unordered_writers_fails_and_is_not_retried(value):
    late = writer("late", {"other": 0, "key": value}, takes=1, retry=Retry(on=lambda error: True))
    with pytest.raises(RunFailed, match='"early" and "late" both wrote the payload key "key"') as caught:
        await Workflow("w", [late, writer("early", {"key": 1})], parallel=True).run()
    state = caught.value.state
    assert isinstance(caught.value.__cause__, PayloadConflict)
    assert (statuses(state), state.steps["late"].attempts) == ("failed: late=failed early=done", 1)
    assert state.payload == {"key": 1}


async def test_writes_reach_through_a_skipped_step():
    steps = writer("a", {"n": 1}), writer("b", {"n": 2}, when=lambda: False), writer("c", {"n": 3}), reader("d")
    assert (await run_steps(*steps)).result("d") == {"n": 3}


@virtual_time
async def test_a_failed_attempts_writes_are_dropped():
    async def flaky(ctx):
        assert not ctx.payload
        ctx.set_payload({f"attempt {ctx.attempt}": True})
        if ctx.attempt == 1:
            raise ValueError

    assert (await run_steps(Step("a", flaky, retry=Retry(2)))).payload == {"attempt 2": True}


async def test_a_write_after_the_steps_end_is_dropped():
    async def first(ctx):
        ctx.set_payload({"n": 1})
        return ctx

    steps = Step("a", first), Step("b", lambda ctx: ctx.result("a").set_payload({"n": 2}))
    assert (await run_steps(*steps)).payload == {"n": 1}


async def test_the_payload_is_a_read_only_mapping_and_the_input_is_left_alone():
    async def handler(ctx):
        with pytest.raises(TypeError):
            ctx.payload["n"] = 2
        with pytest.raises(InvalidInput, match="mapping with string keys"):
            ctx.set_payload([("n", 2)])
        assert (ctx.payload, ctx.payload.get("x"), "n" in ctx.payload, len(ctx.payload)) == ({"n": 1}, None, True, 1)
        ctx.set_payload(ctx.payload | {"n": 2})
        ctx.set_payload({"m": ctx.payload["n"]})

    given = {"n": 1}
    state = await Workflow("w", [Step("a", handler)]).run(given)
    assert (state.payload, given) == ({"n": 2, "m": 2}, {"n": 1})


@pytest.mark.parametrize("input", [None, 5, "text", [1, 2]])
async def test_an_input_that_is_no_mapping_adds_nothing_to_the_payload(input):
    state = await run_steps(Step("a", lambda ctx: (ctx.input, dict(ctx.payload))), input=input)
    assert state.result("a") == (input, {})


class Size(Enum):
    SMALL = "small"


@dataclass
class AsDataclass:
    day: date
    sizes: list[Size] = field(default_factory=list)


class AsTypedDict(TypedDict):
    day: date
    sizes: list[Size]


class AsStruct(msgspec.Struct):
    day: date
    sizes: list[Size] = []


class AsModel(pydantic.BaseModel):
    day: date
    sizes: list[Size] = []


KINDS = [AsDataclass, AsTypedDict, AsStruct, AsModel]


@pytest.mark.parametrize("kind", KINDS)
async def test_input_is_converted_to_its_type(kind):
    workflow = Workflow("w", [Step("a", lambda ctx: (ctx.input, ctx.payload["day"]))], input=kind)
    expected = kind(day=date(2027, 1, 5), sizes=[Size.SMALL])
    for given in ({"day": "2027-01-05", "sizes": ["small"]}, expected):
        assert (await workflow.run(given)).result("a") == (expected, date(2027, 1, 5))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"day": 5.5, "sizes": []}, "day"),
        ({"day": "2027-01-05", "sizes": ["huge"]}, "sizes"),
        ({}, "day"),
        (None, "day"),
    ],
)
async def test_wrong_input_is_refused_before_anything_starts(s, kind, given, named):
    with pytest.raises(InvalidInput, match=f'(?s)The input of workflow "w".*{named}'):
        await Workflow("w", [s.step("a"), s.step("tidy", always=True)], input=kind).run(given)
    assert s.started == []


async def test_an_instance_with_a_wrong_field_is_refused(s):
    with pytest.raises(InvalidInput, match="day"):
        await Workflow("w", [s.step("a")], input=AsDataclass).run(AsDataclass(day=5))


async def test_a_value_that_is_equal_but_not_the_same_is_a_write():
    assert repr((await run_steps(writer("a", {"flags": [True]}), input={"flags": [1]})).payload) == "{'flags': [True]}"
