"""The `fanin` command, from the start of its process to the end, with bytecode cached and its output in a pipe."""

import subprocess
import sys
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.ledger import require
from benchmarks.probes import history
from benchmarks.probes.site import Site, timed
from benchmarks.probes.stock import EVENT, TIMES, require_steered, stock
from benchmarks.processes import child, first_line
from benchmarks.results import Figure
from fanin import Engine

FANIN = str(Path(sys.executable).with_name("fanin"))
QUICK_MS, LARGE_MS = 300, 2000
"""What a person at a terminal takes for instant, and what they will wait for a large job."""

_DEFINITION = """
from fanin import Step, Workflow

async def nothing() -> None: ...

fan = Workflow("fan-{size}", [Step(f"s{{i}}", nothing, depends_on=["s0"] if i else []) for i in range({size})])
"""


def _median_ms(commands: Iterable[Sequence[str]], expected: str) -> float:
    times = []
    for command in commands:
        began = perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
        times.append((perf_counter() - began) * 1000)
        said = done.stdout + done.stderr
        require(done.returncode == 0 and expected in said, f"{' '.join(command)} said:\n{said[-2000:]}")
    return median(times)


async def start_up(_site: Site) -> AsyncIterator[Figure]:
    """fanin imports each name on first use, so the imports that a program really makes are timed too."""
    for title, code, need in (
        ("Python alone", "pass", None),
        ("`import fanin`", "import fanin", 60),
        ("`from fanin import Workflow`", "from fanin import Workflow", 60),
        ("`from fanin import Engine, Workflow`", "from fanin import Engine, Workflow", 150),
    ):
        yield Figure(title, _median_ms([[sys.executable, "-c", code]] * 15, ""), "ms", at_most=need)
    yield Figure("`fanin --help`", _median_ms([[FANIN, "--help"]] * 15, "worker"), "ms", at_most=150)


def _command(site: Site, *arguments: str, namespace: str = history.NAMESPACE) -> list[str]:
    return [FANIN, *arguments, "--store", site.url, "--namespace", namespace]


@contextmanager
def dashboard(site: Site) -> Iterator[str]:
    """Runs `fanin ui`, and gives its address."""
    with child(_command(site, "ui", "--port", "0")) as process:
        yield first_line(process).split()[-1]


async def each_command(site: Site) -> AsyncIterator[Figure]:
    found = await stock(site, 10_000)

    def figure(title: str, commands: Iterable[Sequence[str]], expected: str = "", *, large: bool = False) -> Figure:
        return Figure(title, _median_ms(commands, expected), "ms", at_most=LARGE_MS if large else QUICK_MS)

    for size, large in ((4, False), (site.size(10_000), True)):
        file, times = _write_definition(site, size), 3 if large else TIMES
        for title, command, expected in (
            ("check", [FANIN, "check", file], f"fan-{size}"),
            ("graph", [FANIN, "graph", file], f"s{size - 1}"),
            ("run --no-store", [FANIN, "run", file, "--no-store"], "completed"),
            ("run", _command(site, "run", file), "completed"),
        ):
            yield figure(f"`fanin {title}`, {size:,} steps", [command] * times, expected, large=large)
    for run in (found.diamond, found.layers, found.items):
        for options in ((), ("--json",)):
            commands = [_command(site, "show", run.id, *options)] * 3
            yield figure(f"`fanin {' '.join(['show', *options])}`, {run.title}", commands, "completed", large=run.large)
    for arguments, expected in (
        (["list"], "completed"),
        (["workers"], ""),
        (["schedules"], "yearly"),
        (["start", "approval"], ""),
        (["publish", EVENT], ""),
    ):
        yield figure(f"`fanin {arguments[0]}`", [_command(site, *arguments)] * TIMES, expected)
    for name, runs, rest in (
        ("signal", found.to_signal, ["approve", "1"]),
        ("cancel", found.to_cancel, []),
        ("resume", found.to_resume, []),
    ):
        yield figure(f"`fanin {name}`", [_command(site, name, run, *rest) for run in runs])
    await require_steered(site, found)

    await history.fill(site.url, "doomed", doomed := site.size(10_000))
    prune = _command(site, "prune", "--older-than", "0", namespace="doomed")
    yield figure(f"`fanin prune`, {doomed:,} runs", [prune], f"{doomed:,}", large=True)
    yield await _worker(site)
    began = perf_counter()
    with dashboard(site):
        yield Figure("`fanin ui`, until it listens", (perf_counter() - began) * 1000, "ms", at_most=LARGE_MS)


def _write_definition(site: Site, size: int) -> str:
    file = Path(site.folder) / f"fan_{size}.py"
    file.write_text(_DEFINITION.format(size=size))
    return str(file)


async def _worker(site: Site) -> Figure:
    async with Engine(site.url, worker=False, namespace=history.NAMESPACE) as client:
        run = await client.start("fan-4")
        with child(_command(site, "worker", _write_definition(site, 4))):
            elapsed, state = await timed(run.wait())
    require(state.status == "completed", "the worker did not complete a run")
    return Figure("`fanin worker`, until it has done a run", elapsed, "ms", at_most=LARGE_MS)
