"""What the steps really did, and the check that it is what the graph asked for."""

from collections.abc import Iterable
from time import monotonic_ns

from benchmarks.graphs import Graph

type Entry = tuple[int, str, int, int]
"""A run, a step, and when it began and ended by the monotonic clock, which all processes of a machine share."""

entries: list[Entry] = []
commits: list[int] = []
"""When this process sent each commit to fanin's store."""


class WrongWork(Exception):
    """An engine did not do the work that it was timed on."""


def record(run: int, step: str, began: int = 0) -> int:
    now = monotonic_ns()
    entries.append((run, step, began or now, now))
    return 1


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongWork(problem)


def verify(graph: Graph, runs: range, seen: Iterable[Entry]) -> None:
    """Fail unless every step of every run ran once, after its dependencies. Runs below 0 are the warm-up."""
    times: dict[tuple[int, str], tuple[int, int]] = {}
    for run, step, began, ended in seen:
        if run < 0:
            continue
        if run not in runs or step not in graph:
            raise WrongWork(f"step {step} of run {run} was not asked for")
        if (run, step) in times:
            raise WrongWork(f"step {step} of run {run} ran twice")
        times[run, step] = began, ended
    for run in runs:
        for step, dependencies in graph.items():
            if (run, step) not in times:
                raise WrongWork(f"step {step} of run {run} never ran")
            for dependency in dependencies:
                if times[run, dependency][1] > times[run, step][0]:
                    raise WrongWork(f"step {step} of run {run} began before {dependency} ended")
