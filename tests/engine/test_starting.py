"""Once `start` returns, the run is stored and will be run. The same id again is the same run."""

import asyncio
from datetime import date, timedelta
from decimal import Decimal

import pydantic
import pytest

from fanin import (
    DefinitionError,
    EncodingError,
    InvalidInput,
    RunConflict,
    RunFailed,
    Step,
    UnknownRun,
    UnknownWorkflow,
    Workflow,
)
from tests.engine.flows import Order, Script, echo, ids, orders, reaches, statuses

DAY = {"day": "2027-01-05"}


class Line(pydantic.BaseModel):
    unit_price: Decimal = pydantic.Field(alias="unitPrice", gt=0)


class Basket(pydantic.BaseModel):
    lines: list[Line]


async def test_run_gives_the_final_state_or_raises_with_the_cause(engine_on):
    async with engine_on() as engine:
        state = await engine.run(echo(), {"a": 1}, id="good")
        assert (state.id, state.workflow, state.status, state.payload) == ("good", "echo", "completed", {"a": 1})
        with pytest.raises(RunFailed) as caught:
            await engine.run(Script(broken={"a"}).workflow("a", "b"))
        assert isinstance(caught.value.__cause__, ValueError)
        assert statuses(caught.value.state) == {"a": "failed", "b": "blocked"}


async def test_the_same_id_leaves_the_run_untouched_during_and_after(engine_on):
    script = Script(stuck={"b"})
    flow = script.workflow("a", "b")
    async with engine_on() as engine:
        run = await engine.start(flow, {"x": 1, "y": 2}, id="one")
        during = await reaches(run, "b", "running")
        assert await engine.start(flow, {"y": 2, "x": 1}, id="one", priority=5) == run
        assert (await run.state()).to_dict() == during.to_dict()
        await run.cancel()
        after = await run.wait()
        assert (await (await engine.start(flow, {"x": 1, "y": 2}, id="one")).wait()).to_dict() == after.to_dict()
    assert script.calls == {"a": 1, "b": 1}


async def test_the_same_id_with_another_workflow_or_input_is_a_conflict(engine_on):
    async with engine_on(workflows=[echo(), echo("other")]) as engine:
        await engine.run("echo", {"n": 1}, id="one")
        for name, input in [("other", {"n": 1}), ("echo", {"n": 2}), ("echo", {"n": True}), ("echo", None)]:
            with pytest.raises(RunConflict, match='"one"'):
                await engine.start(name, input, id="one")
        assert (await engine.run("echo", {"n": 1}, id="one")).result("echo") == {"n": 1}


async def test_a_repeat_is_told_by_what_was_given_not_by_defaults_that_differ_each_time(worker, client):
    async with worker(workflows=[orders()]) as engine, client() as stranger:
        for id, first in [("typed", engine), ("named", stranger)]:
            token = (await first.run("orders", DAY, id=id)).payload["token"]
            for again in (engine, stranger):
                assert (await again.run("orders", DAY, id=id)).payload["token"] == token
                with pytest.raises(RunConflict):
                    await again.start("orders", DAY | {"count": 2}, id=id)


async def test_racing_starts_of_one_id_make_one_run(worker, client):
    script = Script()
    flow = script.workflow("a")
    async with worker(workflows=[flow]) as one, worker(workflows=[flow]) as two, client() as three:
        starts = (engine.run("flow", n, id=f"r{n}") for n in range(20) for engine in (one, two, three, one))
        assert len({state.id for state in await asyncio.gather(*starts)}) == 20
    assert script.calls == {"a": 20}


async def test_a_run_started_with_no_worker_up_runs_when_one_arrives(worker, client):
    async with client() as caller:
        run = await caller.start(echo(), 1)
        state = await run.state()
        assert (state.status, statuses(state)) == ("running", {"echo": "pending"})
        assert 'none is running that serves "echo"' in state.reason
        async with worker(workflows=[echo()]):
            assert (await run.wait()).result("echo") == 1


