"""Runs that format 1 stored must open, whole, in every later release. Never write its two .sql files again."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from fanin import Context, Engine, Retry, Workflow

TESTS = Path(__file__).parent.parent


@dataclass
class Order:
    amounts: list[int]


def shop(calls):
    """The stored runs were made with this graph, while "ship" raised for a total of 0."""
    workflow = Workflow("shop", input=Order)

    @workflow.step
    async def amounts(ctx: Context[Order]) -> list[int]:
        calls.append("amounts")
        return ctx.input.amounts

    @workflow.map(over=amounts)
    async def taxed(ctx, item) -> int:
        calls.append("taxed")
        return item * 2

    @workflow.step(depends_on=[taxed])
    async def charge(ctx) -> Order:
        calls.append("charge")
        ctx.log.warning("charging")
        ctx.set_payload({"total": sum(ctx.result(taxed))})
        return Order(ctx.result(taxed))

    @charge.undo
    async def refund():
        calls.append("refund")

    approve = workflow.wait_for("approve", type=bool, depends_on=[charge])

    @workflow.step(depends_on=[approve, charge], retry=Retry(2, delay=0))
    async def ship(ctx) -> Order:
        calls.append("ship")
        return ctx.result(charge)

    return workflow


@pytest.fixture
def old_store(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        for script in ("stores/sqlite_format_1.sql", "engine/runs_in_format_1.sql"):
            db.executescript((TESTS / script).read_text())
    return f"sqlite:///{tmp_path}/old.db"


async def test_ended_runs_read_as_they_did(old_store):
    async with Engine(old_store, worker=False) as engine:
        completed, failed = [await (await engine.get(id)).state() for id in ("completed", "failed")]
    assert (completed.status, completed.result("ship")) == ("completed", {"amounts": [2, 4]})
    assert completed.payload == {"amounts": [1, 2], "total": 6}
    assert (failed.status, failed.steps["charge"].status, failed.steps["ship"].attempts) == ("failed", "undone", 2)
    assert failed.error.message == "nothing to ship"


async def test_unfinished_runs_go_on_without_repeating_a_stored_step(old_store):
    calls = []
    async with Engine(old_store, workflows=[shop(calls)]) as engine:
        assert (await (await engine.get("unstarted")).wait()).result("ship") == Order([10])
        waiting, failed = await engine.get("waiting"), await engine.get("failed")
        assert calls == ["amounts", "taxed", "charge", "ship"]
        calls.clear()
        await waiting.signal("approve", True)
        assert (await waiting.wait()).result("ship") == Order([6, 8])
        await failed.resume()
        await failed.signal("approve", True)
        assert (await failed.wait()).status == "completed"
    assert calls == ["ship", "charge", "ship"]
