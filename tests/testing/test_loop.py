import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from fanin import Engine, InvalidInput, RunFailed, Step, Workflow
from fanin.testing import VirtualLoop, virtual_time


def now():
    return asyncio.get_running_loop().time()


@virtual_time
async def test_timers_fire_in_order_at_their_exact_times():
    woken = []

    async def sleeper(seconds):
        await asyncio.sleep(seconds)
        woken.append(now())

    await asyncio.gather(sleeper(7200), sleeper(0.5), sleeper(86400 * 3))
    assert woken == [0.5, 7200, 86400 * 3]


@virtual_time
async def test_timers_still_fire_after_years():
    await asyncio.sleep(86400 * 3650)
    await asyncio.sleep(1)
    assert now() == pytest.approx(86400 * 3650 + 1, abs=0.01)


@virtual_time(start=datetime(2030, 1, 1, tzinfo=UTC))
async def test_runs_are_stamped_with_virtual_time():
    workflow = Workflow("w")
    workflow.sleep("nap", timedelta(days=2))
    assert (await workflow.run()).ended_at == datetime(2030, 1, 3, tzinfo=UTC)
    async with Engine("memory://", workflows=[workflow]) as engine:
        assert (await engine.run(workflow)).ended_at.isoformat().startswith("2030-01-05T00:00:00")


@virtual_time
async def test_a_decorated_test_gets_its_fixtures(tmp_path):
    assert tmp_path.is_dir()
    assert isinstance(asyncio.get_running_loop(), VirtualLoop)


def test_a_start_with_no_time_zone_is_refused():
    with pytest.raises(InvalidInput, match="time zone"):
        VirtualLoop(datetime.fromisoformat("2030-01-01"))


def slow():
    time.sleep(0.05)
    return "in time"


async def slow_in_default_executor():
    return await asyncio.to_thread(slow)


async def slow_subprocess():
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", "print('in time')", stdout=-1)
    return (await child.communicate())[0].decode().strip()


@pytest.mark.parametrize(
    ("handler", "executor"),
    [
        (slow, None),
        (slow, "process"),
        (slow, ThreadPoolExecutor(1)),
        (slow_in_default_executor, None),
        (slow_subprocess, None),
    ],
)
@virtual_time
async def test_real_work_is_not_overtaken_by_its_timeout(handler, executor):
    state = await Workflow("w", [Step("s", handler, executor=executor, timeout=3600)]).run()
    assert state.result("s") == "in time"
    assert 0 < now() < 3600


@virtual_time
async def test_a_thread_can_still_time_out():
    def patient(ctx):
        while not ctx.cancelled:
            time.sleep(0.001)

    with pytest.raises(RunFailed, match="timed out"):
        await Workflow("w", [Step("s", patient, timeout=0.02)]).run()
    await asyncio.sleep(86400)
    assert now() > 86400
