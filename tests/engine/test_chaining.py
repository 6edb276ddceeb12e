"""One workflow's end starts another."""

from dataclasses import dataclass

import pytest

from fanin import DefinitionError, Step, Workflow
from tests.engine.flows import Script, echo, ids, reaches


async def started(engine):
    return sorted(run.workflow for run in await engine.list_runs() if run.workflow != "flow")


async def only_run_of(engine, workflow):
    [id] = await ids(engine, workflow=workflow)
    return await (await engine.get(id)).wait()


def chains():
    return {option: echo(option) for option in ("on_success", "on_failure", "on_complete")}


async def test_the_next_workflow_gets_the_final_payload_and_shares_the_root(engine_on):
    @dataclass
    class Totals:
        day: str
        total: int

    last = Workflow("last", [Step("read", lambda ctx: [ctx.root_id, ctx.input.total])], input=Totals)
    middle = echo("middle", on_success="last")
    first = Workflow("first", [Step("add", lambda ctx: ctx.set_payload({"total": 3}))], on_success=middle)
    async with engine_on(workflows=[first, last]) as engine:
        await engine.run(first, {"day": "monday"}, id="root")
        assert (await only_run_of(engine, "middle")).result("echo") == {"day": "monday", "total": 3}
        assert (await only_run_of(engine, "last")).result("read") == ["root", 3]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ({}, ["on_complete", "on_success"]),
        ({"broken": "a"}, ["on_complete", "on_failure"]),
        ({"stuck": "a"}, ["on_complete"]),
    ],
)
async def test_each_outcome_starts_its_own_workflows(engine_on, script, expected):
    async with engine_on() as engine:
        run = await engine.start(Script(**script).workflow("a", **chains()))
        if "stuck" in script:
            await reaches(run, "a", "running")
            await run.cancel()
        await run.wait()
        assert await started(engine) == expected


async def test_each_starts_once_however_often_the_run_ends(engine_on):
    script = Script(broken={"a"})
    async with engine_on() as engine:
        run = await engine.start(script.workflow("a", **chains()))
        for broken in ({"a"}, set(), set()):
            await run.wait()
            script.broken = broken
            await run.resume(from_step="a")
        await run.wait()
        assert await started(engine) == ["on_complete", "on_failure", "on_success"]


async def test_a_chain_may_lead_to_another_services_workflow(worker):
    async with worker(workflows=[echo("theirs")]):
        pass
    async with worker() as engine:
        await engine.run(echo(on_success="theirs"), {"n": 1})
    async with worker(workflows=[echo("theirs")]) as engine:
        assert (await only_run_of(engine, "theirs")).result("echo") == {"n": 1}


@pytest.mark.parametrize(
    ("targets", "told"),
    [
        ({"first": "secnd", "second": None}, 'chains to "secnd".*Did you mean "second"'),
        ({"a": "a"}, "loop|itself"),
        ({"a": "b", "b": "c", "c": "b"}, "loop"),
    ],
)
async def test_an_unknown_or_looping_chain_is_refused_at_registration(engine_on, targets, told):
    with pytest.raises(DefinitionError, match=told):
        async with engine_on(workflows=[echo(name, on_complete=target) for name, target in targets.items()]):
            pass


async def test_a_loop_through_another_services_workflow_is_refused_and_stores_nothing(worker, client):
    async with worker(workflows=[echo("a")]), worker(workflows=[echo("b", on_success="a")]):
        pass
    with pytest.raises(DefinitionError, match="a -> b -> a"):
        async with worker(workflows=[echo("a", on_failure="b"), echo("c")]):
            pass
    async with client() as caller:
        assert [info.name for info in await caller.workflows()] == ["a", "b"]
