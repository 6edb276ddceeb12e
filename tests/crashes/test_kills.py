"""Workers that end with kill -9: what runs again, what does not, and when a step has crashed too often."""

import os
import signal
from collections import Counter

import pytest

from tests.crashes.flows import FIRST_HELD, ITEMS, WIDTH, let_go
from tests.support.waiting import until


async def test_only_the_running_step_runs_again_and_with_the_same_key(fleet, ledger, client, engine_here):
    [victim] = await fleet.start(1)
    held, once = await client.start("held"), await client.start("once")
    await ledger.wait_for(2, step="middle")
    victim.kill()
    let_go()
    await engine_here()

    state = await held.wait()
    assert [state.result(name) for name in ("first", "middle", "last")] == [victim.pid, os.getpid(), os.getpid()]
    assert [entry.step for entry in ledger.find(run=held.id)] == ["first", "middle", "middle", "last"]
    assert len({entry.key for entry in ledger.find(run=held.id, step="middle")}) == 1
    assert (state.steps["middle"].crashes, state.steps["middle"].attempts) == (1, 1)

    state = await once.wait()
    assert (state.status, state.error.type) == ("failed", "WorkerLost")
    assert [entry.step for entry in ledger.find(run=once.id)] == ["first", "middle"]


async def test_a_map_repeats_only_its_running_items_and_a_limit_is_freed(fleet, ledger, client, engine_here):
    [victim] = await fleet.start(1)
    mapped, limited = await client.start("mapped"), await client.start_many("limited", [1, 2])
    await ledger.wait_for(FIRST_HELD + WIDTH, step="doubled")
    await ledger.wait_for(1, step="middle")
    victim.kill()
    let_go()
    await engine_here()

    assert (await mapped.wait()).result("doubled") == [2 * item for item in range(ITEMS)]
    calls = Counter(entry.data for entry in ledger.find(step="doubled"))
    assert calls == Counter([*range(ITEMS), *range(FIRST_HELD, FIRST_HELD + WIDTH)])
    assert [(await run.wait()).status for run in limited] == ["completed"] * 2


async def outlive_five_workers(fleet):
    for _ in range(5):
        assert await fleet.spawn(lease=0.1).ended() == -signal.SIGKILL
    fleet.spawn()


async def test_a_step_that_kills_its_workers_fails_and_its_neighbours_complete(fleet, ledger, client):
    neighbours, deadly = await client.start_many("brief", range(3)), await client.start("deadly")
    await outlive_five_workers(fleet)

    state = await deadly.wait()
    assert (state.status, state.error.type, state.steps["middle"].crashes) == ("failed", "WorkerLost", 5)
    assert len(ledger.find(run=deadly.id, step="middle")) == 5
    for run in neighbours:
        state = await run.wait()
        assert (state.status, state.steps["middle"].crashes) == ("completed", 2)
    # From the third worker on, each of these steps has the worker to itself.
    crowded = {worker.pid for worker in fleet.workers[:2]}
    later = [entry for entry in ledger.read() if entry.pid not in crowded]
    for index, entry in enumerate(later):
        if entry.what == "ended":
            assert (later[index - 1].run, later[index - 1].step) == (entry.run, "middle")


@pytest.mark.parametrize("durable_url", ["sqlite"], indirect=True)
async def test_a_step_that_kills_its_workers_after_waiting_for_a_child_fails_too(fleet, ledger, client):
    run = await client.start("parent")
    await outlive_five_workers(fleet)
    assert (await run.wait()).error.type == "WorkerLost"
    assert len(ledger.find(step="only")) == 1


@pytest.mark.parametrize("durable_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("heir_is_up", [False, True])
async def test_on_sqlite_nobody_waits_for_the_lease_of_a_process_that_is_gone(
    fleet, ledger, client, engine_here, heir_is_up
):
    [victim] = await fleet.start(1, lease=3600)
    run = await client.start("held")
    await ledger.wait_for(1, step="middle")
    let_go()
    if heir_is_up:
        await engine_here(lease=3600)
    victim.kill()
    if not heir_is_up:
        await engine_here(lease=3600)
    assert (await run.wait()).result("middle") == os.getpid()
    await until(lambda: len(list(fleet.directory.glob("fanin.db-worker-*"))) == 1)
