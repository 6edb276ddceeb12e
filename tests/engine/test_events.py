"""Each subscriber of an event gets one durable run."""

import asyncio
from datetime import timedelta

import pytest

from fanin import DefinitionError, EncodingError, InvalidInput, Retry, Step, Workflow
from tests.engine.flows import Order, echo, ids


async def reached(engine, *event, **options):
    states = [await run.wait() for run in await engine.publish(*event, **options)]
    return sorted(state.workflow for state in states if state.completed_steps)


async def test_an_event_reaches_subscribers_of_its_name_and_of_its_prefixes_once_each(engine_on):
    subscribers = {"all": ["user", "user:created"], "created": "user:created", "v2": "user:created:v2"}
    async with engine_on(workflows=[echo(name, on=on) for name, on in subscribers.items()]) as engine:
        assert await reached(engine, "user:created:v2") == ["all", "created", "v2"]
        assert await reached(engine, "user:created") == ["all", "created"]
        assert await reached(engine, "user:createdAt") == ["all"]
        assert await engine.publish("users") == []
        [run] = await engine.publish("user", {"id": 7})
        state = await run.wait()
        assert (state.result("echo"), state.event) == ({"id": 7}, "user")


async def test_filters_hold_whether_or_not_the_publisher_has_the_code(worker, client):
    subscribers = [
        echo("coded", on="order", filter=lambda order: order["total"] > 100),
        echo("matched", on="order", filter={"country": "FR"}),
    ]
    async with worker(workflows=subscribers) as engine, client() as stranger:
        assert await engine.publish("order", {"total": 1}) == []
        [turned_down] = await stranger.publish("order", {"total": 1})
        state = await turned_down.wait()
        assert (state.steps["echo"].status, state.reason) == ("skipped", "its filter turned the event down")
        for publisher in (engine, stranger):
            assert await reached(publisher, "order", {"total": 500, "country": "DE"}) == ["coded"]
            assert await reached(publisher, "order", {"total": 5, "country": "FR"}) == ["matched"]


async def test_a_subscriber_that_cannot_take_the_event_fails_alone(engine_on):
    subscribers = [echo("a", on="x", filter=lambda payload: payload["absent"]), echo("b", on="x", input=Order)]
    async with engine_on(workflows=[*subscribers, echo("c", on="x")]) as engine:
        states = [await run.wait() for run in await engine.publish("x", {})]
    assert [state.error and state.error.type for state in states] == ["KeyError", "InvalidInput", None]


async def test_one_id_starts_one_run_for_each_subscriber_whoever_publishes(worker, client):
    subscribers = [echo("a", on="x"), echo("b", on="x")]
    async with worker(workflows=subscribers) as one, worker(workflows=subscribers) as two, client() as three:
        first, *repeats = await asyncio.gather(*(engine.publish("x", id="e") for engine in (one, two, three) * 3))
        assert repeats == [first] * 8
        assert await ids(one) == sorted(run.id for run in first)
        assert len({*first, *await one.publish("x", id="f"), *await one.publish("x"), *await one.publish("x")}) == 8


async def test_a_delay_holds_the_runs_back(engine_on):
    async with engine_on(workflows=[echo(on="x")]) as engine:
        [run] = await engine.publish("x", delay=timedelta(seconds=0.1))
        state = await run.wait()
    assert state.steps["echo"].started_at - state.created_at >= timedelta(seconds=0.099)


async def test_a_client_with_no_definitions_publishes_while_no_worker_is_up(worker, client):
    async with worker(workflows=[echo(on="x")]):
        pass
    async with client() as stranger:
        [run] = await stranger.publish("x", 1)
        async with worker(workflows=[echo(on="x")]):
            assert (await run.wait()).result("echo") == 1


async def test_a_bad_publication_is_refused(engine_on):
    async with engine_on(workflows=[echo(on="x")]) as engine:
        for wrong in ({"event": ""}, {"event": None}, {"id": 1}, {"delay": -1}):
            with pytest.raises(InvalidInput):
                await engine.publish(**{"event": "x"} | wrong)
        with pytest.raises(EncodingError, match='event "x"'):
            await engine.publish("x", {1})
        assert await ids(engine) == []


async def test_on_subscribes_a_handler_before_or_after_opening_and_off_ends_that(engine_on):
    engine = engine_on()

    @engine.on("x", retry=Retry(2, delay=0))
    async def early(ctx):
        return 1 / (ctx.attempt - 1)

    async with engine:

        @engine.on("x", filter={"n": 1})
        def late(ctx):
            return ctx.payload["n"]

        assert await reached(engine, "x", {"n": 1}) == ["x/early", "x/late"]
        engine.off("x", early)
        assert await reached(engine, "x", {"n": 1}) == ["x/late"]
        assert [await engine.off(late), await engine.off(late)] == [True, False]
        assert await engine.publish("x", {"n": 1}) == []
        engine.on("x")(early)
        assert await reached(engine, "x") == ["x/early"]
        assert await engine.off("x")
        assert await engine.subscriptions() == []


async def test_off_leaves_other_events_and_other_services_alone(worker):
    async with worker(workflows=[echo("mine", on=["x", "y"])]) as one, worker(workflows=[echo("theirs", on="x")]):
        await one.off("x")
        assert [await reached(one, "x"), await reached(one, "y")] == [["theirs"], ["mine"]]


@pytest.mark.parametrize("store_url", ["memory://"])
async def test_two_handlers_of_one_name_are_refused(engine_on):
    engine = engine_on()
    engine.on("x")(lambda: 1)
    with pytest.raises(DefinitionError, match="name="):
        engine.on("x")(lambda: 2)


async def test_a_step_publishes_only_with_its_success(engine_on):
    async def announce(ctx):
        ctx.publish("x", {"attempt": ctx.attempt})
        if ctx.attempt < ctx.input:
            raise ValueError

    flow = Workflow("flow", [Step("announce", announce, retry=Retry(2, delay=0))])
    async with engine_on(workflows=[flow, echo(on="x")]) as engine:
        assert (await (await engine.start(flow, 3)).wait()).status == "failed"
        assert await ids(engine, workflow="echo") == []
        await engine.run(flow, 2)
        [id] = await ids(engine, workflow="echo")
        assert (await (await engine.get(id)).wait()).result("echo") == {"attempt": 2}
