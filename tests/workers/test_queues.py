"""Steps that run on a worker which does not own their run."""

import asyncio
from collections import Counter
from dataclasses import dataclass

import pytest

from fanin import Limit, Retry, Step, Workflow, optional
from tests.support.waiting import until
from tests.workers.watching import WORKER, completed, for_ever, reason_with


@dataclass
class Point:
    x: int


async def where():
    return WORKER.get()


async def owner_and_taker(crew, *workflows):
    owner = await crew.worker(*workflows, name="cpu")
    return owner, await crew.worker(*workflows, name="gpu", queues=["gpu"])


@pytest.mark.parametrize("first", ["default", "gpu"])
async def test_each_step_waits_with_a_reason_for_a_worker_on_its_queue(crew, first):
    [second] = {"default", "gpu"} - {first}
    steps = [Step(queue, where, depends_on=[], queue=queue) for queue in ("default", "gpu")]
    workflow = Workflow("both", steps)
    run = await (await crew.worker(workflow, name=first, queues=[first])).start(workflow)
    await reason_with(f'a worker on the queue "{second}"', run, second)
    await crew.worker(workflow, name=second, queues=[second])
    [state] = await completed([run])
    assert (state.result("default"), state.result("gpu")) == ("default", "gpu")


async def test_a_run_none_of_whose_queues_is_served_says_so_and_can_be_cancelled(alone):
    workflow = Workflow("far", [Step("only", where, queue="gpu")])
    run = await (await alone.worker(workflow)).start(workflow)
    await reason_with('queue "gpu"', run, "only")
    assert await run.cancel()
    assert (await run.wait(60)).status == "cancelled"


async def test_the_context_reads_the_same_there(crew):
    heard, keys = [], []
    workflow, child = Workflow("context"), Workflow("child", [Step("only", where)])
    listener = Workflow("listener", [Step("only", lambda ctx: heard.append(ctx.input))], on="done")

    @workflow.step(depends_on=[])
    async def point(ctx) -> Point:
        ctx.set_payload({"earlier": 1})
        return Point(3)

    @workflow.step(depends_on=[], allow_failure=True)
    async def broken():
        raise ValueError("no")

    @workflow.step(depends_on=[point, optional(broken)], queue="gpu", retry=Retry(delay=0))
    async def far(ctx) -> Point:
        keys.append((ctx.idempotency_key, ctx.attempt))
        assert (WORKER.get(), ctx.input, ctx.payload) == ("gpu", {"a": 0}, {"a": 0, "earlier": 1})
        assert ctx.errors[broken].message == "no"
        ctx.log.info("try %d", ctx.attempt)
        ctx.set_payload({f"try {ctx.attempt}": (await ctx.run(child)).result("only")})
        ctx.publish("done", ctx.attempt)
        assert ctx.attempt == 2
        return ctx.result(point)

    @workflow.step(depends_on=[far])
    async def back(ctx):
        assert ctx.result(far) == Point(3)

    owner, _ = await owner_and_taker(crew, workflow, child, listener)
    state = await owner.run(workflow, {"a": 0})
    assert state.payload == {"a": 0, "earlier": 1, "try 2": "cpu"}
    assert [line.message for line in state.steps["far"].logs] == ["try 1", "try 2"]
    assert keys == [(keys[0][0], 1), (keys[0][0], 2)]
    assert await until(lambda: heard) == [2]


async def test_a_cancel_stops_the_step_before_clean_up_starts(crew):
    events, workflow = [], Workflow("cancelled")

    @workflow.step(queue="gpu")
    async def far():
        events.append("began")
        try:
            await for_ever()
        finally:
            events.append("stopped")

    @workflow.step(always=True)
    async def tidy():
        events.append("tidy")

    owner, _ = await owner_and_taker(crew, workflow)
    run = await owner.start(workflow)
    await until(lambda: events)
    assert await (await (await crew.client()).get(run.id)).cancel()
    assert (await run.wait(60)).status == "cancelled"
    assert events == ["began", "stopped", "tidy"]


