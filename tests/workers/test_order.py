"""Which step gets a slot when there are too few."""

import asyncio

from fanin import Limit, Step, Workflow
from tests.support.waiting import until
from tests.workers.watching import completed, reason_with


def noting(order):
    async def note(ctx):
        order.append(ctx.step if ctx.input is None else (ctx.input, ctx.step))
        await asyncio.sleep(0)

    return note


async def test_step_priority_then_longest_path_then_the_order_written(either):
    note = noting(order := [])
    steps = [
        Step("first written", note, depends_on=[]),
        Step("limited", note, depends_on=[], limits=[Limit("db", concurrency=5)]),
        Step("last written", note, depends_on=[]),
        Step("head", note, depends_on=[]),
        Step("tail", note, depends_on=["head"], cost=2),
        Step("costly", note, depends_on=[], cost=10),
        Step("urgent", note, depends_on=[], priority=1, limits=[Limit("db", concurrency=5)]),
    ]
    await (await either(Workflow("order", steps), concurrency=1))()
    assert order == ["urgent", "costly", "head", "tail", "first written", "limited", "last written"]


async def test_run_priority_then_the_older_run(alone):
    note, go = noting(order := []), asyncio.Event()
    workflow = Workflow("pair", [Step("a", note), Step("b", note)])
    engine = await alone.worker(workflow, Workflow("hold", [Step("only", go.wait)]), concurrency=1)
    await engine.start("hold")
    await until(lambda: engine.load.busy)
    priorities = {"old": 0, "low": -1, "new": 0, "high": 5, "higher": 6}
    runs = [await engine.start(workflow, name, priority=priority) for name, priority in priorities.items()]
    go.set()
    await completed(runs)
    assert order == [(name, step) for name in ("higher", "high", "old", "new", "low") for step in "ab"]


async def test_an_urgent_run_from_a_client_overtakes_a_wide_run(crew):
    order = []

    async def work(ctx):
        order.append(ctx.workflow)
        await asyncio.sleep(0.005)

    wide = Workflow("wide", [Step(str(number), work, depends_on=[]) for number in range(5000)])
    await (await crew.worker(wide, Workflow("urgent", [Step("only", work)]), concurrency=1)).start(wide)
    await completed([await (await crew.client()).start("urgent", priority=1)])
    assert len(order) < 5000


async def test_steps_on_a_queue_keep_their_order(crew):
    note = noting(order := [])
    steps = [Step(name, note, depends_on=[], queue="gpu", priority=int(name == "urgent")) for name in ("a", "urgent")]
    workflow = Workflow("queued", [*steps, Step("costly", note, depends_on=[], queue="gpu", cost=9)])
    engine = await crew.worker(workflow)
    runs = [await engine.start(workflow, name, priority=int(name == "high")) for name in ("old", "new", "high")]
    for run in runs:
        await reason_with("gpu", run, "a")
    await crew.worker(workflow, queues=["gpu"], concurrency=1)
    await completed(runs)
    high, rest = [("high", step) for step in ("urgent", "costly", "a")], [("old", "urgent"), ("new", "urgent")]
    assert order == high + rest + [(run, step) for run in ("old", "new") for step in ("costly", "a")]


async def test_a_new_worker_orders_steps_by_the_durations_that_the_store_has_seen(crew):
    order = []

    async def work(ctx):
        order.append(ctx.step)
        await asyncio.sleep(0.3 if ctx.step == "slow" and len(order) == 2 else 0)

    workflow = Workflow("learning", [Step(name, work, depends_on=[]) for name in ("quick", "slow")])
    first = await crew.worker(workflow, concurrency=1)
    seen = await first.run(workflow)
    await first._stop_worker()
    await (await crew.worker(workflow, concurrency=1)).run(workflow)
    took = {name: step.finished_at - step.started_at for name, step in seen.steps.items()}
    assert order == ["quick", "slow", *sorted(took, key=took.get, reverse=True)]


async def test_a_steps_priority_goes_before_the_age_of_its_run(alone):
    note, go = noting(order := []), asyncio.Event()
    ranks = {"plain": 0, "urgent": 3, "low": -1}
    workflows = [Workflow(name, [Step(name, note, priority=priority)]) for name, priority in ranks.items()]
    engine = await alone.worker(*workflows, Workflow("hold", [Step("only", go.wait)]), concurrency=1)
    await engine.start("hold")
    await until(lambda: engine.load.busy)
    runs = [await engine.start(name) for name in ("low", "plain", "urgent")]
    await until(lambda: engine.load.runs == 4)
    go.set()
    await completed(runs)
    assert order == ["urgent", "plain", "low"]
