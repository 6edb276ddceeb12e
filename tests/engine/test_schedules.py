"""One run for each tick, however many workers there are."""

import asyncio
import time
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from fanin import Cron, DefinitionError, Engine, Every, InvalidInput, UnknownWorkflow
from fanin.testing import virtual_time
from tests.engine.flows import Order, Script, echo, ids, orders
from tests.support.waiting import until

PARIS = ZoneInfo("Europe/Paris")


def ticks(timetable, start, **span):
    @virtual_time(start=start)
    async def live():
        async with Engine("memory://", workflows=[echo(schedule=timetable)]) as engine:
            await asyncio.sleep(timedelta(**span).total_seconds())
            return [run.created_at.astimezone(start.tzinfo) for run in await engine.list_runs(status="completed")]

    return [f"{tick:%d %H:%M%z}" for tick in reversed(live())]


async def runs_reach(engine, count):
    async def enough():
        return len(await ids(engine, status="completed", limit=count)) >= count

    await until(enough, timeout=30)


def test_a_daily_time_that_dst_skips_still_has_one_run_that_day():
    found = ticks(Cron("30 2 * * *", tz="Europe/Paris"), datetime(2027, 3, 27, tzinfo=PARIS), days=3)
    assert found == ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]


def test_a_daily_time_that_dst_repeats_has_one_run_that_day():
    found = ticks(Cron("30 2 * * *", tz=PARIS), datetime(2027, 10, 30, tzinfo=PARIS), days=3)
    assert found == ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]


def test_a_worker_that_starts_inside_the_repeated_hour_does_not_fire_a_past_tick():
    start = datetime(2027, 10, 31, 2, 10, tzinfo=PARIS, fold=1)
    assert ticks(Cron("30 2 * * *", tz=PARIS), start, hours=25) == ["01 02:30+0100"]


def test_an_hourly_line_fires_in_both_of_the_repeated_hours():
    found = ticks(Cron("@hourly", tz=PARIS), datetime(2027, 10, 31, 1, 30, tzinfo=PARIS), hours=3)
    assert found == ["31 02:00+0200", "31 02:00+0100", "31 03:00+0100"]


def test_daily_is_midnight_and_every_counts_from_when_it_was_stored():
    start = datetime(2027, 1, 5, 9, 15, tzinfo=UTC)
    assert ticks(Cron("@daily"), start, days=2) == ["06 00:00+0000", "07 00:00+0000"]
    assert ticks(Every(timedelta(hours=2)), start, hours=5) == ["05 11:15+0000", "05 13:15+0000"]


@pytest.mark.parametrize(
    ("timetable", "told"),
    [
        (lambda: Cron("61 * * * *"), "not a cron line"),
        (lambda: Cron("daily"), "not a cron line"),
        (lambda: Cron("0 0 30 2 *"), "cron line"),
        (lambda: Cron("@daily", tz="Europe/Pariss"), 'Did you mean "Europe/Paris"'),
        (lambda: Every(0), "more than 0"),
        (lambda: "@daily", "Cron"),
    ],
)
def test_a_wrong_timetable_is_refused_at_registration(timetable, told):
    with pytest.raises(DefinitionError, match=told):
        Engine("memory://", workflows=[echo(schedule=timetable())])
    with pytest.raises(DefinitionError, match=told):
        Engine("memory://").schedule(echo(), timetable())


async def test_a_declared_schedule_needs_a_workflow_that_can_do_without_input(engine_on):
    with pytest.raises(DefinitionError, match="get no input"):
        async with engine_on(workflows=[echo(input=Order, schedule=Every(60))]):
            pass


async def test_three_workers_start_one_run_for_each_tick(worker):
    script = Script()
    flows = [script.workflow("a", schedule=Every(0.05))]
    async with worker(workflows=flows) as engine, worker(workflows=flows), worker(workflows=flows):
        await runs_reach(engine, 8)
        await engine.unschedule("flow")
        names = await ids(engine, limit=10_000)
        await runs_reach(engine, len(names))
    times = sorted(datetime.fromisoformat(name.removeprefix("flow@")) for name in names)
    assert all(later - earlier > timedelta(seconds=0.048) for earlier, later in pairwise(times))
    assert script.calls == {"a": len(names)}


async def test_downtime_is_made_up_for_by_one_run_and_a_restart_keeps_the_next_tick(worker, monkeypatch):
    flows = [echo(schedule=Every(3600))]
    async with worker(workflows=flows) as engine:
        [first] = await engine.schedules()
    async with worker(workflows=flows) as engine:
        assert await engine.schedules() == [first]
    monkeypatch.setattr(asyncio.get_running_loop(), "wall_time", lambda: time.time() + 10.5 * 3600, raising=False)
    async with worker(workflows=flows) as engine, worker(workflows=flows):
        await runs_reach(engine, 1)
        [later] = await engine.schedules()
        assert await ids(engine) == [later.last_run]
    assert round((later.next_at - first.next_at).total_seconds()) == 10 * 3600


async def test_a_client_schedules_by_name_with_input_until_it_unschedules(worker, client):
    async with worker(workflows=[orders()]), client() as caller:
        with pytest.raises(InvalidInput, match="day"):
            await caller.schedule("orders", Every(60), {})
        with pytest.raises(UnknownWorkflow):
            await caller.schedule("nothing", Every(60))
        assert await caller.schedule("orders", Every(0.05), {"day": "2027-01-05"}, name="often") == "often"
        await runs_reach(caller, 2)
        assert [await caller.unschedule("often"), await caller.unschedule("often")] == [True, False]
        assert await caller.schedules() == []
        last = (await ids(caller))[-1]
    async with worker(workflows=[orders()]) as engine:
        assert (await (await engine.get(last)).wait()).result("read").day == date(2027, 1, 5)
        assert (await ids(engine))[-1] == last


async def test_a_schedule_made_in_code_needs_no_await_and_outlasts_deploys(worker):
    engine = worker()
    engine.schedule(echo(), Cron("@yearly"))
    async with engine:
        engine.schedule("echo", Every(3600), name="hourly")
    async with worker(workflows=[echo()]) as engine:
        assert [schedule.name for schedule in await engine.schedules()] == ["echo", "hourly"]
