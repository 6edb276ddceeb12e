"""Orders that use children, a second queue, a limit, a timer and a signal, of which some fail or are cancelled."""

import asyncio
import random
from collections import defaultdict
from contextlib import suppress

from fanin import Limit, RunConflict, Workflow
from soak.report import Report
from tests.support.ledger import enter

PARCELS = 3
COOLING_OFF = 2.1
"""Just long enough for the run to park."""

receipt = Workflow("receipt")
parcel = Workflow("parcel")
order = Workflow("order", on_complete=receipt)
WORKFLOWS = [order, parcel]


async def work(ctx):
    enter(ctx, data=ctx.undoing)
    await asyncio.sleep(random.uniform(0, 0.03))


receipt.step(work, name="send")
parcel.step(work, name="wrap")


@parcel.step(queue="bank")
async def insure(ctx):
    await work(ctx)
    return 2 * ctx.input


@order.step(depends_on=[])
async def reserve(ctx):
    await work(ctx)
    return [PARCELS * ctx.input["order"] + index for index in range(PARCELS)]


@order.map(over=reserve)
async def pack(ctx, item):
    return (await ctx.run(parcel, item)).result(insure)


@order.step(depends_on=[reserve], queue="bank", limits=[Limit("bank", concurrency=20)])
async def charge(ctx):
    await work(ctx)


cool_off = order.sleep("cool_off", COOLING_OFF, depends_on=[charge])
approval = order.wait_for("approval", type=bool)


@order.step(depends_on=[pack, cool_off, approval])
async def ship(ctx):
    await work(ctx)
    if not ctx.result(approval):
        raise PermissionError
    return sum(ctx.result(pack))


reserve.undo(work)
charge.undo(work)
order.step(work, name="tidy", always=True)


class Sagas:
    """Starts, signals and cancels orders, and audits them once they have ended."""

    module = __name__
    workers = tuple({"queues": [queue], "drain": 0.01} for queue in ("default", "default", "bank", "bank"))

    def __init__(self, client, ledger):
        self._client = client
        self._ledger = ledger
        self._due = {}
        self._cancels = []

    async def begin(self):
        pass

    async def add(self, numbers):
        runs = await self._client.start_many(order, [{"order": n} for n in numbers], ids=[f"run-{n}" for n in numbers])
        for number, run in zip(numbers, runs, strict=True):
            self._due[run.id] = "completed" if number % 3 else "failed"
            with suppress(RunConflict):  # Faults have already spent a step's crash budget.
                await run.signal(approval, bool(number % 3))
            if number % 4 == 0:
                self._cancels.append(asyncio.create_task(self._cancel(run, random.Random(number).expovariate(2))))

    async def _cancel(self, run, delay):
        await asyncio.sleep(delay)
        if await run.cancel():
            self._due[run.id] = "cancelled"

    async def finish(self):
        await asyncio.gather(*self._cancels)

    async def audit(self, report: Report, states, woken):
        calls = defaultdict(list)
        for entry in self._ledger.read():
            calls[entry.run, entry.step, entry.data].append(entry)
        for state in states.values():
            report.check(state.status != "running", f"{state.id} is stuck: {state.reason}")
            for name, step in state.steps.items():
                for undoing, node in enumerate((step, step.undo)):
                    # Another worker may begin a step just as its owner cancels it, and then it has no history.
                    most = len(node.history) + (node.status == "cancelled") if node else 0
                    found = len(calls[state.id, name, undoing])
                    report.check(found <= (most if report.faulty else min(most, 1)), f"{name} of {state.id} ran again")
        receipts = sorted(state.input["order"] for state in states.values() if state.workflow == "receipt")
        report.check(receipts == list(range(len(self._due))), "not every order has exactly one receipt")
        spent = {state.root_id for state in states.values() if report.spent_budget(state)}
        for id, due in self._due.items():
            if id not in spent:
                report.figures[due] += 1
                _audit_order(report, states[id], due, calls)


def _audit_order(report, state, due, calls):
    report.check(state.status == due, f"{state.id} is {state.status}, not {due}: {state.reason}")
    report.check(state.steps["tidy"].status == "done", f"{state.id} was not tidied")
    if state.status == "completed":
        report.check(state.result(ship) == 2 * sum(state.result(reserve)), f"{state.id} has a wrong result")
    for name in ("reserve", "charge"):
        to_undo = state.status != "completed" and bool(calls[state.id, name, False])
        undone = state.steps[name].status == "undone" and bool(calls[state.id, name, True])
        report.check(undone == to_undo, f"{name} of {state.id} is {state.steps[name].status}")
