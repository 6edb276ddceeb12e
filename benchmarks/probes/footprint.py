"""A worker's memory and CPU, seen from outside, while the store holds far more than it should load."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from itertools import batched
from time import perf_counter

import psutil

from benchmarks.probes import history
from benchmarks.probes.site import MB, Site, until
from benchmarks.probes.workers import cpu_seconds, workers
from benchmarks.probes.workflows import approval, counted, one_step
from benchmarks.results import Figure
from fanin import Engine, Step, Workflow

FLAT_MB = 10
"""Growth up to this is put down to caches and the allocator."""
IDLE_SECONDS = 4


def _definitions() -> list[Workflow]:
    async def stay() -> None:
        await asyncio.Event().wait()

    timer = Workflow("timer")
    timer.sleep("day", 86_400)
    return [Workflow("slow", [Step("stay", stay)]), timer, approval()]


def _memory(worker: psutil.Process) -> float:
    return float(worker.memory_info().rss / MB)


async def _idle_percent(worker: psutil.Process) -> float:
    await asyncio.sleep(0.5)
    before = cpu_seconds(worker)
    await asyncio.sleep(IDLE_SECONDS)
    return (cpu_seconds(worker) - before) / IDLE_SECONDS * 100


async def backlog(site: Site) -> AsyncIterator[Figure]:
    """The worker's slots are full of steps that never end."""
    size = site.size(100_000)
    with workers(site.url, _definitions) as [worker]:
        async with Engine(site.url, worker=False) as client:
            yield Figure("Worker with nothing to do: CPU", await _idle_percent(worker), "%", at_most=1)
            await client.start_many("slow", [None] * 1000)
            await asyncio.sleep(0.5)
            before = _memory(worker)
            await client.start_many("slow", [None] * size)
            yield Figure(f"Worker with a backlog of {size:,}: CPU", await _idle_percent(worker), "%", at_most=1)
            yield Figure(f"Worker with a backlog of {size:,}: growth", _memory(worker) - before, "MB", at_most=FLAT_MB)


async def parked(site: Site) -> AsyncIterator[Figure]:
    """Half wait for a timer and half for a signal. A first burst brings the allocator to its working size."""
    size = site.size(100_000)

    async def all_taken() -> bool:
        return not await client.backlog()

    async def park(count: int) -> None:
        for name in ("timer", "approval"):
            await client.start_many(name, [None] * (count // 2))
        await until(all_taken, 0.1)

    with workers(site.url, _definitions) as [worker]:
        async with Engine(site.url, worker=False) as client:
            await park(site.size(20_000))
            before = _memory(worker)
            await park(size)
            yield Figure(f"Worker with {size:,} runs parked: CPU", await _idle_percent(worker), "%", at_most=1)
            yield Figure(f"Worker with {size:,} runs parked: growth", _memory(worker) - before, "MB", at_most=FLAT_MB)


def _steady() -> list[Workflow]:
    return [one_step()]


async def endurance(site: Site) -> AsyncIterator[Figure]:
    """The runs stay behind as history, which spares the later probes most of their filling."""
    size, name = site.size(history.LARGE), one_step().name
    readings, began = [], perf_counter()

    async def reached(count: int) -> bool:
        return await counted(client, name, "completed") >= count

    with workers(site.url, _steady, namespace=history.NAMESPACE) as [worker]:
        async with Engine(site.url, worker=False, namespace=history.NAMESPACE) as client:
            for numbers in batched(range(size), max(1, size // 100), strict=False):
                await client.start_many(name, numbers)
                await until(partial(reached, numbers[0]))
                readings.append(_memory(worker))
            await until(partial(reached, size))
            growth = max(*readings, _memory(worker)) - readings[len(readings) // 10]
    yield Figure(f"Worker over {size:,} runs: growth after the first tenth", growth, "MB", at_most=FLAT_MB)
    yield Figure(f"Worker over {size:,} runs of one step", size / (perf_counter() - began), "runs/s")
