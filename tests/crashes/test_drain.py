"""Leaving an engine: no new work, a while for what is running, and the rest handed back at once."""

import asyncio
import os
from functools import partial

import pytest

from fanin import Engine
from tests.crashes.flows import WORKFLOWS, let_go
from tests.support.waiting import until


@pytest.fixture
def engine(durable_url, namespace, ledger):
    """With this lease, no run moves unless it is handed back."""
    return partial(Engine, durable_url, workflows=WORKFLOWS, namespace=namespace, lease=3600)


async def test_a_terminated_worker_finishes_its_steps_and_starts_no_more(fleet, ledger, client, engine_here):
    [leaver] = await fleet.start(1, lease=3600, drain=3600)
    idle = await client.start("limited"), await client.start("limited")
    await ledger.wait_for(1, step="middle")
    await ledger.wait_for(2, step="first")
    draining = asyncio.create_task(leaver.drain())

    async def one_is_handed_back():
        return [run for run in idle if (await run.state()).worker is None]

    await until(one_is_handed_back)
    late = await client.start("single")
    let_go(leaver.pid)
    await draining
    assert sorted(entry.step for entry in ledger.find()) == ["first", "first", "middle"]
    assert await client.workers() == []

    let_go()
    await engine_here()
    assert {(await run.wait()).result("middle") for run in idle} == {leaver.pid, os.getpid()}
    assert (await late.wait()).result("only") == os.getpid()
    assert leaver.log == ""


async def test_a_drain_is_no_crash_however_often_it_cuts_a_step_short(engine, ledger, client):
    run = await client.start("held")
    for turn in range(1, 7):
        async with engine(drain=0.01):
            await ledger.wait_for(turn, step="middle")
        assert len(ledger.find("cancelled")) == turn
    let_go()
    async with engine():
        middle = (await run.wait()).steps["middle"]
    assert (middle.status, middle.crashes, middle.attempts) == ("done", 0, 1)
    assert len({entry.key for entry in ledger.find(step="middle")}) == 1


async def test_a_step_that_runs_at_most_once_is_not_handed_on(engine, ledger, client):
    async with engine(drain=0) as first:
        await first.start("once", id="run")
        await ledger.wait_for(1, step="middle")
    async with engine():
        assert (await (await client.get("run")).wait()).error.type == "WorkerLost"
    assert len(ledger.find(step="middle")) == 1


async def test_a_drain_that_is_cancelled_still_hands_back(engine, ledger, client):
    run = await client.start("held")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline, engine(drain=3600):
            await ledger.wait_for(1, step="middle")
            deadline.reschedule(asyncio.get_running_loop().time() + 0.05)
    state = await run.state()
    assert (state.worker, state.steps["middle"].status, state.steps["middle"].crashes) == (None, "pending", 0)
