"""`ctx.run`, with no store and on each."""

import asyncio
from collections import Counter

import pytest

from fanin import Limit, Retry, RunConflict, RunFailed, Step, Workflow
from tests.support.waiting import until
from tests.workers.watching import WORKER, Gauge, completed, for_ever, reason_with

AT_ONCE = Retry(attempts=3, delay=0)


def one_step(name, handler, **options):
    return Workflow(name, [Step("only", handler, **options)])


async def twice(ctx):
    return ctx.input * 2


async def test_a_child_is_identified_by_step_item_workflow_and_key(either):
    calls = []

    async def note(ctx):
        calls.append(ctx.run_id)
        return ctx.root_id

    first, second, parent = one_step("first", note), one_step("second", note), Workflow("parent")

    @parent.step
    async def several(ctx):
        states = [await ctx.run(child, key=key) for child, key in [(first, None), (second, None), (first, "k")] * 2]
        assert [state.id for state in states[:3]] == [state.id for state in states[3:]]
        assert {state.result("only") for state in states} == {ctx.run_id}
        return [0, 0]

    @parent.map(over=several)
    async def each(ctx, item):
        await ctx.run(first)

    run = await either(parent, first, second)
    await run()
    await run()
    assert len(calls) == len(set(calls)) == 10


async def test_a_repeat_with_other_input_is_a_conflict(either):
    child = one_step("child", twice)

    async def repeat(ctx):
        await ctx.run(child, 1)
        with pytest.raises(RunConflict, match="key="):
            await ctx.run(child, 2)
        return (await ctx.run(child, 2, key=2)).result("only")

    assert (await (await either(one_step("parent", repeat), child))()).result("only") == 4


async def test_a_retry_resumes_the_child(either):
    calls, child = Counter(), Workflow("child")

    @child.step
    async def steady():
        calls["steady"] += 1

    @child.step
    async def flaky():
        calls["flaky"] += 1
        assert calls["flaky"] == 3

    async def call(ctx):
        await ctx.run(child)

    await (await either(one_step("parent", call, retry=AT_ONCE), child))()
    assert calls == {"steady": 1, "flaky": 3}


async def test_a_failure_passes_through(either):
    async def fail():
        raise ValueError("no stock")

    child = one_step("child", fail)

    async def call(ctx):
        await ctx.run(child)

    with pytest.raises(RunFailed, match="no stock") as caught:
        await (await either(one_step("parent", call), child))()
    assert isinstance(caught.value.__cause__.__cause__, ValueError)


async def test_waiting_parents_hold_no_slot_and_no_limit(either):
    gauge, limits = Gauge(), [Limit("db", concurrency=1)]

    async def work(ctx):
        with gauge.inside("db"):
            await asyncio.sleep(0)
        return ctx.input * 2

    child, parent = one_step("child", work, limits=limits), Workflow("parent")

    @parent.step
    async def numbers():
        return list(range(20))

    @parent.map(over=numbers, limits=limits)
    async def each(ctx, number):
        state = await ctx.run(child, number)
        with gauge.inside("db"):
            await asyncio.sleep(0)
        return state.result("only")

    state = await (await either(parent, child, concurrency=2))()
    assert state.result(each) == list(range(0, 40, 2))
    assert gauge.peak["db"] == 1


async def test_one_step_gathers_many_children_on_one_slot(either):
    child = one_step("child", twice)

    async def gather(ctx):
        states = await asyncio.gather(*(ctx.run(child, number, key=number) for number in range(200)))
        return [state.result("only") for state in states]

    state = await (await either(one_step("parent", gather), child, concurrency=1))()
    assert state.result("only") == list(range(0, 400, 2))


async def test_children_nest_a_hundred_deep_and_no_more(either):
    async def descend(ctx):
        return ctx.input and (await ctx.run(nested, ctx.input - 1)).result("only") + 1

    nested = one_step("nested", descend)
    run = await either(nested, concurrency=1)
    assert (await run(100)).result("only") == 100
    with pytest.raises(RunFailed, match="100 levels"):
        await run(101)


async def test_a_failed_gather_stops_its_other_children_before_the_parent_cleans_up(either):
    events, began, child, parent = [], asyncio.Event(), Workflow("child"), Workflow("parent")

    @child.step
    async def work(ctx):
        if ctx.input == "bad":
            await began.wait()
            raise ValueError("bad")
        began.set()
        await for_ever()

    @child.step(always=True)
    async def tidy(ctx):
        await asyncio.sleep(0.02 if ctx.input == "slow" else 0)
        events.append(ctx.input)

    @parent.step
    async def gather(ctx):
        await asyncio.gather(ctx.run(child, "slow", key=1), ctx.run(child, "bad", key=2))

    @parent.step(always=True)
    async def last():
        events.append("parent")

    with pytest.raises(RunFailed, match="bad"):
        await (await either(parent, child))()
    assert events == ["bad", "slow", "parent"]


async def test_a_gather_that_will_be_retried_lets_its_other_children_go_on(either):
    calls, retried = Counter(), asyncio.Event()

    async def work(ctx):
        calls[ctx.input] += 1
        if ctx.input == "slow":
            await retried.wait()
        else:
            assert calls["flaky"] == 2
            retried.set()

    child = one_step("child", work)

    async def gather(ctx):
        await asyncio.gather(*(ctx.run(child, name, key=name) for name in ("slow", "flaky")))

    await (await either(one_step("parent", gather, retry=AT_ONCE), child))()
    assert calls == {"slow": 1, "flaky": 2}


