"""Dask's local schedulers. All runs are merged into one task graph, which Dask needs built anew each time."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import dask
import dask.threaded
from dask.task_spec import Task, TaskRef

from benchmarks.adapters.harness import Body, Execute, Prepare, main
from benchmarks.graphs import Graph
from benchmarks.trial import Trial


@asynccontextmanager
async def connect(trial: Trial, _role: str) -> AsyncIterator[Prepare]:
    body, threads = Body(trial), trial.settings.get("threads")
    get = partial(dask.threaded.get, num_workers=threads, chunksize=64) if threads else dask.get

    def step(run: int, name: str, *inputs: object) -> object:
        return body.finish(run, name, inputs)

    async def prepare(graph: Graph) -> Execute:
        last = next(reversed(graph))

        async def execute(runs: range) -> None:
            tasks = {
                (name, run): Task((name, run), step, run, name, *(TaskRef((other, run)) for other in dependencies))
                for run in runs
                for name, dependencies in graph.items()
            }
            get(tasks, [(last, run) for run in runs])

        return execute

    yield prepare


if __name__ == "__main__":
    main(connect)
