"""Workers that are stopped, blocked or stalled, and what they may do afterwards."""

import os

import pytest

from fanin.stores.urls import store_for
from tests.crashes.flows import WORKFLOWS, let_go
from tests.crashes.mortal import engine_on
from tests.support.waiting import until


@pytest.mark.parametrize("finishes_unaware", [False, True])
async def test_two_workers_recover_one_orphan_and_its_old_owner_wakes_up(
    fleet, ledger, client, engine_here, finishes_unaware
):
    [sleeper] = await fleet.start(1)
    run = await client.start("held")
    await ledger.wait_for(1, step="middle")
    sleeper.pause()
    for _ in range(2):
        await engine_here()
    await ledger.wait_for(2, step="middle")
    if finishes_unaware:
        let_go(sleeper.pid)
    sleeper.wake()
    await until(lambda: "lost its lease" in sleeper.log)
    if not finishes_unaware:
        await ledger.wait_for(1, "cancelled", pid=sleeper.pid)
    assert (await run.state()).steps["middle"].status == "running"
    await sleeper.drain()
    let_go()

    assert (await run.wait()).result("middle") == os.getpid()
    calls = [(entry.step, entry.pid) for entry in ledger.find()]
    assert calls == [("first", sleeper.pid), ("middle", sleeper.pid), ("middle", os.getpid()), ("last", os.getpid())]


async def test_a_start_that_is_confirmed_after_the_lease_has_gone_calls_no_handler(
    ledger, client, engine_here, durable_url, namespace, caplog
):
    async def answered_late(batch):
        reply = await commit(batch)
        if any(run.owned for run in batch.creates) or batch.writes:
            await store.evict(batch.worker)
            await engine_here()
            await (await client.get("run")).wait()
            await until(lambda: not late._worker.membership.lease.safe_until)
        return reply

    store = store_for(durable_url, namespace)
    commit, store.commit = store.commit, answered_late
    async with engine_on(store, durable_url, workflows=WORKFLOWS) as late:
        await late.start("single", id="run")
        await until(lambda: "lost its lease" in caplog.text)
    assert len(ledger.find()) == 1


async def test_a_handler_that_blocks_the_loop_is_named_and_keeps_the_lease(
    fleet, ledger, client, engine_here, durable_url, namespace
):
    async def beats():
        return max(row.beats for row in await store.workers())

    [blocked] = await fleet.start(1, lease=1)
    run = await client.start("blocking", id="slowpoke")
    await ledger.wait_for(1, step="middle")
    await engine_here(lease=1)
    await (store := store_for(durable_url, namespace)).open()
    try:
        two_leases_on = await beats() + 8
        while await beats() < two_leases_on:
            await until(lambda: "blocking the event loop" in blocked.log)
    finally:
        await store.close()
    let_go(blocked.pid)

    assert (await run.wait()).result("middle") == blocked.pid
    assert blocked.log.count("Step 'middle' of run 'slowpoke' is blocking the event loop") == 1
    assert len(ledger.find()) == 3


async def test_a_stalled_worker_gives_up_its_runs_and_comes_back(fleet, ledger, client, engine_here):
    [stalled] = await fleet.start(1, lease=3600, stall_timeout=0.5)
    run = await client.start("blocking")
    await ledger.wait_for(1, step="middle")
    let_go()
    heir = await engine_here()
    assert (await run.wait()).result("middle") == os.getpid()
    await heir.__aexit__(None, None, None)

    let_go(stalled.pid)
    assert (await client.run("single")).result("only") == stalled.pid
    assert (await run.state()).result("middle") == os.getpid()
    assert [entry.pid for entry in ledger.find(step="last")] == [os.getpid()]
    assert "The event loop has stalled for 0.5 s" in stalled.log
