import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from unittest.mock import AsyncMock

import pytest

from fanin import Cron, DefinitionError, FaninError, InvalidInput, Retry, RunFailed, Step, Workflow, testing


@dataclass
class Receipt:
    cents: int


def shop(**options):
    workflow = Workflow("shop", **options)

    @workflow.step(retry=Retry(3, delay=3600, jitter=False, backoff=1), executor="thread", queue="payments")
    def charge() -> Receipt:
        raise ConnectionError("the real thing")

    @charge.undo
    def refund():
        raise ConnectionError("the real refund")

    @workflow.step
    async def ship(ctx) -> int:
        return ctx.result(charge).cents

    return workflow


def approval(timeout=None):
    workflow = Workflow("approval")
    workflow.wait_for("ok", type=bool, timeout=timeout)
    return workflow


def test_a_replacement_keeps_the_return_annotation():
    state = testing.run_sync(shop(), replace={"charge": lambda: Receipt(5)})
    assert (state.result("charge"), state.result("ship")) == (Receipt(5), 5)


def test_a_replacement_that_breaks_the_annotation_fails():
    with pytest.raises(RunFailed) as failure:
        testing.run_sync(shop(), replace={"charge": lambda: "five"})
    assert failure.value.state.error.type == "EncodingError"


def test_the_original_is_neither_changed_nor_frozen():
    workflow = shop()
    testing.run_sync(workflow, replace={workflow.steps[0]: lambda: Receipt(5)})
    workflow.sleep("more", 1)
    with pytest.raises(ConnectionError):
        workflow.steps[0]()


def test_retries_are_skipped_through_and_the_cause_is_kept():
    with pytest.raises(RunFailed) as failure:
        testing.run_sync(shop())
    assert isinstance(failure.value.__cause__, ConnectionError)
    assert failure.value.state.duration == pytest.approx(7200, abs=60)


async def test_from_an_async_test_with_mocks_and_a_replaced_undo():
    refund, ship = AsyncMock(), AsyncMock(side_effect=KeyError("stock"))
    with pytest.raises(RunFailed) as failure:
        await testing.run(shop(), replace={"charge": lambda: Receipt(5), "ship": ship}, undos={"charge": refund})
    assert failure.value.state.steps["charge"].status == "undone"
    refund.assert_awaited_once()


async def test_cancelling_the_call_stops_the_run():
    loop, began, stopped = asyncio.get_running_loop(), asyncio.Event(), []

    async def endless():
        loop.call_soon_threadsafe(began.set)
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(True)

    task = asyncio.create_task(testing.run(Workflow("w", [Step("s", endless)])))
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert stopped


@testing.virtual_time
async def test_on_a_virtual_loop_it_runs_in_place():
    workflow = Workflow("w")
    workflow.sleep("nap", 500)
    await testing.run(workflow)
    assert asyncio.get_running_loop().time() == pytest.approx(500, abs=0.01)


def test_signals_come_at_once_or_later():
    assert testing.run_sync(approval(60), signals={"ok": True}).result("ok") is True
    state = testing.run_sync(approval(60), signals={"ok": testing.later(59, False)})
    assert (state.result("ok"), state.duration) == (False, pytest.approx(59))
    with pytest.raises(RunFailed, match="no signal came"):
        testing.run_sync(approval(60), signals={"ok": testing.later(61, True)})


@pytest.mark.parametrize("signals", [{"okk": True}, {"ok": "yes"}])
def test_a_wrong_signal_is_refused(signals):
    with pytest.raises(InvalidInput):
        testing.run_sync(approval(), signals=signals)


def test_a_run_that_can_never_end_says_why():
    with pytest.raises(FaninError, match=r'never end.*signal "ok"'):
        testing.run_sync(approval())


def test_schedules_and_chains_stay_quiet():
    calls = []
    workflow = Workflow("w", [Step("s", lambda: calls.append(1))], schedule=Cron("@daily"), on_success="absent")
    workflow.sleep("month", timedelta(days=30))
    state = testing.run_sync(workflow, start=datetime(2030, 1, 1, tzinfo=UTC))
    assert (calls, state.ended_at.date().isoformat()) == ([1], "2030-01-31")


def test_a_child_can_have_replaced_handlers():
    child = shop()

    async def parent(ctx):
        return (await ctx.run(child)).result("ship")

    stand_in = testing.replace(child, {"charge": lambda: Receipt(7)})
    assert testing.run_sync(Workflow("w", [Step("s", parent)]), workflows=[stand_in]).result("s") == 7


@pytest.mark.parametrize(
    ("workflow", "options", "message"),
    [
        (shop(), {"replace": {"chrage": print}}, 'Did you mean "charge"'),
        (shop(), {"replace": {"charge": 5}}, "must be a function"),
        (shop(), {"undos": {"ship": print}}, "no undo"),
        (approval(), {"replace": {"ok": print}}, "no handler"),
    ],
)
def test_a_wrong_replacement_is_refused(workflow, options, message):
    with pytest.raises(DefinitionError, match=message):
        testing.run_sync(workflow, **options)
