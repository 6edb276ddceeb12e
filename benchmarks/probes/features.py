"""Each feature, used once and used in bulk. It should take at most twice as long as plain work of the same size."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from benchmarks.ledger import require
from benchmarks.probes.site import Site, median_ms, until
from benchmarks.probes.workflows import approval, mapping, one_step, require_doubled, require_results
from benchmarks.results import Figure
from fanin import Context, Engine, Limit, Retry, Step, Workflow

type Work = Callable[[int], Awaitable[object]]
"""Does something this many times, and checks the outcome."""

ALLOWANCE = 2


async def _beside(site: Site, title: str, work: Work, plain: Work, *, bulk: int = 5000) -> AsyncIterator[Figure]:
    for size, times in ((1, 15), (site.size(bulk), 3)):
        needed = ALLOWANCE * await median_ms(partial(plain, size), times)
        yield Figure(f"{title}: {size:,}", await median_ms(partial(work, size), times), "ms", at_most=needed)


def _plain_runs(engine: Engine, times_over: int = 1) -> Work:
    workflow = one_step()

    async def work(size: int) -> None:
        for _ in range(times_over):
            await require_results(await engine.start_many(workflow, range(size)), "echo")

    return work


def _map_of(engine: Engine, workflow: Workflow, times_over: int = 1) -> Work:
    async def work(size: int) -> None:
        for _ in range(times_over):
            require_doubled((await engine.run(workflow, size)).result("double"), size)

    return work


async def maps(site: Site) -> AsyncIterator[Figure]:
    """Beside a root and a fan of as many steps."""

    async def nothing() -> None:
        return None

    def fan(size: int) -> Workflow:
        leaves = (Step(str(i), nothing, depends_on=["root"]) for i in range(size))
        return Workflow(f"fan {size}", [Step("root", nothing), *leaves])

    fans = {size: fan(size) for size in (1, site.size(5000))}
    async with Engine(site.url, workflows=fans.values()) as engine:
        async for figure in _beside(site, "Map items", _map_of(engine, mapping()), lambda n: engine.run(fans[n])):
            yield figure


async def children(site: Site) -> AsyncIterator[Figure]:
    """Beside as many map items, and then as many runs."""
    child, parent = one_step("child"), Workflow("parent", [mapping().steps[0]])

    @parent.map(over="numbers")
    async def double(ctx: Context, item: int) -> Any:
        return (await ctx.run(child, item * 2)).result("echo")

    async with Engine(site.url, workflows=[parent, child]) as engine:
        items, runs = _map_of(engine, mapping()), _plain_runs(engine)

        async def plain(size: int) -> None:
            await items(size)
            await runs(size)

        async for figure in _beside(site, "Children", _map_of(engine, parent), plain):
            yield figure


async def signals(site: Site) -> AsyncIterator[Figure]:
    """Runs are started, park, and are signalled. Beside three times as many runs: to start, to send and to end."""
    async with Engine(site.url, workflows=[waiting := approval()]) as engine:

        async def all_parked() -> bool:
            return not engine.load.runs and not await engine.backlog()

        async def work(size: int) -> None:
            runs = await engine.start_many(waiting, [None] * size)
            if size > 1:
                await until(all_parked)
            await asyncio.gather(*(run.signal("approve", number) for number, run in enumerate(runs)))
            await require_results(runs, "approve")

        async for figure in _beside(site, "Runs that wait for a signal", work, _plain_runs(engine, 3)):
            yield figure


async def events(site: Site) -> AsyncIterator[Figure]:
    """Each event has one subscriber. Beside as many runs."""
    async with Engine(site.url, workflows=[one_step("subscriber", on="happened")]) as engine:

        async def work(size: int) -> None:
            started = await asyncio.gather(*(engine.publish("happened", number) for number in range(size)))
            await require_results([run for [run] in started], "echo")

        async for figure in _beside(site, "Events", work, _plain_runs(engine)):
            yield figure


async def limits(site: Site) -> AsyncIterator[Figure]:
    """Beside a map that bounds itself to the same concurrency, and one with no bound for a rate it never reaches."""
    cases = {
        "Steps under a limit of 10 at once": (Limit("few", concurrency=10), 10),
        "Steps under a rate limit": (Limit("often", rate=1_000_000), None),
    }
    async with Engine(site.url) as engine:
        for title, (limit, concurrency) in cases.items():
            limited, plain = mapping(limit.name, limits=[limit]), mapping(title, concurrency=concurrency)
            async for figure in _beside(site, title, _map_of(engine, limited), _map_of(engine, plain)):
                yield figure


async def retries(site: Site) -> AsyncIterator[Figure]:
    """Each item fails once and is retried with no delay. Beside twice as many items."""
    failed: set[int] = set()

    def fail_once(item: int) -> None:
        if item not in failed:
            failed.add(item)
            raise ConnectionError("the first attempt always fails")

    async with Engine(site.url) as engine:
        flaky = _map_of(engine, mapping("flaky", fail_once, retry=Retry(2, delay=0)))

        async def work(size: int) -> None:
            failed.clear()
            await flaky(size)
            require(len(failed) == size, "an item did not fail first")

        async for figure in _beside(site, "Retries", work, _map_of(engine, mapping(), 2)):
            yield figure
