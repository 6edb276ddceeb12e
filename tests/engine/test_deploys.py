"""A subscription or schedule that a deploy removes stops firing. Nobody else's coming or going stops it."""

import sys

from fanin import Cron
from tests.engine.flows import echo
from tests.support.waiting import until


def kept():
    return echo("kept")


def dropped():
    return echo("dropped", on="x", schedule=Cron("@yearly"))


async def triggers(engine):
    return [len(await engine.subscriptions()), len(await engine.schedules())]


async def become(engine, expected):
    async def there():
        return await triggers(engine) == expected

    await until(there, timeout=30)


async def after(make, **options):
    async with make(**options) as engine:
        return await triggers(engine)


async def test_a_workflow_that_no_longer_declares_them_loses_them(worker):
    assert await after(worker, workflows=[dropped()]) == [1, 1]
    async with worker(workflows=[echo("dropped")]) as engine:
        assert await engine.publish("x") == []
        assert await triggers(engine) == [0, 0]


async def test_a_workflow_that_is_dropped_loses_them_and_a_rollback_restores_them(worker):
    assert await after(worker, workflows=[kept(), dropped()]) == [1, 1]
    assert await after(worker, workflows=[kept()]) == [0, 0]
    assert await after(worker, workflows=[kept(), dropped()]) == [1, 1]


async def test_in_a_rolling_deploy_they_last_until_the_old_worker_has_left(worker):
    new = worker(workflows=[kept()])
    async with worker(workflows=[kept(), dropped()]):
        await new.__aenter__()
        during = await triggers(new)
    try:
        assert during == [1, 1]
        await become(new, [0, 0])
    finally:
        await new.__aexit__()


async def test_strangers_leave_them_alone_while_their_service_is_down(worker, monkeypatch):
    await after(worker, workflows=[kept(), dropped()])
    for options in [
        {"workflows": [echo("unrelated")]},
        {"workflows": []},
        {"workflows": [kept()], "queues": ["gpu"]},
        {"workflows": [kept(), echo("dropped")], "worker": False},
        {"workflows": [kept(), echo("dropped")], "worker": "own"},
    ]:
        assert await after(worker, **options) == [1, 1], options
    monkeypatch.setattr(sys, "argv", ["a_script_that_shares_a_workflow.py"])
    assert await after(worker, workflows=[kept()]) == [1, 1]


async def test_a_neighbour_that_shares_a_workflow_is_no_successor(worker):
    async with worker(workflows=[kept()]):
        await after(worker, workflows=[kept(), dropped()])
    assert await after(worker, workflows=[kept()]) == [1, 1]


async def test_a_named_service_retires_what_it_drops_even_if_that_is_everything(worker):
    await after(worker, workflows=[kept(), dropped()], service="mail")
    assert await after(worker, workflows=[kept()], service="billing") == [1, 1]
    assert await after(worker, workflows=[kept()]) == [1, 1]
    assert await after(worker, service="mail") == [0, 0]


async def test_a_handler_added_after_opening_has_a_lease_of_time_to_come_back(worker):
    async with worker(workflows=[kept()]) as engine:
        engine.on("x")(lambda: None)
    assert await after(worker, workflows=[kept()], lease=600) == [1, 0]
    async with worker(workflows=[kept()], lease=0.5) as engine:
        await become(engine, [0, 0])


async def test_a_worker_that_was_taken_for_replaced_restores_its_own(worker):
    async with worker(workflows=[kept(), dropped()]) as engine:
        # What a successor does while this worker is cut off from the store.
        await engine._registry._retire(engine._catalog.known["dropped"])
        await become(engine, [1, 1])
