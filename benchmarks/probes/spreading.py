"""Work that moves between workers: to share a wide run, and after a kill."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from time import perf_counter

from benchmarks.ledger import require
from benchmarks.probes.site import Site, timed, until
from benchmarks.probes.workers import workers
from benchmarks.probes.workflows import counted, mapping, one_step, require_doubled
from benchmarks.results import Figure
from fanin import Context, Engine, Step, Workflow

SHORT_LEASE = 2.0
"""For a worker that will be killed, so that the probe does not spend ten seconds waiting."""


def _wide(size: int) -> list[Workflow]:
    async def nap(ctx: Context) -> int:
        await asyncio.sleep(0.05)
        return ctx.attempt

    return [Workflow("wide", [Step(str(i), nap, depends_on=[]) for i in range(size)])]


async def wide_run(site: Site) -> AsyncIterator[Figure]:
    size, times = site.size(800), {}
    for count in (1, 4):
        namespace = f"on{count}"
        with workers(site.url, partial(_wide, size), count, concurrency=10, namespace=namespace):
            async with Engine(site.url, worker=False, namespace=namespace) as client:
                times[count], state = await timed(client.run("wide"))
        require(all(state.result(str(i)) == 1 for i in range(size)), "a step took two attempts")
    title = f"{size:,} steps of 50 ms: speed on 4 workers of 10 slots over that on one"
    yield Figure(title, times[1] / times[4], "x", at_least=3)


def _logged_map(log: Path) -> list[Workflow]:
    file = os.open(log, os.O_WRONLY | os.O_APPEND)
    return [mapping(each=lambda item: os.write(file, b"%9d\n" % item))]


async def killed_map(site: Site) -> AsyncIterator[Figure]:
    size, log = site.size(100_000), Path(site.folder) / "items.log"
    log.touch()

    async def half_done() -> bool:
        return log.stat().st_size >= size // 2 * 10

    async with Engine(site.url, worker=False) as client:
        with workers(site.url, partial(_logged_map, log), lease=SHORT_LEASE):
            run = await client.start("map", size)
            await until(half_done, 0.001)
        before_kill = len(log.read_bytes().split())
        async with Engine(site.url, workflows=_logged_map(log), lease=SHORT_LEASE) as engine:
            require_doubled((await run.wait()).result("double"), size)
            slots = engine.load.slots
    attempts = Counter(map(int, log.read_bytes().split()))
    require(len(attempts) == size, "an item never ran")
    title = f"Map of {size:,}, killed after {before_kill:,} items: those repeated"
    yield Figure(title, attempts.total() - size, "items", at_most=slots)


def _stuck() -> list[Workflow]:
    async def echo() -> None:
        await asyncio.Event().wait()

    return [Workflow("orphan", [Step("echo", echo)])]


async def orphans(site: Site) -> AsyncIterator[Figure]:
    """Timed from when the dead worker is gone from the store, beside twice the time of as many new runs."""
    for size in (site.size(100), site.size(10_000)):
        yield await _recover(site.url, size)


async def _recover(url: str, size: int) -> Figure:
    namespace = f"orphans{size}"
    async with Engine(url, worker=False, namespace=namespace) as client:

        async def all_taken() -> bool:
            return not await client.backlog()

        async def evicted() -> bool:
            return all(worker.id != victim.id for worker in await client.workers())

        async def completed(count: int) -> bool:
            return await counted(client, "orphan", "completed") == count

        with workers(url, _stuck, concurrency=size, lease=SHORT_LEASE, namespace=namespace):
            await client.start_many("orphan", range(size))
            await until(all_taken)
            [victim] = await client.workers()
        async with Engine(url, workflows=[one_step("orphan")], lease=SHORT_LEASE, namespace=namespace):
            await until(evicted, 0.002)
            elapsed, _ = await timed(until(partial(completed, size), 0.005))
            began = perf_counter()
            await client.start_many("orphan", range(size))
            await until(partial(completed, size * 2), 0.005)
            return Figure(f"Recovery of {size:,} orphans", elapsed, "ms", at_most=(perf_counter() - began) * 2000)
