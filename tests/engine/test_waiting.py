"""Waiting in turn for many runs that have already ended."""

import asyncio
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

from fanin import Context, Engine, StoreError, Workflow
from fanin.runtime.durable import endings


def echo(width=1):
    workflow = Workflow("echo")

    @workflow.step
    async def say(ctx: Context) -> str:
        if ctx.input == 7:
            raise ValueError("not seven")
        return str(ctx.input) * width

    return workflow


async def until_ended(engine, runs):
    """Other handles wait, so those that started the runs still have to."""
    others = [await engine.get(run.id) for run in runs]
    await asyncio.gather(*(other.wait() for other in others))


async def test_runs_started_together_share_reads_and_each_gets_its_own_state(worker, client):
    async with worker(workflows=[echo()]) as serving, client() as starting:
        runs = await starting.start_many("echo", range(300))
        await until_ended(serving, runs)
        store = starting._link.store
        with patch.object(store, "read", wraps=store.read) as read:
            states = [await run.wait() for run in runs]
    assert [state.result("say", None) for state in states] == [None if n == 7 else str(n) for n in range(300)]
    assert states[7].status == "failed"
    assert 0 < read.call_count < 20


async def test_large_runs_are_not_read_ahead(worker, client):
    async with worker(workflows=[echo(2**20)]) as serving, client() as starting:
        runs = await starting.start_many("echo", range(4))
        await until_ended(serving, runs)
        store = starting._link.store
        with patch.object(store, "read", wraps=store.read) as read:
            for run in runs:
                await run.wait()
    assert [len(call.args[0]) for call in read.call_args_list] == [1] * 4


async def test_a_run_that_was_read_ahead_and_then_resumed_is_waited_for_again(worker, client):
    async with worker(workflows=[echo()]) as serving, client() as starting:
        runs = await starting.start_many("echo", range(3))
        await until_ended(serving, runs)
        await runs[0].wait()
        await runs[1].wait()
        first = await runs[2].state()
        await (await starting.get(runs[2].id)).resume(from_step="say")
        assert (await runs[2].wait()).steps["say"].started_at > first.steps["say"].started_at


def test_the_oldest_endings_make_room():
    recent, size = endings.RecentEndings(), endings.MOST_BYTES // 10
    for number in range(25):
        recent.keep(str(number), number, size)
    assert [recent.take(run) for run in ("0", "14", "24", "24")] == [None, None, 24, None]


async def test_waiting_for_a_run_whose_journal_is_gone_says_so(tmp_path):
    async with Engine(f"sqlite:///{tmp_path}/fanin.db") as engine:
        state = await engine.run(echo(), 1)
        with closing(sqlite3.connect(tmp_path / "fanin.db", autocommit=True)) as db:
            db.execute("DELETE FROM journal")
        with pytest.raises(StoreError, match="cannot be read"):
            await (await engine.get(state.id)).wait(30)
