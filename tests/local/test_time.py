"""Retries, timeouts, abandoned attempts and timers."""

import asyncio
import subprocess
import sys
import threading
from datetime import timedelta
from itertools import pairwise

import pytest

from fanin import Fatal, Retry, RetryAfter, Step, Workflow
from fanin.runtime.execution import attempt
from fanin.testing import virtual_time
from tests.local.sketch import now, run_steps, statuses


async def delays(retry, error=ValueError, **options):
    times = []

    async def handler():
        times.append(now())
        raise error()

    await run_steps(Step("a", handler, retry=retry), **options)
    return [round(later - earlier, 3) for earlier, later in pairwise(times)]


@pytest.mark.parametrize(
    ("retry", "expected"),
    [
        (None, []),
        (Retry(1), []),
        (Retry(jitter=False), [1, 2]),
        (Retry(9, jitter=False), [1, 2, 4, 8, 16, 32, 60, 60]),
        (Retry(4, delay=timedelta(seconds=2), backoff=3, max_delay=10, jitter=False), [2, 6, 10]),
        (Retry(2, delay=3600, jitter=False), [3600]),
        (Retry(1200, delay=0), [0] * 1199),
        (Retry(2, jitter=False, on=(KeyError, ValueError)), [1]),
        (Retry(on=KeyError), []),
        (Retry(2, jitter=False, on=lambda error: isinstance(error, ValueError)), [1]),
        (Retry(on=lambda error: False), []),
    ],
)
@virtual_time
async def test_the_waits_between_attempts(retry, expected):
    assert await delays(retry) == expected


@virtual_time
async def test_jitter_spreads_the_waits_below_the_delay():
    waits = await delays(Retry(30, delay=10, backoff=1))
    assert len(set(waits)) > 10 and all(5 <= wait <= 10 for wait in waits)


@virtual_time
async def test_a_steps_own_retry_replaces_the_workflows():
    default = Retry(2, jitter=False)
    assert (await delays(None, step_retry=default), await delays(Retry(1), step_retry=default)) == ([1], [])


@virtual_time
async def test_fatal_is_not_retried():
    assert await delays(Retry(on=lambda error: True), Fatal) == []


async def test_a_predicate_that_raises_fails_the_step_and_shows_both_errors(s):
    state = await run_steps(s.failing("a", retry=Retry(on=lambda error: error.code == 503)))
    assert state.error.type == "AttributeError" and "a broke" in state.error.traceback


@virtual_time
async def test_attempts_count_from_one_and_share_a_key():
    contexts = []

    async def handler(ctx):
        contexts.append(ctx)
        if len(contexts) < 3:
            raise ValueError

    workflow = Workflow("w", [Step("a", handler, retry=Retry()), Step("b", handler)])
    state, _ = await workflow.run(), await workflow.run()
    assert [ctx.attempt for ctx in contexts] == [1, 2, 3, 1, 1, 1]
    keys = [ctx.idempotency_key for ctx in contexts]
    assert (len(set(keys[:3])), len(set(keys))) == (1, 4)
    assert (state.steps["a"].attempts, state.steps["a"].error, len(state.steps["a"].history)) == (3, None, 3)


@virtual_time
async def test_retry_after_spends_no_attempt():
    async def handler(ctx):
        if now() < 50:
            raise RetryAfter(timedelta(seconds=10))
        return now(), ctx.attempt

    state = await run_steps(Step("a", handler))
    assert (state.result("a"), state.steps["a"].attempts) == ((50, 1), 1)


@virtual_time
async def test_a_step_that_waits_for_a_retry_holds_no_slot(s):
    flaky = s.failing("flaky", retry=Retry(2, delay=30, jitter=False), allow_failure=True)
    run = Workflow("w", [flaky, s.step("other", takes=5)], parallel=True).start(concurrency=1)
    await asyncio.sleep(1)
    state = await run.state()
    assert (statuses(state), state.active_steps) == ("running: flaky=waiting other=running", ["other"])
    assert state.steps["flaky"].reason.startswith("waiting to retry at")
    await run.wait()


@virtual_time
async def test_a_timeout_bounds_each_attempt_and_is_retried(s):
    state = await run_steps(s.step("a", takes=60, timeout=timedelta(seconds=5), retry=Retry(2, jitter=False)))
    assert (s.cancelled, now(), state.steps["a"].attempts) == (["a", "a"], pytest.approx(11, abs=0.5), 2)
    assert (state.error.type, state.error.message) == ("TimeoutError", "timed out after 5 s")
    assert "await asyncio.sleep(takes)" in state.error.traceback


@virtual_time
async def test_step_timeout_is_the_default_and_a_wait_for_a_slot_does_not_count(s):
    steps = s.step("own", takes=8, timeout=10), s.step("quick", takes=4), s.step("slow", takes=8)
    state = await run_steps(*steps, step_timeout=5, parallel=True, concurrency=1)
    assert statuses(state) == "failed: own=done quick=done slow=failed"


