"""A schedule, events with several subscribers, and a limit that all workers share."""

import asyncio
from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise

from fanin import Every, Limit, Workflow
from soak.report import Report
from tests.support.ledger import enter
from tests.support.waiting import until

INTERVAL = 0.5
CAPACITY = 5

tick = Workflow("tick")
bill = Workflow("bill", on="order:placed")
ship = Workflow("ship", on="order:placed")
thank = Workflow("thank", on="order:shipped")
WORKFLOWS = [tick, bill, ship, thank]


@tick.step
async def ticked(ctx):
    enter(ctx)


@bill.step(limits=[Limit("till", concurrency=CAPACITY)])
async def billed(ctx):
    enter(ctx, data=ctx.input["order"])
    await asyncio.sleep(0.01)
    enter(ctx, "ended")


@ship.step
async def shipped(ctx):
    enter(ctx, data=ctx.input["order"])
    ctx.publish("order:shipped", ctx.input)
    await asyncio.sleep(0.02)


@thank.step
async def thanked(ctx):
    enter(ctx, data=ctx.input["order"])


class Triggers:
    """Publishes events while a schedule ticks, and audits the runs once they have ended."""

    module = __name__
    workers = ({},) * 3

    def __init__(self, client, ledger):
        self._client = client
        self._ledger = ledger
        self._orders = []

    async def begin(self):
        await self._client.schedule("tick", Every(INTERVAL))

    async def add(self, numbers):
        await asyncio.gather(*(self._client.publish("order:placed", {"order": n}, id=str(n)) for n in numbers))
        self._orders += numbers

    async def finish(self):
        ticks = len(self._ledger.find(step="ticked"))
        await until(lambda: len(self._ledger.find(step="ticked")) > ticks + 1 + len(self._orders) // 100)
        await self._client.unschedule("tick")

    async def audit(self, report: Report, states, woken):
        calls = Counter(entry.run for entry in self._ledger.find())
        for id, state in states.items():
            if not report.spent_budget(state):
                [step] = state.steps.values()
                most = 1 + step.crashes if report.faulty else 1
                report.check(state.status == "completed", f"{id} is {state.status}: {state.reason}")
                report.check(1 <= calls[id] <= most, f"{id} ran {calls[id]} times with {step.crashes} crashes")
        report.check(calls.keys() <= states.keys(), "a handler ran for a run that is not stored")
        self._audit_events(report, states)
        self._audit_ticks(report, [state for state in states.values() if state.workflow == "tick"])
        self._audit_limit(report)

    def _audit_events(self, report, states):
        runs = defaultdict(list)
        for state in states.values():
            if state.workflow != "tick":
                runs[state.workflow, state.input["order"]].append(state)
        report.figures["events"] = len(self._orders)
        for order in self._orders:
            shipments = sum(state.status == "completed" for state in runs["ship", order])
            for workflow, due in (("bill", 1), ("ship", 1), ("thank", shipments)):
                found = len(runs[workflow, order])
                report.check(found == due, f"order {order} started {found} runs of {workflow}")

    def _audit_ticks(self, report, states):
        """A tick is made up for by the one before it only if that was fired after both were due."""
        ticks = sorted((datetime.fromisoformat(s.id.partition("@")[2]), s.created_at) for s in states)
        report.figures["ticks"] = len(ticks)
        for (due, fired), (following, _) in pairwise(ticks):
            gap, late = (following - due).total_seconds(), (fired - due).total_seconds()
            report.check(gap > INTERVAL - 0.002, f"the tick of {due} was doubled")
            report.check(gap < late + INTERVAL + 0.002, f"the tick after {due} was lost")
            report.figures["ticks caught up"] += round(gap / INTERVAL) - 1

    def _audit_limit(self, report):
        """Calls that were killed are left out, since nothing says when they ended."""
        ended = {(entry.run, entry.pid) for entry in self._ledger.find("ended")}
        holding, most = set(), 0
        for entry in self._ledger.read():
            if entry.step == "billed" and (call := (entry.run, entry.pid)) in ended:
                (holding.add if entry.what == "began" else holding.discard)(call)
                most = max(most, len(holding))
        report.figures["most holding the limit"] = most
        report.check(0 < most <= CAPACITY, f"{most} steps held a limit of {CAPACITY}")
