"""Workflows that can be made to fail, wait or hang, for the dashboard to show."""

import asyncio
from dataclasses import dataclass

from fanin import Cron, Limit, Retry, Step, Workflow

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'
AWKWARD_IDS = ["a/b/cancel", "..", ".", "-", "two words", "100%25 %", "why?x=1#y&z", "größe-日本-🎉", "a\nb", MARKUP]


@dataclass
class Order:
    cents: int


@dataclass
class Decision:
    approved: bool
    note: str = ""


class Shop:
    """Each test has its own. `gate` holds the step "work" and `outage` fails the step "load"."""

    def __init__(self):
        self.gate = asyncio.Event()
        self.outage = "the warehouse is down"
        self.extracted = 0
        self.workflows = [
            self._etl(),
            self._order(),
            self._batch(),
            Workflow("echo", [Step("echo", lambda ctx: ctx.input)], on="user:created"),
            Workflow("gated", [Step("work", self._work), Step("after", lambda: "finished")]),
            Workflow("limited", [Step("work", self._work, limits=[Limit("db", concurrency=1)])]),
            Workflow("retrying", [Step("call", self._load, retry=Retry(5, delay=3600, max_delay=3600, jitter=False))]),
            Workflow("nightly", [Step("sweep", lambda: None)], schedule=Cron("30 2 29 2 *", tz="Europe/Berlin")),
            Workflow("parent", [Step("delegate", self._delegate)]),
            Workflow(MARKUP, [Step(MARKUP, self._load), Step("__proto__", lambda: None)]),
        ]

    async def _work(self, ctx):
        ctx.log.info("At the gate")
        await self.gate.wait()

    async def _load(self, ctx):
        ctx.log.warning("Loading %s", ctx.input)
        if self.outage:
            raise ConnectionError(self.outage)
        return "loaded"

    async def _extract(self):
        self.extracted += 1
        return {"rows": 3}

    async def _delegate(self, ctx):
        return (await ctx.run("echo", "from the parent")).id

    def _etl(self):
        load = Step("load", self._load, depends_on=["extract"], retry=Retry(2, delay=0))
        return Workflow("etl", [Step("extract", self._extract), load, Step("publish", lambda: 1, depends_on=[load])])

    def _order(self):
        order = Workflow("order", input=Order)
        approval = order.wait_for("approval", type=Decision, timeout=86_400)
        order.step(name="ship")(lambda ctx: ctx.result(approval).note)
        return order

    def _batch(self):
        batch = Workflow("batch", fail_fast=False)

        @batch.step
        async def numbers(ctx):
            return list(range(ctx.input))

        @batch.map(over=numbers)
        async def invert(ctx, item):
            return 1 / (item - 17)

        return batch


WORKFLOWS = Shop().workflows
"""For a worker in a process of its own."""
