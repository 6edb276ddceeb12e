"""How the cost of one run grows with its steps."""

import gc
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from statistics import median
from time import perf_counter

from benchmarks import graphs, ledger
from benchmarks.probes.site import MB, Site
from benchmarks.probes.workflows import Runner, recorded, run_verified
from benchmarks.results import Figure
from fanin import Context, Engine, Step, Workflow

ABOUT_TEN_TIMES = 15


async def growth(site: Site) -> AsyncIterator[Figure]:
    """Defining and validating the workflow is timed too."""
    small = site.size(1000 if site.url else 10_000)

    async def define_and_run(name: str, graph: graphs.Graph) -> float:
        gc.collect()
        began = perf_counter()
        workflow = recorded(name, graph)
        return (perf_counter() - began) * 1000 + await run_verified(run, workflow, graph)

    async with AsyncExitStack() as stack:
        run: Runner = (await stack.enter_async_context(Engine(site.url))).run if site.url else Workflow.run
        for name, shape in graphs.SHAPES.items():
            short = median([await define_and_run(f"{name} {turn}", shape(small)) for turn in range(3)])
            long = await define_and_run(name, shape(small * 10))
            title = f"{name.capitalize()}: time for {small * 10:,} steps over that for {small:,}"
            yield Figure(title, long / short, "x", at_most=ABOUT_TEN_TIMES)


async def million_steps(site: Site) -> AsyncIterator[Figure]:
    """One handler serves every step, so that the memory is fanin's and not the benchmark's."""
    size, calls = site.size(1_000_000), 0

    async def add_one(ctx: Context) -> int:
        nonlocal calls
        calls += 1
        number = int(ctx.step)
        return int(ctx.result(str(number - 1))) + 1 if number else 1

    began = perf_counter()
    workflow = Workflow("long", (Step(str(i), add_one, depends_on=[str(i - 1)] if i else []) for i in range(size)))
    state = await workflow.run()
    seconds = perf_counter() - began
    ledger.require(calls == state.result(str(size - 1)) == size, "the chain gave a wrong result")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    yield Figure(f"Chain of {size:,}, definition included: peak memory", peak / MB, "MB", at_most=2000)
    yield Figure(f"Chain of {size:,}, definition included: time", seconds, "s")
