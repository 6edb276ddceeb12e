"""A store as the command and the dashboard meet it: a million ended runs, a few large ones, and some to steer."""

from typing import NamedTuple

from benchmarks import graphs
from benchmarks.ledger import require
from benchmarks.probes import history
from benchmarks.probes.site import Site
from benchmarks.probes.workflows import approval, mapping, one_step, recorded
from fanin import Cron, Engine, Step, Workflow

TIMES = 5
"""How often each command or request is timed."""
EVENT = "happened"


class Sample(NamedTuple):
    """A run that has completed."""

    title: str
    id: str
    last_step: str
    size: int
    """Its steps, or the items of its map."""
    large: bool = True


class Stock(NamedTuple):
    stored: int
    diamond: Sample
    layers: Sample
    items: Sample
    to_signal: list[str]
    to_cancel: list[str]
    to_resume: list[str]


def _failing(*, repaired: bool) -> Workflow:
    async def fragile() -> None:
        if not repaired:
            raise ValueError("this step fails until it is repaired")

    return Workflow("failing", [Step("fragile", fragile)])


async def stock(site: Site, steps: int) -> Stock:
    """It is in the namespace `history.NAMESPACE`, where no worker is left running."""
    stored, items, graph = site.size(history.LARGE), site.size(100_000), graphs.layered(site.size(steps))
    diamond = await history.fill(site.url, history.NAMESPACE, stored)
    layers, doubling, waiting = recorded(f"layers-{len(graph)}", graph), mapping(), approval()
    failing = _failing(repaired=False)
    triggered = one_step("subscriber", on=EVENT), one_step("yearly", schedule=Cron("0 0 1 1 *"))
    workflows = [layers, doubling, waiting, failing, *triggered]
    async with Engine(site.url, workflows=workflows, namespace=history.NAMESPACE) as engine:
        # With fixed ids, a later probe finds these runs already there.
        await engine.run(layers, 0, id=layers.name)
        await engine.run(doubling, items, id=f"map-{items}")
        parked = [run.id for run in await engine.start_many(waiting, [None] * TIMES * 2)]
        failed = [(await run.wait()).id for run in await engine.start_many(failing, [None] * TIMES)]
    return Stock(
        stored,
        Sample("4 steps", diamond, "final", 4, large=False),
        Sample(f"{len(graph):,} steps", layers.name, next(reversed(graph)), len(graph)),
        Sample(f"a map of {items:,}", f"map-{items}", "double", items),
        parked[:TIMES],
        parked[TIMES:],
        failed,
    )


async def require_steered(site: Site, found: Stock) -> None:
    """Given a worker, the runs that were signalled, cancelled and resumed must end accordingly."""
    workflows = [approval(), _failing(repaired=True)]
    async with Engine(site.url, workflows=workflows, namespace=history.NAMESPACE) as engine:
        for run_id in (*found.to_signal, *found.to_cancel, *found.to_resume):
            status = (await (await engine.get(run_id)).wait(30)).status
            require(status == ("cancelled" if run_id in found.to_cancel else "completed"), "a run was not steered")
