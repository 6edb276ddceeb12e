"""A dependent sees the same value with or without a restart in between."""

import json
import sys
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path

import msgspec
import pydantic
import pytest

from fanin import Codec, Engine, Retry, Step, Workflow
from tests.engine.flows import reaches


class Tier(Enum):
    GOLD = "gold"


class Account(pydantic.BaseModel):
    tiers: dict[str, list[Tier]]


class Seat(msgspec.Struct):
    tier: Tier


@dataclass
class Booking:
    account: Account
    seats: list[Seat]
    ticket: Path


BOOKING = Booking(Account(tiers={"a": [Tier.GOLD]}), [Seat(Tier.GOLD)], Path("/ticket"))
PLAIN = {"account": {"tiers": {"a": ["gold"]}}, "seats": [{"tier": "gold"}], "ticket": "/ticket"}


@pytest.fixture
def engine_on(durable_url, namespace):
    return partial(Engine, durable_url, namespace=namespace, codec=Codec({Path: (str, Path)}))


def with_a_pause(produce, seen, **options):
    flow = Workflow("flow", [Step("produce", produce)], **options)
    flow.wait_for("go")
    flow.step(lambda ctx: seen.extend([ctx.input, ctx.result("produce"), {**ctx.payload}]), name="consume")
    return flow


async def across_a_restart(engine_on, before, after, input=None):
    async with engine_on() as engine:
        await reaches(await engine.start(before, input, id="r"), "go", "waiting")
    async with engine_on(workflows=[after]) as engine:
        run = await engine.get("r")
        await run.signal("go")
        return await run.wait()


async def test_models_with_nested_enums_cross_a_restart_and_are_plain_without_the_code(engine_on):
    def produce() -> Booking:
        return BOOKING

    flow = with_a_pause(produce, seen := [], input=Booking)
    state = await across_a_restart(engine_on, flow, flow, PLAIN)
    assert seen == [BOOKING, BOOKING, PLAIN]
    assert state.result("produce") == BOOKING
    async with engine_on(worker=False, codec=None) as stranger:
        state = await (await stranger.get("r")).state()
    assert (state.input, state.result("produce")) == (PLAIN, PLAIN)


async def test_a_result_that_todays_annotation_refuses_fails_its_reader_with_a_remedy(engine_on):
    def today() -> Seat: ...

    state = await across_a_restart(engine_on, with_a_pause(lambda: {"row": 1}, []), with_a_pause(today, []))
    assert (state.failed_steps, state.error.type) == (["consume"], "EncodingError")
    assert "giving new fields a default" in state.error.message
    assert json.loads(json.dumps(state.to_dict()))["steps"]["produce"]["result"] == {"row": 1}


async def test_each_attempt_gets_its_own_copy(engine_on):
    def spoil(ctx):
        found = json.dumps([ctx.input, ctx.result("produce"), ctx.payload["rows"]])
        for rows in (ctx.input["rows"], ctx.result("produce"), ctx.payload["rows"], made):
            rows.append("spoilt")
        if ctx.attempt == 1:
            raise ValueError
        return json.loads(found)

    made = [1]
    readers = [Step(name, spoil, retry=Retry(delay=0)) for name in "ab"]
    async with engine_on() as engine:
        state = await engine.run(Workflow("flow", [Step("produce", lambda: made), *readers]), {"rows": [2]})
    assert state.result("a") == state.result("b") == [{"rows": [2]}, [1], [2]]


async def test_a_value_that_would_change_fails_its_step_once_with_the_place_and_the_remedy(engine_on):
    handlers = {
        "result": lambda: {"tiers": [Tier.GOLD]},
        "payload": lambda ctx: ctx.set_payload({"k": {"tiers": [Tier.GOLD]}}),
        "large": lambda: "x" * 2**24,
    }
    steps = [Step(name, handler, depends_on=[], retry=Retry(delay=0)) for name, handler in handlers.items()]
    async with engine_on() as engine:
        state = await (await engine.start(Workflow("flow", steps, fail_fast=False))).wait()
    for name, step in state.steps.items():
        assert (step.attempts, step.error.type) == (1, "EncodingError")
        told = ["16 MiB", "max_bytes"] if name == "large" else ["$['tiers'][0]", "Use plain data"]
        assert all(part in step.error.message for part in [f'step "{name}"', *told])


async def test_an_error_with_a_lone_surrogate_is_stored(engine_on):
    def fail():
        raise ValueError("bad \ud800 name")

    async with engine_on() as engine:
        run = await engine.start(Workflow("flow", [Step("fail", fail)]))
        await run.wait()
        assert (await run.state()).error.message.startswith("bad ")


async def test_what_looks_like_a_pickle_or_an_import_stays_data(engine_on):
    bait = [b"cthis\ns\n.", {"__class__": "this.s", "py/object": "this.s"}]
    flow = with_a_pause(lambda: bait, seen := [])
    await across_a_restart(engine_on, flow, flow, bait)
    assert seen[:2] == [bait, bait]
    assert "this" not in sys.modules
