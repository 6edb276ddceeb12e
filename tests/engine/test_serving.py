"""`serve()` works until a signal."""

import asyncio
import signal

import pytest

from tests.engine.flows import Script, echo, reaches
from tests.support.waiting import until


async def serving(engine):
    before = signal.getsignal(signal.SIGTERM)
    task = asyncio.create_task(engine.serve())
    await until(lambda: signal.getsignal(signal.SIGTERM) is not before and engine.load.slots)
    return task


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_it_opens_the_engine_works_and_returns_on_a_signal(worker, client, number):
    handler = signal.getsignal(number)
    task = await serving(worker(workflows=[echo()]))
    async with client() as caller:
        assert (await caller.run("echo", 1)).result("echo") == 1
        signal.raise_signal(number)
        await task
        assert await caller.workers() == []
    assert signal.getsignal(number) is handler


async def test_a_second_signal_cuts_the_drain_short(engine_on):
    script = Script(stuck={"a"})
    async with engine_on(drain=600) as engine:
        task = await serving(engine)
        run = await engine.start(script.workflow("a"))
        await reaches(run, "a", "running")
        signal.raise_signal(signal.SIGTERM)
        await until(lambda: not engine.load.slots)
        assert not script.stopped
        signal.raise_signal(signal.SIGTERM)
        await task
        assert script.stopped == ["a"]
        assert (await run.state()).steps["a"].status == "pending"


async def test_it_returns_when_its_engine_is_closed(engine_on):
    async with engine_on() as engine:
        task = await serving(engine)
    await task