async def test_the_timeouts_of_a_step_and_of_its_run_reach_it(crew):
    under_way = Counter()

    async def hang(ctx):
        under_way[ctx.workflow] += 1
        try:
            await for_ever()
        finally:
            under_way[ctx.workflow] -= 1

    by_step = Workflow("by-step", [Step("far", hang, queue="gpu", timeout=0.02, retry=Retry(2, delay=0))])
    by_run = Workflow("by-run", [Step("near", where), Step("far", hang, queue="gpu")], timeout=0.3)
    owner, taker = await owner_and_taker(crew, by_step, by_run)
    runs = [await owner.start(by_step), await owner.start(by_run)]
    first, second = [await run.wait(60) for run in runs]
    assert (first.steps["far"].attempts, first.error.type, second.error.type) == (2, "TimeoutError", "TimeoutError")
    await until(lambda: not under_way.total() and not taker._worker.guests.seated)


async def test_a_step_with_an_undo_is_let_finish_and_is_undone_there(crew):
    began, finish, events, workflow = asyncio.Event(), asyncio.Event(), [], Workflow("saga")

    @workflow.step(depends_on=[], queue="gpu")
    async def charge():
        began.set()
        await finish.wait()
        return 5

    @charge.undo
    async def refund(ctx):
        events.append((WORKER.get(), ctx.result(charge)))

    @workflow.step(depends_on=[])
    async def fail():
        await began.wait()
        raise ValueError("no")

    owner, _ = await owner_and_taker(crew, workflow)
    run = await owner.start(workflow)

    async def has_failed():
        return (await run.state()).steps["fail"].status == "failed"

    await until(has_failed)
    finish.set()
    assert (await run.wait(60)).steps["charge"].status == "undone"
    assert events == [("gpu", 5)]


async def test_a_result_that_is_delivered_twice_counts_once(crew):
    joins, finish, workflow = [], asyncio.Event(), Workflow("twice")
    far = workflow.step(name="far", depends_on=[], queue="gpu")(where)

    @workflow.step(depends_on=[])
    async def slow():
        await finish.wait()

    @workflow.step(depends_on=[far, slow])
    async def join():
        joins.append(finish.is_set())

    owner, taker = await owner_and_taker(crew, workflow)
    commit = taker._link.store.commit

    async def doubling(batch):
        batch.messages = batch.messages * 2
        return await commit(batch)

    taker._link.store.commit = doubling
    run = await owner.start(workflow)

    async def is_done():
        return (await run.state()).steps["far"].status == "done"

    await until(is_done)
    finish.set()
    assert (await completed([run]))[0].steps["far"].attempts == 1
    assert joins == [True]


async def test_a_map_there_keeps_its_order_limits_and_retries_and_is_read_afresh_after_a_resume(crew):
    base, workflow = [0], Workflow("map")

    @workflow.step
    async def numbers():
        return list(range(base[0], base[0] + 30))

    @workflow.map(over=numbers, queue="gpu", retry=Retry(delay=0), limits=[Limit("gpu", concurrency=4)])
    async def each(ctx, number):
        assert number % 7 or ctx.attempt == 2
        return number

    owner, _ = await owner_and_taker(crew, workflow)
    run = await owner.start(workflow)
    assert (await completed([run]))[0].result(each) == list(range(30))
    base[0] = 100
    await run.resume(from_step=numbers)
    assert (await completed([run]))[0].result(each) == list(range(100, 130))


async def test_a_taker_that_leaves_hands_its_step_back(crew):
    began = asyncio.Event()

    async def far():
        began.set()
        return await for_ever() if WORKER.get() == "gpu" else WORKER.get()

    workflow = Workflow("handed", [Step("near", where), Step("far", far, queue="gpu")])
    owner, taker = await owner_and_taker(crew, workflow)
    run = await owner.start(workflow)
    await began.wait()
    await taker._stop_worker()
    await crew.worker(workflow, name="heir", queues=["gpu"])
    assert (await completed([run]))[0].result("far") == "heir"


async def test_a_taker_with_older_code_leaves_the_step_to_another(crew):
    today = Workflow("deploy", [Step("near", where), Step("far", where, queue="gpu")])
    await crew.worker(Workflow("deploy", [Step("near", where)]), name="old", queues=["gpu"])
    owner = await crew.worker(today)
    run = await owner.start(today)
    await reason_with("retry", run, "far")
    await crew.workers[0]._stop_worker()
    await crew.worker(today, name="new", queues=["gpu"])
    assert (await completed([run]))[0].result("far") == "new"
