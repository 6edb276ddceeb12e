"""Replay a recorded workflow in WfCommons' WfFormat, with its durations scaled down.

python examples/wfcommons.py FILE.json --slots 8

Each task becomes a step that sleeps. Its `cost=` lets fanin start the longest remaining path first.
"""

import argparse
import asyncio
import json
from dataclasses import dataclass, field
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Annotated

import msgspec

from fanin import DefinitionError, Step, Workflow

SAMPLE = Path(__file__).parent / "data" / "wfformat.json"
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class Task(msgspec.Struct, rename="camel"):
    id: str | None = None
    name: str | None = None
    parents: list[str] = []
    children: list[str] = []
    runtime_in_seconds: Seconds | None = None
    runtime: Seconds | None = None


class Section(msgspec.Struct):
    tasks: list[Task]


class Recording(msgspec.Struct):
    """Since version 1.5 the graph and the durations are in two sections. Before, one list held both."""

    specification: Section | None = None
    execution: Section | None = None
    tasks: list[Task] = []
    jobs: list[Task] = []


class Document(msgspec.Struct):
    workflow: Recording


@dataclass
class Job:
    seconds: float
    parents: set[str] = field(default_factory=set)


def read_jobs(path: Path) -> dict[str, Job]:
    recording = msgspec.convert(json.loads(path.read_bytes()), Document).workflow
    if recording.specification:
        tasks = by_key(recording.specification.tasks, "id")
        timed = by_key(recording.execution.tasks, "id") if recording.execution else {}
    else:
        tasks = timed = by_key(recording.tasks or recording.jobs, "name")
    jobs = {}
    for key, task in tasks.items():
        timing = timed.get(key, Task())
        seconds = timing.runtime if timing.runtime_in_seconds is None else timing.runtime_in_seconds
        if seconds is None:
            raise ValueError(f"the task {key!r} has no runtimeInSeconds. Use a file that records an execution.")
        jobs[key] = Job(seconds, set(task.parents))
    for key, task in tasks.items():
        for child in task.children:
            if child not in jobs:
                raise ValueError(f"the task {key!r} has the child {child!r}, which does not exist.")
            jobs[child].parents.add(key)
    if not any(job.seconds for job in jobs.values()):
        raise ValueError("it has no task that takes any time. Use a file that records an execution.")
    return jobs


def by_key(tasks: list[Task], member: str) -> dict[str, Task]:
    found = {}
    for number, task in enumerate(tasks, 1):
        key = getattr(task, member)
        if key is None or key in found:
            raise ValueError(f"task number {number} needs a unique {member}, and has {key!r}.")
        found[key] = task
    return found


def replay_of(jobs: dict[str, Job], scale: float) -> Workflow:
    steps = [
        Step(key, partial(pause, seconds=job.seconds * scale), depends_on=sorted(job.parents), cost=job.seconds * scale)
        for key, job in jobs.items()
    ]
    workflow = Workflow("replay", steps)
    workflow.validate()
    return workflow


async def pause(*, seconds: float) -> None:
    await asyncio.sleep(seconds)


def lower_bound(jobs: dict[str, Job], slots: int) -> float:
    """No schedule beats the critical path, or all the work shared evenly."""
    ends: dict[str, float] = {}
    for key in TopologicalSorter({key: job.parents for key, job in jobs.items()}).static_order():
        ends[key] = jobs[key].seconds + max((ends[parent] for parent in jobs[key].parents), default=0)
    return max(*ends.values(), sum(job.seconds for job in jobs.values()) / slots)


async def seconds_taken(workflow: Workflow, slots: int) -> float:
    clock = asyncio.get_running_loop().time
    began = clock()
    await workflow.run(concurrency=slots)
    return clock() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, nargs="?", default=SAMPLE, help="a WfFormat file (default: a small sample)")
    parser.add_argument("--slots", type=int, default=8, help="steps that may run at once (default: 8)")
    parser.add_argument("--seconds", type=float, default=10, help="scale the lower bound to this (default: 10)")
    options = parser.parse_args()
    if not (1 <= options.slots <= 1_000_000 and 0 < options.seconds <= 86_400):
        parser.error("--slots must be from 1 to 1,000,000, and --seconds above 0 and at most 86,400.")
    try:
        jobs = read_jobs(options.file)
        replay_of(jobs, 1)  # Validation names a cycle or an unknown parent, which the bound could not.
    except (OSError, ValueError, RecursionError, DefinitionError) as error:
        parser.exit(2, f"{options.file} cannot be replayed as WfFormat: {error}\n")
    bound = lower_bound(jobs, options.slots)
    taken = asyncio.run(seconds_taken(replay_of(jobs, options.seconds / bound), options.slots))
    print(
        f"{len(jobs):,} steps on {options.slots} slots. Lower bound: {bound:,.1f} s, scaled to {options.seconds:g} s."
    )
    print(f"Finished in {taken:.2f} s: {taken / options.seconds:.2f} times the lower bound.")


if __name__ == "__main__":
    main()
