"""Workflows for worker processes. Each handler signs the ledger, and some then wait until the test lets them go."""

import asyncio
import os
import signal
import time
from pathlib import Path

from fanin import Limit, Step, Workflow
from tests.support.ledger import VARIABLE, enter

ITEMS, WIDTH, FIRST_HELD = 200, 5, 120


def _gate(pid):
    return Path(os.environ[VARIABLE]).with_name(f"go-{pid}")


def let_go(pid=None):
    """Held handlers return in this process, or in the test's own."""
    _gate(pid or os.getpid()).touch()


async def quick(ctx):
    enter(ctx)
    return os.getpid()


async def held(ctx):
    enter(ctx)
    try:
        while not _gate(os.getpid()).exists():
            await asyncio.sleep(0.005)
    except asyncio.CancelledError:
        enter(ctx, "cancelled")
        raise
    return os.getpid()


async def blocking(ctx):
    enter(ctx)
    while not _gate(os.getpid()).exists():
        time.sleep(0.005)
    return os.getpid()


async def deadly(ctx):
    enter(ctx)
    os.kill(os.getpid(), signal.SIGKILL)


async def deadly_after_child(ctx):
    await ctx.run("single")
    await deadly(ctx)


async def brief(ctx):
    enter(ctx)
    await asyncio.sleep(0.02)
    enter(ctx, "ended")


def around(name, handler, **options):
    return Workflow(name, [Step("first", quick), Step("middle", handler, **options), Step("last", quick)])


mapped = Workflow("mapped", [Step("numbers", lambda: list(range(ITEMS)))])


@mapped.map(over="numbers", concurrency=WIDTH)
async def doubled(ctx, item):
    enter(ctx, data=item)
    if item >= FIRST_HELD:
        while not _gate(os.getpid()).exists():
            await asyncio.sleep(0.005)
    return 2 * item


WORKFLOWS = [
    mapped,
    Workflow("single", [Step("only", quick)]),
    Workflow("parent", [Step("middle", deadly_after_child)]),
    around("held", held),
    around("once", held, at_most_once=True),
    around("limited", held, limits=[Limit("till", concurrency=1)]),
    around("blocking", blocking),
    around("deadly", deadly),
    around("brief", brief),
]
