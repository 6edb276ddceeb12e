"""Workers in processes of their own, which a probe can watch from outside and kill."""

import asyncio
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event
from typing import Any

import psutil

from benchmarks.processes import Failed
from fanin import Engine, Workflow

type Definitions = Callable[[], list[Workflow]]


@contextmanager
def workers(url: str, definitions: Definitions, count: int = 1, **options: Any) -> Iterator[list[psutil.Process]]:
    """They have all joined the store on entry, and get kill -9 on exit."""
    context = multiprocessing.get_context("spawn")
    events = [context.Event() for _ in range(count)]
    processes = [context.Process(target=_work, args=(url, definitions, options, ready)) for ready in events]
    for process in processes:
        process.start()
    try:
        if not all(ready.wait(60) for ready in events):
            raise Failed("a worker did not start")
        yield [psutil.Process(process.pid) for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.join()


def cpu_seconds(process: psutil.Process) -> float:
    """With that of its children that have ended."""
    return float(sum(process.cpu_times()[:4]))


def _work(url: str, definitions: Definitions, options: dict[str, Any], ready: Event) -> None:
    async def serve() -> None:
        async with Engine(url, workflows=definitions(), **options) as engine:
            ready.set()
            await engine.serve()

    asyncio.run(serve())