@virtual_time
async def test_a_late_return_after_a_timeout_changes_nothing(s):
    async def late(ctx):
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            s.cancelled.append(ctx.cancelled)
            await asyncio.sleep(2)
        ctx.set_payload({"late": True})

    state = await run_steps(Step("a", late, timeout=1, on_failure="h"), s.step("h"), s.step("b", depends_on=["a"]))
    assert (statuses(state), state.payload, s.cancelled) == ("completed: a=failed h=done b=blocked", {}, [True])


@virtual_time
async def test_a_retry_waits_for_the_attempt_before_it():
    starts = []

    async def reluctant():
        starts.append(now())
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(3)

    await run_steps(Step("a", reluctant, timeout=1, retry=Retry(2, delay=0)))
    assert starts == pytest.approx([0, 4], abs=0.5)


@virtual_time
async def test_an_attempt_that_will_not_stop_is_abandoned_after_five_seconds(s, caplog):
    async def stubborn():
        while now() < 100:
            try:  # noqa: SIM105
                await asyncio.sleep(10)
            except asyncio.CancelledError:
                pass

    state = await run_steps(Step("a", stubborn, timeout=1, retry=Retry()), s.step("tidy", always=True))
    assert (statuses(state), now()) == ("failed: a=failed tidy=done", pytest.approx(6, abs=0.5))
    await asyncio.sleep(200)
    assert (state.steps["a"].attempts, state.steps["a"].status) == (1, "failed")
    assert [(record.step, "abandoned" in record.message) for record in caplog.records] == [("a", True)]


def test_run_sync_returns_and_the_program_exits_despite_abandoned_attempts():
    script = """
import asyncio, threading
from fanin import Step, Workflow
from fanin.runtime.execution import attempt
attempt.GRACE = 0.05
async def stubborn():
    while True:
        try:
            await asyncio.sleep(1000)
        except asyncio.CancelledError:
            pass
handlers = {"task": stubborn, "thread": lambda: threading.Event().wait()}
steps = [Step(name, handler, timeout=0.05, allow_failure=True) for name, handler in handlers.items()]
print(Workflow("w", steps).run_sync().status)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30)
    assert (ended.returncode, ended.stdout) == (0, "completed\n")
    assert all("abandoned" in line for line in ended.stderr.splitlines())


async def test_a_thread_fails_on_time_learns_of_it_and_its_result_is_dropped(s):
    release, returned, seen = threading.Event(), threading.Event(), []

    def blocking(ctx):
        seen.append(ctx.cancelled)
        release.wait(30)
        seen.append(ctx.cancelled)
        ctx.set_payload({"late": True})
        returned.set()

    state = await run_steps(
        Step("a", blocking, timeout=0.5, on_failure="h"), s.step("h"), s.step("b", depends_on=["a"])
    )
    assert seen == [False]
    release.set()
    await asyncio.to_thread(returned.wait, 30)
    assert (statuses(state), state.payload, seen) == ("completed: a=failed h=done b=blocked", {}, [False, True])


async def test_a_thread_that_will_not_stop_is_not_retried(monkeypatch, caplog):
    monkeypatch.setattr(attempt, "GRACE", 0.05)
    release = threading.Event()
    state = await run_steps(Step("a", lambda: release.wait(30), timeout=0.5, retry=Retry(delay=0)))
    release.set()
    assert (state.error.type, state.steps["a"].attempts) == ("TimeoutError", 1) and "abandoned" in caplog.text


async def test_a_threads_retry_never_overlaps_it():
    story = []

    def handler(ctx):
        story.append(f"start {ctx.attempt}")
        while ctx.attempt == 1 and not ctx.cancelled:
            threading.Event().wait(0.01)
        threading.Event().wait(0.05 * (ctx.attempt == 1))
        story.append(f"end {ctx.attempt}")

    await run_steps(Step("a", handler, timeout=0.5, retry=Retry(5, delay=0)))
    assert story[:4] == ["start 1", "end 1", "start 2", "end 2"]


@virtual_time
async def test_a_timer_holds_no_slot(s):
    workflow = Workflow("w", [s.step("a", takes=1), s.step("b", depends_on=["nap"]), s.step("c", depends_on=["a"])])
    nap = workflow.sleep("nap", timedelta(hours=1), depends_on=["a"])
    run = workflow.start(concurrency=1)
    await asyncio.sleep(10)
    assert statuses(await run.state()) == "running: a=done b=pending c=done nap=waiting"
    assert ((await run.wait()).result(nap), s.starts["b"]) == (None, 3601)


@virtual_time
async def test_a_timer_takes_its_turn_in_a_sequence_and_a_failure_ends_it(s):
    sequence = Workflow("w", [s.step("a", takes=1)])
    sequence.sleep("nap", 10)
    sequence.sleep("blink", 0)
    assert (await sequence.run()).duration == 11
    doomed = Workflow("w", [s.failing("bad", takes=1)], parallel=True)
    doomed.sleep("nap", 10)
    assert (statuses(await doomed.start().wait()), now()) == ("failed: bad=failed nap=cancelled", 12)
