"""Shared limits, with no store, on one worker and on several."""

import asyncio
import threading
import time
from collections import Counter
from itertools import permutations

import pytest

from fanin import Limit, Retry, RunFailed, Step, Workflow
from tests.support.waiting import until
from tests.workers.watching import WORKER, Gauge, batches_of, completed, for_ever, mapping, reason_with


def most_within(period, times):
    """Handlers are called a moment after their start counts, so the period is taken a little short."""
    return max(sum(first <= other < first + 0.9 * period for other in times) for first in times)


async def test_concurrency_is_reached_and_never_exceeded(either):
    gauge, full = Gauge(), asyncio.Event()

    async def work(ctx, item):
        with gauge.inside("db"):
            if gauge.now["db"] == 3:
                full.set()
            await full.wait()
            await asyncio.sleep(0.001)

    run = await either(mapping(work, range(15), limits=[Limit("db", concurrency=3)]))
    await asyncio.gather(run(), run(), run())
    assert gauge.peak["db"] == 3


async def test_a_rate_holds_in_every_window(either):
    times = []

    async def work(ctx, item):
        times.append(time.time())

    run = await either(mapping(work, range(8), limits=[Limit("api", rate=4, per=0.15)]))
    await asyncio.gather(run(), run())
    assert len(times) == 16 and most_within(0.15, times) <= 4


async def test_one_name_can_have_a_rate_for_each_of_two_periods(either):
    times = []

    async def work(ctx, item):
        times.append(time.time())

    limits = [Limit("two", rate=2, per=0.1), Limit("two", rate=4, per=0.4)]
    await (await either(mapping(work, range(6), limits=limits)))()
    assert most_within(0.1, times) <= 2 and most_within(0.4, times) <= 4


async def test_each_key_has_a_limit_of_its_own(either):
    gauge, all_in = Gauge(), asyncio.Barrier(3)

    async def work(ctx, item):
        with gauge.inside(item):
            await all_in.wait()

    await (await either(mapping(work, "aaabbbccc", limits=[Limit("tenant", concurrency=1, key=lambda _, i: i)])))()
    assert gauge.peak == {"a": 1, "b": 1, "c": 1}


async def test_steps_that_need_several_limits_in_any_order_never_deadlock(either):
    gauge = Gauge()

    def step(names):
        async def work():
            with gauge.inside(*names):
                await asyncio.sleep(0.001)

        return Step("".join(names), work, depends_on=[], limits=[Limit(name, concurrency=1) for name in names])

    run = await either(Workflow("pairs", [step(names) for names in permutations("abcd", 2)]))
    await asyncio.gather(run(), run())
    assert gauge.peak == dict.fromkeys("abcd", 1)


@pytest.mark.parametrize("ending", ["failure", "timeout"])
async def test_a_permit_is_free_during_a_retry_delay(either, ending):
    other_ran, limits, workflow = asyncio.Event(), [Limit("db", concurrency=1)], Workflow("retries")

    @workflow.step(depends_on=[], limits=limits, priority=1, timeout=0.05, retry=Retry(1000, delay=0.05, backoff=1))
    async def flaky():
        if not other_ran.is_set():
            await for_ever() if ending == "timeout" else 1 / 0

    @workflow.step(depends_on=[], limits=limits)
    async def other():
        other_ran.set()

    assert (await (await either(workflow))()).steps["flaky"].attempts > 1


async def test_a_key_that_raises_fails_its_step(either):
    limit = Limit("tenant", concurrency=1, key=lambda ctx: ctx.payload["tenant"])
    run = await either(Workflow("keyed", [Step("only", lambda: 1, limits=[limit])]))
    with pytest.raises(RunFailed, match="KeyError"):
        await run({})
    await run({"tenant": 1})


