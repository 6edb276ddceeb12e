"""DBOS: a workflow that gathers each level of the graph as checkpointed steps.

Workflows are called directly, which spares them DBOS's queue polling, unless the trial needs another process.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from dbos import DBOS, DBOSClient
from sqlalchemy import Engine, event

from benchmarks.adapters.harness import Body, Execute, Prepare, bounded, main
from benchmarks.graphs import Graph, levels
from benchmarks.trial import SENT_STEP, Trial

QUEUE = "work"
POLL = 0.01
"""DBOS polls once a second by default, which would be most of the time measured."""


def _use_write_ahead_log(connection: Any, _record: object) -> None:
    """As durable as fanin's SQLite store, and faster than the rollback journal that DBOS leaves on."""
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")


def _define(trial: Trial, plans: dict[int, tuple[Graph, list[list[str]]]]) -> Any:
    body = Body(trial)

    @DBOS.step()
    async def step(run: int, name: str, inputs: list[object]) -> object:
        return await body.suspend(run, name, inputs) if body.suspends else body.finish(run, name, inputs)

    @DBOS.step()
    def plain_step(run: int, name: str, inputs: list[object]) -> object:
        return body.finish(run, name, inputs)

    @DBOS.workflow(name="sent")
    async def sent(run: int, name: str, inputs: list[object]) -> object:
        return body.finish(run, name, inputs)

    async def step_or_send(run: int, name: str, inputs: list[object]) -> object:
        if name != SENT_STEP:
            return await step(run, name, inputs)
        handle = await DBOS.enqueue_workflow_async(QUEUE, sent, run, name, inputs)
        return await handle.get_result(polling_interval_sec=trial.settings["poll"])

    call = step_or_send if trial.layout == "queue" else step

    @DBOS.workflow(name="workflow")
    async def workflow(plan: int, run: int) -> None:
        graph, groups = plans[plan]
        results: dict[str, object] = {}
        for group in groups:
            values = await asyncio.gather(*(call(run, name, [results[d] for d in graph[name]]) for name in group))
            results.update(zip(group, values, strict=True))

    @DBOS.workflow(name="plain")
    def plain_workflow(plan: int, run: int) -> None:
        results: dict[str, object] = {}
        for name, dependencies in plans[plan][0].items():
            results[name] = plain_step(run, name, [results[dependency] for dependency in dependencies])

    if trial.body != "def":
        return workflow
    threads = ThreadPoolExecutor(trial.settings["threads"])
    return lambda plan, run: asyncio.wrap_future(threads.submit(plain_workflow, plan, run))


@asynccontextmanager
async def _client_alone(trial: Trial) -> AsyncIterator[Prepare]:
    client = DBOSClient(system_database_url=trial.url)

    async def prepare(graph: Graph) -> Execute:
        async def execute(runs: range) -> None:
            options: Any = {"queue_name": QUEUE, "workflow_name": "workflow", "app_version": "1"}
            for handle in [await client.enqueue_async(options, len(graph), run) for run in runs]:
                await handle.get_result(polling_interval_sec=POLL)

        return execute

    try:
        yield prepare
    finally:
        client.destroy()


@asynccontextmanager
async def _executor(trial: Trial, role: str) -> AsyncIterator[Prepare]:
    plans: dict[int, tuple[Graph, list[list[str]]]] = {}
    workflow, at_once = _define(trial, plans), trial.settings["concurrency"]

    async def prepare(graph: Graph) -> Execute:
        plans[len(graph)] = graph, levels(graph)
        return lambda runs: bounded(lambda run: workflow(len(graph), run), runs, at_once)

    DBOS(
        config={
            "name": "bench",
            "system_database_url": trial.url,
            "application_version": "1",
            "executor_id": str(os.getpid()),
            "max_executor_threads": trial.settings["threads"],
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    if role == "client":
        DBOS.listen_queues([])
    await asyncio.to_thread(DBOS.launch)
    if role == "worker":
        await asyncio.to_thread(
            DBOS.register_queue, QUEUE, worker_concurrency=at_once, polling_interval_sec=trial.settings["poll"]
        )
    try:
        yield prepare
    finally:
        DBOS.destroy()


def connect(trial: Trial, role: str) -> Any:
    if trial.settings.get("wal"):
        event.listen(Engine, "connect", _use_write_ahead_log)
    return _client_alone(trial) if (trial.layout, role) == ("apart", "client") else _executor(trial, role)


if __name__ == "__main__":
    main(connect)
