"""Seeing where steps run, how many run at once, and what a worker asks of its store."""

import asyncio
from collections import Counter
from contextlib import contextmanager
from contextvars import ContextVar

from fanin import Workflow
from tests.support.waiting import until

WORKER = ContextVar("worker", default=None)


class Gauge:
    def __init__(self):
        self.now = Counter()
        self.peak = Counter()

    @contextmanager
    def inside(self, *keys):
        self.now.update(keys)
        self.peak |= self.now
        try:
            yield
        finally:
            self.now.subtract(keys)


def mapping(handler, items, **options):
    workflow = Workflow("mapping")

    @workflow.step
    async def source():
        return list(items)

    workflow.map(over=source, name="each", **options)(handler)
    return workflow


def batches_of(engine):
    """A list that gains each batch which the engine commits from now on."""
    store, batches = engine._link.store, []
    commit = store.commit

    async def recording(batch):
        batches.append(batch)
        return await commit(batch)

    store.commit = recording
    return batches


async def completed(runs):
    states = await asyncio.gather(*(run.wait(90) for run in runs))
    assert [state.error for state in states if state.status != "completed"] == []
    return states


async def reason_with(text, run, step):
    async def reason():
        found = (await run.state()).steps[step].reason or ""
        return text in found and found

    return await until(reason)


async def for_ever():
    await asyncio.Event().wait()
