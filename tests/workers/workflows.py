"""What the worker processes of these tests serve. A step that `hangs` does so until a file appears."""

import asyncio
import os
import signal
from pathlib import Path

from fanin import Limit, Step, Workflow
from tests.support.ledger import VARIABLE, enter


def release(fleet):
    (fleet.directory / "go").touch()


async def hangs(ctx):
    enter(ctx)
    while not Path(os.environ[VARIABLE]).with_name("go").exists():
        await asyncio.sleep(0.01)
    return os.getpid()


async def returns(ctx):
    enter(ctx)
    return 1


async def kills_its_worker(ctx):
    enter(ctx)
    os.kill(os.getpid(), signal.SIGKILL)


async def calls_child(ctx):
    enter(ctx)
    return (await ctx.run("child")).result("work")


async def adds(ctx):
    enter(ctx)
    return ctx.result("left") + ctx.result("right")


WORKFLOWS = [
    Workflow("sent", [Step("work", hangs, queue="gpu"), Step("after", returns)]),
    Workflow("once", [Step("work", hangs, queue="gpu", at_most_once=True), Step("after", returns)]),
    Workflow("poison", [Step("work", kills_its_worker, queue="gpu"), Step("after", returns)]),
    Workflow("limited", [Step("work", hangs, limits=[Limit("db", concurrency=1)])]),
    Workflow("child", [Step("work", hangs)]),
    Workflow("parent", [Step("call", calls_child)]),
    Workflow(
        "diamond",
        [
            Step("top", returns),
            Step("left", returns, depends_on=["top"]),
            Step("right", returns, depends_on=["top"], queue="gpu"),
            Step("join", adds, depends_on=["left", "right"]),
        ],
    ),
]
