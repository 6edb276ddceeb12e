"""The loop that one would write by hand: graphlib.TopologicalSorter and one asyncio task for each step."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from graphlib import TopologicalSorter

from benchmarks.adapters.harness import Body, Execute, Prepare, bounded, main
from benchmarks.graphs import Graph
from benchmarks.trial import Trial

RUNS_AT_ONCE = 50


@asynccontextmanager
async def connect(trial: Trial, _role: str) -> AsyncIterator[Prepare]:
    body = Body(trial)

    async def instant(run: int, name: str, inputs: list[object]) -> object:
        return body.finish(run, name, inputs)

    async def threaded(run: int, name: str, inputs: list[object]) -> object:
        return await asyncio.to_thread(body.finish, run, name, inputs)

    step = {"instant": instant, "suspend": body.suspend, "def": threaded}[trial.body]

    async def run_graph(graph: Graph, run: int) -> None:
        sorter = TopologicalSorter(graph)
        sorter.prepare()
        results: dict[str, object] = {}
        finished: asyncio.Queue[str] = asyncio.Queue()

        async def run_step(name: str) -> None:
            results[name] = await step(run, name, [results[dependency] for dependency in graph[name]])
            finished.put_nowait(name)

        async with asyncio.TaskGroup() as group:
            while sorter.is_active():
                for name in sorter.get_ready():
                    group.create_task(run_step(name))
                sorter.done(await finished.get())

    async def prepare(graph: Graph) -> Execute:
        return lambda runs: bounded(lambda run: run_graph(graph, run), runs, RUNS_AT_ONCE)

    if trial.settings.get("eager"):
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    yield prepare


if __name__ == "__main__":
    main(connect)
