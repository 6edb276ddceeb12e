"""Ten times the steps takes ten times the work, counted in lines of Python, and nothing recurses."""

import sys
import tracemalloc
from random import Random

import pytest

from fanin import Step, Workflow, optional
from tests.local.sketch import final


def reading(name, reads, **options):
    async def handler(ctx):
        return 1 + max((ctx.result(other) for other in reads), default=0)

    return Step(name, handler, **options)


def graph(dependencies):
    return [reading(name, reads, depends_on=reads) for name, reads in dependencies.items()]


def chain(names):
    return graph({name: names[number - 1 : number] if number else [] for number, name in enumerate(names)})


def fan(names):
    return graph({"root": [], **dict.fromkeys(names, ("root",)), "join": names})


def layers(names):
    rng, width = Random(1), len(names) // 20
    below = [names[max(start - width, 0) : start] for start in range(0, len(names), width)]
    return graph({name: rng.sample(below[n // width], 3) if n >= width else [] for n, name in enumerate(names)})


def sequence(names):
    return [reading(name, [names[0], names[number - 1]] if number else []) for number, name in enumerate(names)]


def payload_chain(names):
    async def count(ctx):
        ctx.set_payload({"count": ctx.payload.get("count", 0) + 1, ctx.step: True})

    return [Step(name, count) for name in names]


def payload_fan(names):
    async def mark(ctx):
        ctx.set_payload({**ctx.payload, ctx.step: True})

    return [*(Step(name, mark, depends_on=[]) for name in names), Step("join", mark, depends_on=names)]


def routes(names):
    return [reading(name, [], on_success=after) for name, after in zip(names, [*names[1:], None], strict=True)]


def skips(names):
    return [reading("gate", [], when=lambda: False), reading(names[0], [], depends_on=["gate"]), *chain(names)[1:]]


def blocks(names):
    return [reading(names[0], ["missing"], depends_on=[]), *chain(names)[1:], reading("tidy", [], always=True)]


def cleanups(names):
    return [reading(name, [], always=number > len(names) / 2) for number, name in enumerate(names)]


def saga(names):
    async def undo():
        pass

    steps = chain(names)
    for step in steps:
        step.undo(undo)
    return [*steps, reading("bad", ["missing"], depends_on=[optional(steps[-1])])]


def mapped(names):
    async def source():
        return names

    workflow = Workflow("map", [Step("source", source)])

    @workflow.map(over="source", concurrency=10)
    async def each(ctx, item):
        return len(ctx.result("source"))

    return workflow.steps


async def lines_run(shape, size, concurrency):
    names, lines = [f"s{number}" for number in range(size)], 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        state = await final(Workflow("w", shape(names)), concurrency=concurrency)
    finally:
        sys.settrace(earlier)
    assert state.status == ("failed" if shape in (blocks, saga) else "completed")
    return lines


@pytest.mark.parametrize("concurrency", [None, 8])
@pytest.mark.parametrize(
    "shape", [chain, fan, layers, sequence, payload_chain, payload_fan, routes, skips, blocks, cleanups, saga, mapped]
)
async def test_work_grows_with_the_steps(shape, concurrency):
    await lines_run(shape, 100, concurrency)
    assert await lines_run(shape, 2000, concurrency) < 13 * await lines_run(shape, 200, concurrency)


async def test_memory_grows_with_the_steps_of_two_chains_that_both_write():
    async def count(ctx):
        ctx.set_payload({ctx.step[0]: ctx.payload.get(ctx.step[0], 0) + 1})

    async def peak(length):
        steps = [
            Step(f"{side}{n}", count, depends_on=[f"{side}{n - 1}"] if n else [])
            for side in "ab"
            for n in range(length)
        ]
        tracemalloc.start()
        try:
            assert (await Workflow("w", steps).run()).payload == {"a": length, "b": length}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    await peak(10)
    assert await peak(15_000) < 13 * await peak(1500)