async def test_a_handler_that_gives_up_on_a_child_cancels_it_and_takes_its_limit_again(either):
    gauge, began, limits = Gauge(), asyncio.Event(), [Limit("db", concurrency=1)]

    async def hang():
        with gauge.inside("db"):
            began.set()
            await for_ever()

    child, parent = one_step("child", hang, limits=limits), Workflow("parent")

    @parent.step(depends_on=[], limits=limits)
    async def impatient(ctx):
        waiting = asyncio.ensure_future(ctx.run(child))
        await began.wait()
        waiting.cancel()
        await asyncio.wait([waiting])
        with gauge.inside("db"):
            await asyncio.sleep(0.03)

    @parent.step(depends_on=[])
    async def later():
        await began.wait()

    @parent.step(depends_on=[later], limits=limits)
    async def rival():
        with gauge.inside("db"):
            await asyncio.sleep(0.03)

    await (await either(parent, child))()
    assert (gauge.now["db"], gauge.peak["db"]) == (0, 1)


@pytest.mark.parametrize("plain", [False, True])
async def test_a_sibling_failure_cancels_the_child_and_its_undos_may_outlast_the_grace(either, monkeypatch, plain):
    monkeypatch.setattr("fanin.runtime.execution.attempt.GRACE", 0.05)
    events, began, child, parent = [], asyncio.Event(), Workflow("child"), Workflow("parent")

    @child.step
    async def charge(): ...

    @charge.undo
    async def refund(ctx):
        await asyncio.sleep(0.1)
        events.append("refund")

    @child.step
    async def hang():
        began.set()
        await for_ever()

    async def call(ctx):
        await ctx.run(child)

    parent.step(name="call", depends_on=[])((lambda ctx: ctx.run_sync(child)) if plain else call)

    @parent.step(depends_on=[])
    async def fail():
        await began.wait()
        raise ValueError("sibling")

    @parent.step(always=True)
    async def last():
        events.append("parent")

    with pytest.raises(RunFailed, match="sibling"):
        await (await either(parent, child))()
    assert events == ["refund", "parent"]


async def test_plain_functions_run_children_even_when_they_fill_every_thread(either, monkeypatch):
    monkeypatch.setattr("fanin.runtime.execution.dispatcher.MAX_THREADS", 2)
    child, parent = one_step("child", lambda ctx: ctx.input * 2), Workflow("parent")

    @parent.step
    def numbers():
        return list(range(6))

    @parent.map(over=numbers)
    def each(ctx, number):
        return ctx.run_sync(child, number).result("only")

    assert (await (await either(parent, child))()).result(each) == list(range(0, 12, 2))


def call_from_a_process(ctx):
    ctx.run_sync("child")


async def test_a_process_is_told_that_it_cannot_run_a_child():
    with pytest.raises(RunFailed, match="no executor"):
        await one_step("parent", call_from_a_process, executor="process").run()


async def test_cancelling_a_run_with_no_store_leaves_no_task_of_its_children():
    began, before = asyncio.Event(), asyncio.all_tasks()

    async def descend(ctx):
        if not ctx.input:
            began.set()
            await for_ever()
        await ctx.run(nested, ctx.input - 1)

    nested = one_step("nested", descend)
    running = asyncio.ensure_future(nested.run(3))
    await began.wait()
    running.cancel()
    await asyncio.wait([running])
    assert asyncio.all_tasks() == before


async def test_a_cancel_reaches_a_child_on_another_worker_and_a_resume_resumes_it(crew):
    children, go = [], asyncio.Event()

    async def work(ctx):
        children.append(ctx.run_id)
        await go.wait()
        return WORKER.get()

    async def call(ctx):
        return (await ctx.run("child")).result("only")

    await crew.worker(one_step("child", work), name="far")
    engine = await crew.worker(one_step("parent", call), name="near")
    run = await engine.start("parent")
    await until(lambda: children)
    await reason_with(children[0], run, "only")
    assert await run.cancel()
    assert (await run.wait(60)).status == "cancelled"
    assert (await (await engine.get(children[0])).state()).status == "cancelled"
    go.set()
    await run.resume()
    assert (await completed([run]))[0].result("only") == "far"
    assert len(children) == 2 and len(set(children)) == 1


async def test_cancelling_a_parked_child_fails_its_parent(alone):
    child = Workflow("child")
    child.wait_for("approval")

    async def call(ctx):
        await ctx.run(child)

    engine = await alone.worker(one_step("parent", call), child)
    run = await engine.start("parent")

    async def found():
        return (await engine.list_runs(workflow="child")).items

    assert await (await engine.get((await until(found))[0].id)).cancel()
    state = await run.wait(60)
    assert state.status == "failed" and "cancelled" in state.steps["only"].error.message


async def test_a_worker_for_its_own_runs_takes_their_children_over_too(crew):
    calls = []

    async def work(ctx):
        calls.append(ctx.run_id)
        return await for_ever() if len(calls) == 1 else WORKER.get()

    async def call(ctx):
        return (await ctx.run(child)).result("only")

    child, parent = one_step("child", work), one_step("parent", call)
    first = await crew.worker(parent, worker="own")
    await first.start(parent, id="same")
    await until(lambda: calls)
    await first._stop_worker()
    second = await crew.worker(parent, name="second", worker="own")
    assert (await second.run(parent, id="same")).result("only") == "second"
    assert len(calls) == 2 and len(set(calls)) == 1
