"""Workflows that several probes run, and the checks on what they gave."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from benchmarks import ledger
from benchmarks.adapters.fanin import workflow_of
from benchmarks.graphs import DIAMOND, Graph
from benchmarks.probes.site import timed
from benchmarks.trial import Trial
from fanin import Context, Engine, Run, Step, Workflow

type Runner = Callable[[Workflow, Any], Awaitable[object]]


async def echo(ctx: Context) -> Any:
    return ctx.input


def one_step(name: str = "one step", **options: Any) -> Workflow:
    return Workflow(name, [Step("echo", echo)], **options)


def approval() -> Workflow:
    workflow = Workflow("approval")
    workflow.wait_for("approve", type=int)
    return workflow


def mapping(name: str = "map", each: Callable[[int], object] | None = None, **options: Any) -> Workflow:
    """Doubles each number below its input. `each` sees every attempt."""
    workflow = Workflow(name)

    @workflow.step
    async def numbers(ctx: Context) -> list[int]:
        return list(range(ctx.input))

    @workflow.map(over=numbers, **options)
    async def double(ctx: Context, item: int) -> int:
        if each:
            each(item)
        return item * 2

    return workflow


def require_doubled(result: object, size: int) -> None:
    ledger.require(result == list(range(0, size * 2, 2)), "a map gave a wrong result")


def recorded(name: str, graph: Graph = DIAMOND) -> Workflow:
    """Its steps read their dependencies' results and enter the ledger."""
    return workflow_of(name, graph, Trial("diamonds", 1))


async def run_verified(run: Runner, workflow: Workflow, graph: Graph) -> float:
    """Milliseconds for one run of a `recorded` workflow."""
    ledger.entries.clear()
    elapsed, _ = await timed(run(workflow, 0))
    ledger.verify(graph, range(1), ledger.entries)
    return elapsed


async def require_results(runs: Iterable[Run], step: str) -> None:
    """Wait for the runs, in which `step` must give 0, 1, 2 and so on."""
    for number, run in enumerate(runs):
        ledger.require((await run.wait()).result(step) == number, "a run gave a wrong result")


async def counted(engine: Engine, workflow: str, status: str) -> int:
    return sum(info.counts[status] for info in await engine.workflows() if info.name == workflow)
