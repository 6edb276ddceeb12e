"""Single runs with very many steps or items."""

from collections.abc import AsyncIterator

from benchmarks import graphs
from benchmarks.ledger import require
from benchmarks.probes.site import Site, timed
from benchmarks.probes.workflows import mapping, recorded, require_doubled, run_verified
from benchmarks.results import Figure
from fanin import Context, Engine, Step, Workflow


async def map_beside_fan(site: Site) -> AsyncIterator[Figure]:
    size = site.size(100_000)
    seen: list[int] = []
    items, graph = mapping(each=seen.append), graphs.fan(size)
    async with Engine(site.url, workflows=[items]) as engine:
        map_ms, state = await timed(engine.run(items, size))
        require_doubled(state.result("double"), size)
        require(len(seen) == size, "an item ran twice")
        await engine.graph(fan := recorded("fan", graph))
        fan_ms = await run_verified(engine.run, fan, graph)
    yield Figure(f"Map of {size:,}", size / map_ms * 1000, "items/s")
    yield Figure(f"Map of {size:,}: rate over that of a fan", fan_ms / map_ms, "x", at_least=0.5)


async def payload_chain(site: Site) -> AsyncIterator[Figure]:
    """Each step reads the key that the one before it wrote, and writes its own."""

    async def write(ctx: Context) -> None:
        number = int(ctx.step[1:])
        ctx.set_payload({ctx.step: ctx.payload[f"s{number - 1}"] + 1 if number else 0})

    async with Engine(site.url) as engine:
        for size in (site.size(100), site.size(10_000)):
            graph = graphs.chain(size)
            plain = recorded(f"plain {size}", graph)
            writing = Workflow(f"writing {size}", [Step(name, write, depends_on=on) for name, on in graph.items()])
            for workflow in (plain, writing):
                await engine.graph(workflow)
            plain_ms = await run_verified(engine.run, plain, graph)
            elapsed, state = await timed(engine.run(writing))
            require(state.payload == {f"s{i}": i for i in range(size)}, "the payload is wrong")
            yield Figure(f"Payload writes along a chain of {size:,}", elapsed, "ms", at_most=2 * plain_ms)


async def state(site: Site) -> AsyncIterator[Figure]:
    """A client that has no definitions reads the run, as the command and the dashboard do."""
    for size, need in ((site.size(100), 100), (site.size(100_000), 1000)):
        graph = graphs.layered(size)
        async with Engine(site.url) as engine:
            run_id = (await engine.run(recorded(f"layered {size}", graph), 0)).id
        async with Engine(site.url, worker=False) as client:
            elapsed, found = await timed((await client.get(run_id)).state())
        require(len(found.completed_steps) == len(graph), "the state lacks steps")
        yield Figure(f"`state()` of a run of {len(graph):,} steps", elapsed, "ms", at_most=need)
