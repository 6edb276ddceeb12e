"""What a worker holds in memory. The benchmarks measure the same at a hundred thousand runs."""

import asyncio
import gc
import time
from collections import Counter, deque

from fanin import Limit, Retry, Step, Workflow
from tests.support.waiting import until
from tests.workers.watching import batches_of, completed, reason_with


async def nothing(): ...


async def test_a_worker_claims_only_what_it_can_run(alone):
    go = asyncio.Event()
    workflow = Workflow("held", [Step("only", go.wait)])
    engine = await alone.worker(workflow, concurrency=5)
    runs = await engine.start_many(workflow, range(300))
    await until(lambda: engine.load.busy == 5)
    await engine._writer.flushed()
    assert engine.load.runs <= 10
    go.set()
    await completed(runs)


async def test_parked_runs_take_no_memory_and_no_commits(alone):
    timer, approval = Workflow("timer"), Workflow("approval")
    timer.sleep("nap", 3600)
    approval.wait_for("yes")
    engine = await alone.worker(timer, approval)
    await engine.start_many(timer, range(200), delay=3600)
    napping, waiting = await engine.start_many(timer, range(200)), await engine.start_many(approval, range(200))
    await reason_with("sleeping", napping[-1], "nap")
    await reason_with("signal", waiting[-1], "yes")
    await until(lambda: not engine.load.runs)
    batches, began = batches_of(engine), time.monotonic()
    await asyncio.sleep(0.2)
    assert len(batches) <= 3 + time.monotonic() - began
    await waiting[7].signal("yes", 7)
    assert (await completed([waiting[7]]))[0].result("yes") == 7


async def test_delayed_starts_and_parked_timers_fire_with_no_help_from_the_slow_poll(crew, monkeypatch):
    monkeypatch.setattr("fanin.runtime.durable.link.SLOW_POLL", 3600)
    monkeypatch.setattr("fanin.runtime.durable.parking.PARK_AFTER", 0)
    workflow = Workflow("later")
    workflow.step(name="first")(lambda: time.time())
    workflow.sleep("nap", 0.05)
    workflow.step(name="second")(lambda: time.time())
    await crew.worker(workflow)
    client, asked_at = await crew.client(), time.time()
    await client.start("later", delay=3600)
    states = await completed([await client.start("later", delay=delay) for delay in (0.2, 0.1)])
    for state, delay in zip(states, (0.2, 0.1), strict=True):
        assert asked_at + delay <= state.result("first") <= state.result("second") - 0.05


def sizes_of_containers(engine):
    """The size of every dict, set, list and deque that the parts of a worker hold directly."""
    worker = engine._worker
    parts = [worker, *(part for part in vars(worker).values() if type(part).__module__.startswith("fanin"))]
    members = ((f"{type(part).__name__}.{name}", value) for part in parts for name, value in vars(part).items())
    return Counter({name: len(value) for name, value in members if isinstance(value, dict | set | list | deque)})


async def test_ended_runs_leave_nothing_behind(crew, monkeypatch):
    monkeypatch.setattr("fanin.runtime.durable.guests._KEPT_FOR", 0.05)
    child, workflow = Workflow("child", [Step("only", nothing)]), Workflow("everything")
    limits = [Limit("db", concurrency=3), Limit("each", concurrency=1, rate=1, per=0.01, key=lambda ctx: ctx.run_id)]

    @workflow.step(depends_on=[], limits=limits, retry=Retry(delay=0))
    async def limited(ctx):
        await ctx.run(child)
        assert ctx.attempt == 2

    @workflow.step(depends_on=[], queue="gpu", limits=limits)
    async def far(ctx):
        assert ctx.input % 2

    engines = [await crew.worker(workflow, child, queues=[queue], concurrency=4) for queue in ("default", "gpu")]
    runs = await engines[0].start_many(workflow, range(40))
    assert Counter([(await run.wait(60)).status for run in runs]) == {"completed": 20, "failed": 20}

    def nothing_is_left():
        return all(max(sizes_of_containers(engine).values()) < 10 for engine in engines) and not held_runs()

    def held_runs():
        gc.collect()
        return [host for host in gc.get_objects() if getattr(type(host), "durable", False) is True]

    await until(nothing_is_left, timeout=20)


async def test_a_run_whose_step_has_become_another_kind_waits_for_a_worker_with_the_old_code(crew):
    old, new = Workflow("deploy", [Step("items", lambda: [1]), Step("work", nothing)]), Workflow("deploy")
    new.map(over=new.step(name="items")(lambda: [1]), name="work")(lambda ctx, item: item)
    run = await (await crew.client(old)).start(old)
    engine = await crew.worker(new)
    await reason_with("no worker has a handler", run, "items")
    batches, began = batches_of(engine), time.monotonic()
    await asyncio.sleep(0.2)
    assert len(batches) <= 4 + time.monotonic() - began
    await crew.worker(old)
    assert (await completed([run]))[0].result("work") is None
