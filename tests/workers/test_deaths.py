"""Real worker processes, and kill -9."""

from collections import Counter

import pytest

from tests.support.waiting import until
from tests.workers.watching import completed, reason_with
from tests.workers.workflows import release


async def running(run, step):
    async def is_running():
        return (await run.state()).steps[step].status == "running"

    await until(is_running)


async def test_when_a_taker_dies_its_steps_run_elsewhere_unless_they_run_at_most_once(fleet, crew):
    fleet.spawn()
    [taker] = await fleet.start(1, queues=["gpu"])
    await fleet.workers[0].ready()
    client = await crew.client()
    again, once = await client.start("sent"), await client.start("once")
    await until(lambda: len(fleet.ledger.find(step="work")) == 2)
    taker.kill()
    release(fleet)
    heir = fleet.spawn(queues=["gpu"])
    assert (await completed([again]))[0].result("work") == heir.pid
    first, second = fleet.ledger.find(run=again.id, step="work")
    assert first.key == second.key
    assert (await once.wait(60)).steps["work"].error.type == "WorkerLost"
    assert len(fleet.ledger.find(run=once.id)) == 1


async def test_when_an_owner_dies_a_step_on_another_worker_goes_on(fleet, crew):
    [owner] = await fleet.start(1)
    run = await (await crew.client()).start("once")
    [taker] = await fleet.start(1, queues=["gpu"])
    await running(run, "work")
    owner.kill()
    release(fleet)
    await reason_with('queue "default"', run, "after")
    fleet.spawn()
    assert (await completed([run]))[0].result("work") == taker.pid
    assert [entry.step for entry in fleet.ledger.find()] == ["work", "after"]


@pytest.mark.parametrize("durable_url", ["sqlite"], indirect=True)  # It notices each death at once.
async def test_the_crash_budget_holds_on_another_worker(fleet, crew):
    await fleet.start(1)
    run = await (await crew.client()).start("poison")
    for _ in range(5):
        await fleet.spawn(queues=["gpu"]).ended()
    state = await run.wait(60)
    assert state.steps["work"].error.type == "WorkerLost"
    assert len(fleet.ledger.find()) == 5


async def test_a_killed_holder_frees_its_limit_and_a_killed_parent_finds_the_same_child(fleet, crew):
    [first] = await fleet.start(1)
    client = await crew.client()
    holder, parent = await client.start("limited"), await client.start("parent")
    await until(lambda: len(fleet.ledger.find(step="work")) == 2)
    [second] = await fleet.start(1)
    waiter = await client.start("limited")
    await reason_with(holder.id, waiter, "work")
    first.kill()
    release(fleet)
    states = await completed([holder, waiter, parent])
    assert states[2].result("call") == second.pid
    assert len((await client.list_runs(workflow="child")).items) == 1


async def test_hundreds_of_instant_diamonds_miss_and_double_no_join(fleet, crew):
    workers = [fleet.spawn(queues=queues, concurrency=10, lease=60) for queues in (["default"], ["default", "gpu"])]
    for worker in workers:
        await worker.ready()
    states = await completed(await (await crew.client()).start_many("diamond", range(300)))
    assert {state.result("join") for state in states} == {2}
    counts = Counter((entry.run, entry.step) for entry in fleet.ledger.find())
    assert len(counts) == 1200 and set(counts.values()) == {1}
    assert [worker.log for worker in workers] == ["", ""]
