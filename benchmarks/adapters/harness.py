"""The part of an adapter that is the same for every engine in Python. bullmq.mjs speaks the same protocol.

An adapter is run with a role, "client" or "worker", and the path of a file that holds the trial. A worker prints a
line once it is ready, and works until its input closes. The client does the timing. Each prints its report as JSON.
"""

import asyncio
import base64
import json
import random
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from time import monotonic, monotonic_ns
from typing import Any

from benchmarks import ledger
from benchmarks.graphs import DIAMOND, Graph
from benchmarks.profiling import profiled
from benchmarks.trial import PAUSE, WARM_UP_RUNS, WARM_UP_SECONDS, Trial

type Execute = Callable[[range], Awaitable[object]]
"""Returns when these runs have all ended."""
type Prepare = Callable[[Graph], Awaitable[Execute]]
type Connect = Callable[[Trial, str], AbstractAsyncContextManager[Prepare]]

IDLE = 0.002
"""The rest before each run whose latency is timed."""


class Body:
    """What a step does, on every engine: it reads its dependencies' results, enters the ledger and gives a result."""

    def __init__(self, trial: Trial) -> None:
        # Random text, so that no store gains by compressing it, and the same in each process.
        noise = random.Random(1).randbytes(trial.result_bytes)
        self._text = base64.b64encode(noise).decode()[: trial.result_bytes]
        self.suspends = trial.body == "suspend"

    def finish(self, run: int, step: str, inputs: Sequence[object], began: int = 0) -> object:
        ledger.record(run, step, began)
        if not self._text:
            return 1
        ledger.require(all(value == self._text for value in inputs), "a step read a wrong result")
        return self._text

    async def suspend(self, run: int, step: str, inputs: Sequence[object]) -> object:
        began = monotonic_ns()
        await asyncio.sleep(PAUSE)
        return self.finish(run, step, inputs, began)


async def bounded(run_one: Callable[[int], Awaitable[object]], runs: range, limit: int) -> None:
    """Await `run_one` for every run, `limit` at a time."""
    remaining = iter(runs)

    async def take_turns() -> None:
        for run in remaining:
            await run_one(run)

    await asyncio.gather(*(take_turns() for _ in range(min(limit, len(runs)))))


def main(connect: Connect) -> None:
    role, path = sys.argv[1:]
    trial = Trial(**json.loads(Path(path).read_text())["trial"])
    loop_factory = None
    if trial.settings.get("uvloop"):
        import uvloop

        loop_factory = uvloop.new_event_loop
    spans = asyncio.run(_play(connect, trial, role), loop_factory=loop_factory)
    report: dict[str, Any] = {"spans": spans, "entries": ledger.entries, "commits": ledger.commits}
    print(json.dumps(report))


async def _warm_up(execute: Execute) -> None:
    deadline = monotonic() + WARM_UP_SECONDS
    for first in range(-WARM_UP_RUNS, 0, 5):
        if monotonic() < deadline:
            await execute(range(first, first + 5))


async def _play(connect: Connect, trial: Trial, role: str) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    async with connect(trial, role) as prepare:
        execute = await prepare(DIAMOND)
        if role == "worker":
            print("ready", flush=True)
            reader = asyncio.StreamReader()
            await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
            with profiled(trial.profile):
                await reader.read()
            return spans
        await _warm_up(execute)
        if (graph := trial.graph()) is not DIAMOND:
            execute = await prepare(graph)
        groups = [range(run, run + 1) for run in trial.runs] if trial.shape == "latency" else [trial.runs]
        with profiled(trial.profile):
            for runs in groups:
                await asyncio.sleep(IDLE)
                began = monotonic_ns()
                await execute(runs)
                spans.append((began, monotonic_ns()))
    return spans