async def test_a_client_starts_by_name_what_a_worker_once_registered_and_checks_the_input(worker, client):
    async with worker(workflows=[orders(), echo("baskets", input=Basket)]):
        pass
    async with client() as caller:
        for name, input, told in [
            ("orders", None, "day"),
            ("orders", {"day": "soon"}, "day"),
            ("orders", DAY | {"count": "two"}, "count"),
            ("baskets", {"lines": [{}]}, "unitPrice"),
        ]:
            with pytest.raises(InvalidInput, match=told):
                await caller.start(name, input)
        with pytest.raises(UnknownWorkflow, match='Did you mean "orders"'):
            await caller.start("order")
        assert await ids(caller) == []
        await caller.start("baskets", Basket(lines=[Line(unitPrice=1)]))
        await caller.start("baskets", {"lines": [{"unitPrice": 1.5}]})
        order = Order(date(2027, 1, 5))
        run = await caller.start("orders", order)
    async with worker(workflows=[orders()]) as engine:
        assert (await (await engine.get(run.id)).wait()).result("read") == order


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"id": ""}, InvalidInput),
        ({"id": 7}, InvalidInput),
        ({"id": "a\0b"}, InvalidInput),
        ({"id": "x" * 501}, InvalidInput),
        ({"priority": "high"}, InvalidInput),
        ({"priority": 2**40}, InvalidInput),
        ({"delay": -1}, InvalidInput),
        ({"delay": float("nan")}, InvalidInput),
        ({"input": {"a": {1}}}, EncodingError),
        ({"input": b"x" * 2**24}, EncodingError),
        ({"workflow": {"n": 1}}, UnknownWorkflow),
        ({"workflow": "orders", "input": {"day": 5}}, InvalidInput),
    ],
    ids=lambda part: f"{part!r:.30}",
)
@pytest.mark.parametrize("store_url", ["memory://"])
async def test_a_bad_start_is_refused_before_it_reaches_any_store(engine_on, arguments, error):
    async with engine_on(workflows=[echo(), orders()]) as engine:
        with pytest.raises(error):
            await engine.start(**{"workflow": "echo"} | arguments)
        assert await ids(engine) == []


async def test_any_text_serves_as_an_id_or_a_name(engine_on):
    texts = ["a/b c", "'; --", "{x}:*", "é🙂" * 250, "two\nlines", "A", "a"]
    async with engine_on() as engine:
        for text in texts:
            await engine.run(echo(text), text, id=text)
        for text in texts:
            assert (await (await engine.get(text)).state()).result("echo") == text
            assert await ids(engine, workflow=text) == [text]
        for unknown in ["nothing", "", "\0", "\ud800", None]:
            with pytest.raises(UnknownRun):
                await engine.get(unknown)


async def test_a_delayed_run_starts_no_sooner(engine_on):
    async with engine_on() as engine:
        later = await engine.start(echo(), delay=timedelta(days=1))
        state = await engine.run(echo(), delay=0.1)
        assert state.steps["echo"].started_at - state.created_at >= timedelta(seconds=0.099)
        assert (await later.state()).reason.startswith("starts at")
        assert engine.load.runs == 0


async def test_waiting_runs_go_by_priority_and_then_by_age(worker, client):
    order = []

    async def note(ctx):
        order.append(ctx.run_id)

    flow = Workflow("flow", [Step("note", note)])
    async with client() as caller:
        runs = [await caller.start(flow, id=id, priority=p) for id, p in {"d": -1, "b": 0, "c": 0, "a": 9}.items()]
        async with worker(workflows=[flow], concurrency=1):
            await asyncio.gather(*(run.wait() for run in runs))
    assert order == ["a", "b", "c", "d"]


async def test_start_many_keeps_order_and_can_be_repeated(engine_on):
    names = [f"r{n}" for n in range(1100)]
    async with engine_on(workflows=[echo()]) as engine:
        assert await engine.start_many("echo", []) == []
        await engine.start_many("echo", range(300), ids=names[:300])
        runs = await engine.start_many("echo", iter(range(1100)), ids=iter(names))
        assert [run.id for run in runs] == names
        assert [state.result("echo") for state in await asyncio.gather(*(run.wait() for run in runs))] == [*range(1100)]
        with pytest.raises(RunConflict):
            await engine.start_many("echo", [1, 2], ids=["twice", "twice"])


async def test_start_many_checks_everything_before_it_stores_anything(engine_on):
    async with engine_on(workflows=[orders()]) as engine:
        for inputs, names in [([DAY, {}], None), ([DAY], ["a", "b"]), (DAY, None), ([DAY, DAY], "ab")]:
            with pytest.raises(InvalidInput):
                await engine.start_many("orders", inputs, ids=names)
        assert await ids(engine) == []


async def test_another_workflow_of_the_same_name_is_never_run_in_its_place(engine_on):
    def returning(value):
        return Workflow("flow", [Step("a", lambda: value)])

    async with engine_on(workflows=[returning(1)]) as engine:
        assert (await engine.run(returning(1))).result("a") == 1
        for other in (returning(2), echo("flow")):
            with pytest.raises(DefinitionError, match="already has another workflow"):
                await engine.start(other)
