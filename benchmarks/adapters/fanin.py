"""fanin, with its default settings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic_ns
from typing import Any

from benchmarks import ledger
from benchmarks.adapters.harness import Body, Execute, Prepare, bounded, main
from benchmarks.graphs import Graph
from benchmarks.trial import SENT_STEP, Trial
from fanin import Context, Engine, Step, Workflow
from fanin.stores.urls import store_for

OTHER_QUEUE = "other"
LOCAL_RUNS_AT_ONCE = 50


def workflow_of(name: str, graph: Graph, trial: Trial) -> Workflow:
    """Its input is the run's number in the ledger."""
    body = Body(trial)

    def step(name: str, dependencies: tuple[str, ...]) -> Step[Any]:
        def plain(ctx: Context) -> Any:
            return body.finish(ctx.input, name, [ctx.result(dependency) for dependency in dependencies])

        async def instant(ctx: Context) -> Any:
            return body.finish(ctx.input, name, [ctx.result(dependency) for dependency in dependencies])

        async def suspend(ctx: Context) -> Any:
            return await body.suspend(ctx.input, name, [ctx.result(dependency) for dependency in dependencies])

        handler = {"def": plain, "instant": instant, "suspend": suspend}[trial.body]
        if trial.layout == "queue" and name == SENT_STEP:
            return Step(name, handler, depends_on=dependencies, queue=OTHER_QUEUE)
        return Step(name, handler, depends_on=dependencies)

    workflow = Workflow(name, [step(*pair) for pair in graph.items()])
    workflow.validate()
    return workflow


async def run_all(engine: Engine, workflow: Workflow, runs: range) -> None:
    if len(runs) == 1:
        await engine.run(workflow, runs[0])
        return
    for run in await engine.start_many(workflow, runs):
        state = await run.wait()
        ledger.require(state.status == "completed", "a run did not complete")


def count_commits(url: str) -> None:
    """From now on, enter in the ledger every commit that this process sends to such a store."""
    kind: Any = type(store_for(url, "fanin"))
    commit = kind.commit

    def counted(store: object, batch: object) -> Any:
        ledger.commits.append(monotonic_ns())
        return commit(store, batch)

    kind.commit = counted


@asynccontextmanager
async def connect(trial: Trial, role: str) -> AsyncIterator[Prepare]:
    async def prepare_locally(graph: Graph) -> Execute:
        workflow = workflow_of("local", graph, trial)
        return lambda runs: bounded(workflow.run, runs, LOCAL_RUNS_AT_ONCE)

    async def prepare(graph: Graph) -> Execute:
        workflow = workflow_of(f"{next(iter(graph))}-{len(graph)}", graph, trial)
        await engine.graph(workflow)  # This registers it.
        return lambda runs: run_all(engine, workflow, runs)

    if not trial.url:
        yield prepare_locally
        return
    count_commits(trial.url)
    queue = OTHER_QUEUE if (trial.layout, role) == ("queue", "worker") else "default"
    async with Engine(trial.url, worker=(trial.layout, role) != ("apart", "client"), queues=[queue]) as engine:
        yield prepare


if __name__ == "__main__":
    main(connect)
