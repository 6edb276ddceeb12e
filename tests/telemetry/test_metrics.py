import asyncio
from math import isnan

import pytest
from prometheus_client import CollectorRegistry

from fanin import Engine, Retry, RetryAfter, Step, Workflow
from fanin.telemetry import Metrics


@pytest.fixture
def registry():
    return CollectorRegistry()


def samples(registry, name):
    found = (sample for metric in registry.collect() for sample in metric.samples if sample.name == name)
    return {tuple(sample.labels.values()): sample.value for sample in found}


async def test_runs_steps_and_attempts_are_counted_by_outcome(registry):
    errors = [RetryAfter(0), ValueError()]

    async def flaky():
        if errors:
            raise errors.pop()

    async def stuck():
        await asyncio.Event().wait()

    good = Workflow("good", [Step("a", flaky, retry=Retry(2, delay=0))])
    bad = Workflow(
        "bad", [Step("a", stuck, timeout=0.05), Step("b", flaky, depends_on=["a"]), Step("c", stuck, depends_on=[])]
    )
    async with Engine("memory://", observers=[Metrics(registry)]) as engine:
        await engine.run(good)
        await (await engine.start(bad)).wait()
    assert samples(registry, "fanin_runs_total") == {("good", "completed"): 1, ("bad", "failed"): 1}
    assert samples(registry, "fanin_steps_total") == dict.fromkeys(
        [("good", "done"), ("bad", "failed"), ("bad", "blocked"), ("bad", "cancelled")], 1
    )
    outcomes = [("good", "a", outcome) for outcome in ("failed", "deferred", "done")]
    assert samples(registry, "fanin_attempts_total") == dict.fromkeys(
        [*outcomes, ("bad", "a", "timeout"), ("bad", "c", "cancelled")], 1
    )
    assert samples(registry, "fanin_attempt_duration_seconds_count")["good", "a"] == 3
    assert samples(registry, "fanin_attempt_duration_seconds_sum")["bad", "a"] >= 0.04
    assert samples(registry, "fanin_run_duration_seconds_sum")["bad",] >= 0.04


async def test_slots_show_the_load_at_the_moment_of_the_scrape(registry):
    running, release = asyncio.Semaphore(0), asyncio.Event()

    async def hold():
        running.release()
        await release.wait()

    def load():
        names = "slots", "slots_busy", "steps_queued", "runs_owned"
        return [registry.get_sample_value(f"fanin_{name}") for name in names]

    workflow = Workflow("w", [Step(f"s{number}", hold) for number in range(5)], parallel=True)
    async with Engine("memory://", concurrency=2, observers=[Metrics(registry, per_step=False)]) as engine:
        run = await engine.start(workflow)
        await running.acquire()
        await running.acquire()
        assert load() == [2, 2, 3, 1]
        release.set()
        await run.wait()
    assert load() == [0, 0, 0, 0]
    assert samples(registry, "fanin_attempts_total") == {("w", "", "done"): 5}


async def test_the_backlog_counts_runs_with_no_worker_and_is_unknown_once_closed(registry, store_url, namespace):
    def backlog():
        return registry.get_sample_value("fanin_backlog_runs", {"namespace": namespace})

    metrics = Metrics(registry, backlog_every=0.01)
    async with Engine(store_url, namespace=namespace, worker=False, observers=[metrics]) as engine:
        await engine.start_many(Workflow("w", [Step("a", lambda: 1)]), range(3))
        async with asyncio.timeout(30):
            while backlog() != 3:
                await asyncio.sleep(0.01)
    assert isnan(backlog())