async def test_a_thousand_urgent_steps_on_a_full_limit_delay_no_other_step(either):
    others_ran, limits = asyncio.Event(), [Limit("db", concurrency=1)]

    async def urgent():
        await others_ran.wait()

    async def other():
        others_ran.set()
        raise ValueError("enough")

    steps = [Step(f"urgent-{n}", urgent, depends_on=[], priority=9, limits=limits) for n in range(1000)]
    with pytest.raises(RunFailed, match="enough"):
        await (await either(Workflow("crowd", [*steps, Step("other", other, depends_on=[])]), concurrency=2))()


@pytest.mark.parametrize("concurrency", [1, None])
async def test_steps_get_a_limit_in_order_of_priority(either, concurrency):
    order, limits = [], [Limit("db", concurrency=1)]

    async def note(ctx):
        order.append(int(ctx.step))
        await asyncio.sleep(0)

    steps = [Step(str(n), note, depends_on=[], priority=n, limits=limits) for n in (2, 0, 4, 1, 3)]
    await (await either(Workflow("ranked", steps), concurrency=concurrency))()
    assert order == [4, 3, 2, 1, 0]


def test_runs_with_no_store_share_a_limit_across_threads():
    gauge, lock = Gauge(), threading.Lock()

    async def work(ctx, item):
        with lock:
            (inside := gauge.inside("db")).__enter__()
        await asyncio.sleep(0.001)
        with lock:
            inside.__exit__(None, None, None)

    workflow, states = mapping(work, range(20), limits=[Limit("threads", concurrency=2)]), []
    workflow.validate()
    threads = [threading.Thread(target=lambda: states.append(workflow.run_sync())) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(states) == 4 and gauge.peak["db"] == 2


async def test_a_cancelled_run_with_no_store_passes_its_turn_on():
    go = asyncio.Event()
    workflow = Workflow("turns", [Step("only", go.wait, limits=[Limit("turns", concurrency=1)])])
    holder, quitter, last = (asyncio.ensure_future(workflow.run()) for _ in range(3))
    await asyncio.sleep(0)
    go.set()
    quitter.cancel()
    assert [state.status for state in await asyncio.gather(holder, last)] == ["completed"] * 2


async def test_three_workers_share_the_limits(crew):
    gauge, times, seen = Gauge(), [], Counter()

    async def work(ctx):
        times.append(time.time())
        seen[WORKER.get()] += 1
        with gauge.inside("db", ctx.input % 2):
            await asyncio.sleep(0.005)

    limits = [Limit("db", concurrency=3, rate=15, per=0.2), Limit("half", concurrency=2, key=lambda c: c.input % 2)]
    engines = await crew.several(3, Workflow("shared", [Step("only", work, limits=limits)]))
    started = await asyncio.gather(*(engine.start_many("shared", range(20)) for engine in engines))
    await completed([run for runs in started for run in runs])
    assert gauge.peak["db"] <= 3 and gauge.peak[0] <= 2 and gauge.peak[1] <= 2
    assert len(times) == 60 and most_within(0.2, times) <= 15
    assert len(seen) > 1


async def test_a_busy_worker_lets_another_have_a_turn(crew):
    limits, done = [Limit("db", concurrency=1)], []

    async def work(ctx, item):
        await asyncio.sleep(0.01)
        done.append(item)

    busy = await crew.worker(mapping(work, range(10_000), limits=limits))
    other = await crew.worker(Workflow("other", [Step("only", lambda: None, limits=limits)]))
    await busy.start("mapping")
    await until(lambda: done)
    await completed([await other.start("other")])
    assert len(done) < 10_000


async def test_a_waiting_step_says_who_holds_the_limit_and_does_not_poll(crew):
    go, limits = asyncio.Event(), [Limit("db", concurrency=1)]
    first = await crew.worker(Workflow("first", [Step("holder", go.wait, limits=limits)]))
    second = await crew.worker(Workflow("second", [Step("waiter", go.wait, limits=limits)]))
    holder = await first.start("first")
    await until(lambda: first._worker.runs[holder.id].attempts)
    waiter = await second.start("second")
    reason = await reason_with("held by", waiter, "waiter")
    assert reason == f'waiting for the concurrency limit "db", held by "holder" of run {holder.id}'
    batches, began = batches_of(second), time.monotonic()
    await asyncio.sleep(0.3)
    assert len(batches) <= 4 + 2 * (time.monotonic() - began)
    go.set()
    await completed([holder, waiter])
    assert not first._worker.gates.gates


async def test_the_items_of_a_limited_map_spread_up_to_the_limit(crew):
    gauge, full = Gauge(), asyncio.Event()

    async def work(ctx, item):
        with gauge.inside("db"):
            if gauge.now["db"] == 5:
                full.set()
            await full.wait()
            await asyncio.sleep(0.01)

    engines = await crew.several(3, mapping(work, range(30), limits=[Limit("db", concurrency=5)]), concurrency=2)
    await completed([await engines[0].start("mapping")])
    assert gauge.peak["db"] == 5


async def test_runs_behind_a_full_limit_wait_in_the_store_and_urgent_ones_go_first(alone):
    go, order = asyncio.Event(), []

    async def work(ctx):
        order.append(ctx.input)
        await go.wait()

    limited = Workflow("limited", [Step("only", work, limits=[Limit("db", concurrency=1)])])
    engine = await alone.worker(limited, Workflow("free", [Step("only", lambda: None)]), concurrency=4)
    runs = await engine.start_many(limited, range(150))
    await engine.run("free")
    await until(lambda: engine.load.runs < 50)
    await reason_with('limit "db"', runs[-1], "only")
    urgent = await engine.start(limited, "urgent", priority=1)
    await reason_with('limit "db"', urgent, "only")
    assert await runs.pop().cancel()
    go.set()
    await completed([*runs, urgent])
    assert order[:2] == [0, "urgent"] and sorted(order[2:]) == list(range(1, 149))


async def test_a_step_that_names_a_lower_bound_waits_until_few_enough_hold_the_limit(alone):
    gauge, first_ends, rest_end, seen = Gauge(), asyncio.Event(), asyncio.Event(), []

    async def hold(ctx):
        with gauge.inside("db"):
            await (rest_end if ctx.input else first_ends).wait()

    async def strict():
        seen.append(gauge.now["db"])

    workflow = Workflow("bounds", [Step("wide", hold, limits=[Limit("db", concurrency=3)])])
    narrow = Workflow("narrow", [Step("only", strict, limits=[Limit("db", concurrency=2)])])
    engine = await alone.worker(workflow, narrow)
    runs = await engine.start_many(workflow, range(3))
    await until(lambda: gauge.now["db"] == 3)
    runs.append(await engine.start(narrow))
    await reason_with("held by", runs[-1], "only")
    first_ends.set()
    await completed(runs[:1])
    rest_end.set()
    assert (await completed(runs))[-1].steps["only"].attempts == 1
    assert len(seen) == 1 and seen[0] < 2


async def test_a_worker_that_passes_a_permit_on_spends_one_commit_on_each_step(alone):
    async def work(ctx, item): ...

    engine = await alone.worker(mapping(work, range(40), limits=[Limit("db", concurrency=1)]))
    batches = batches_of(engine)
    await engine.run("mapping")
    assert len(batches) < 50


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_runs_behind_many_full_keys_wait_in_the_store_too(alone):
    go = asyncio.Event()
    limits = [Limit("tenant", concurrency=1, key=lambda ctx: ctx.input % 10)]
    engine = await alone.worker(Workflow("tenants", [Step("only", go.wait, limits=limits)]), concurrency=20)
    engine._worker.most_runs = 4
    runs = await engine.start_many("tenants", range(100))
    await reason_with('limit "tenant" for "9"', runs[-1], "only")
    await until(lambda: engine.load.runs <= 20)
    go.set()
    await completed(runs)


async def test_steps_from_a_queue_that_wait_for_a_limit_leave_their_worker_free_for_others(crew, monkeypatch):
    monkeypatch.setattr("fanin.runtime.durable.guests._MOST_FROM_A_LANE", 10)
    go = asyncio.Event()

    async def work(ctx, item):
        await go.wait()

    limited = mapping(work, range(60), queue="gpu", limits=[Limit("db", concurrency=1)])
    other = Workflow("other", [Step("only", lambda: None, queue="gpu")])
    owner = await crew.worker(limited, other)
    taker = await crew.worker(limited, other, queues=["gpu"], concurrency=3)
    run = await owner.start(limited)
    await until(lambda: len(taker._worker.guests.seated) >= 10)
    await owner.run(other)
    assert len(taker._worker.guests.seated) < 15
    go.set()
    await completed([run])


async def test_the_items_of_a_map_say_which_item_holds_their_key(alone):
    async def work(ctx, item):
        await for_ever()

    limits = [Limit("tenant", concurrency=1, key=lambda ctx, item: item)]
    run = await (await alone.worker(mapping(work, "abab", limits=limits))).start("mapping")

    async def reasons():
        found = [item.reason or "" for item in (await run.state()).steps["each"].items[2:]]
        return found and all("held by" in reason for reason in found) and found

    assert await until(reasons) == [
        f'waiting for the concurrency limit "tenant" for "{key}", held by "each[{index}]" of run {run.id}'
        for index, key in enumerate("ab")
    ]


async def test_a_worker_that_loses_its_lease_loses_no_slot_and_no_waiting_step(crew):
    done, limits = set(), [Limit("db", concurrency=2), Limit("api", rate=1000)]

    async def work(ctx, item):
        await asyncio.sleep(0.001)
        done.add(item)

    engine = await crew.worker(mapping(work, range(60), limits=limits), concurrency=3)
    run = await engine.start("mapping")
    await until(lambda: done)
    assert await engine._link.store.evict(engine._worker.membership.id)
    await completed([run])
    assert done == set(range(60)) and engine.load.busy == 0


async def test_a_permit_that_goes_with_its_worker_is_noticed_without_the_slow_poll(crew, monkeypatch):
    monkeypatch.setattr("fanin.runtime.durable.link.SLOW_POLL", 3600)
    limits = [Limit("db", concurrency=1)]
    first = await crew.worker(Workflow("first", [Step("holder", for_ever, limits=limits)]))
    second = await crew.worker(Workflow("second", [Step("waiter", lambda: None, limits=limits)]))
    holder = await first.start("first")
    await until(lambda: first._worker.runs[holder.id].attempts)
    await reason_with("held by", waiter := await second.start("second"), "waiter")
    first._worker.gates.free = lambda holder, needs: None  # As if it had been granted just as the worker left.
    await first._stop_worker()
    await completed([waiter])


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_a_backlog_that_polls_leaves_room_for_urgent_runs_and_other_limits(alone, monkeypatch):
    monkeypatch.setattr("fanin.runtime.durable.parking._SHORTEST_PAUSE", 3600)
    monkeypatch.setattr("fanin.runtime.durable.parking._LONGEST_PAUSE", 3600)
    go = asyncio.Event()
    # Its timeout keeps this workflow's runs out of an overflow lane.
    backlog = Workflow("backlog", [Step("only", go.wait, limits=[Limit("db", concurrency=1)])], timeout=7200)
    other = Workflow("other", [Step("only", lambda: None, limits=[Limit("api", concurrency=1)])])
    engine = await alone.worker(backlog, other, concurrency=10)
    engine._worker.most_runs = 20
    runs = await engine.start_many(backlog, range(200))
    await reason_with('limit "db"', runs[-1], "only")
    await completed(await engine.start_many(other, range(10)))
    urgent = [await engine.start(backlog, priority=1) for _ in range(5)]
    await reason_with('limit "db"', urgent[-1], "only")
    go.set()
    await completed(urgent)
