"""Handlers that another process can find by module and name."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from fanin import FaninError, Fatal, RetryAfter


def describe(ctx):
    ctx.log.info("attempt %d", ctx.attempt)
    if ctx.attempt == 1:
        ctx.set_payload({"dropped": True})
        raise ValueError("once")
    refusals = []
    for name in ("far", "bad"):
        try:
            ctx.result(name)
        except FaninError as error:
            refusals.append(str(error))
    ctx.set_payload({**ctx.payload, "mine": 3})
    return {
        "identity": (ctx.run_id, ctx.step, ctx.attempt, len(ctx.idempotency_key), ctx.cancelled),
        "data": (ctx.input, dict(ctx.payload), ctx.result("near"), ctx.result("bad", "default")),
        "errors": {name: error.message for name, error in ctx.errors.items()},
        "refusals": refusals,
    }


async def describe_async(ctx):
    return describe(ctx)


def where():
    return os.getpid(), str(Path.cwd()), os.environ.get("FANIN_TEST_MARK")


def scale(factor, ctx, item):
    return factor * item


class Awkward(Exception):
    def __init__(self, *, code):
        super().__init__(f"code {code}")


def raise_as_told(ctx):
    raise {"key": KeyError("k"), "awkward": Awkward(code=7), "fatal": Fatal("no"), "exit": SystemExit(3)}[ctx.input]


def come_back_once(ctx):
    if not ctx.input.exists():
        ctx.input.touch()
        raise RetryAfter(0)
    return ctx.attempt


def until_cancelled(ctx):
    deadline = time.monotonic() + 30
    while not ctx.cancelled and time.monotonic() < deadline:
        time.sleep(0.01)
    ctx.input.write_text(str(ctx.cancelled))


def hang_with_a_child(ctx):
    child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(120)"])
    (draft := ctx.input.with_suffix(".draft")).write_text(f"{os.getpid()} {child.pid}")
    draft.rename(ctx.input)
    time.sleep(120)


def hang(ctx):
    time.sleep(120)


def die_once(ctx):
    if ctx.attempt == 1:
        os._exit(9)


def return_a_lock():
    return threading.Lock()
