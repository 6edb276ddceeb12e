"""Diamonds whose every result names the call that made it, so that a repeated success cannot hide."""

import asyncio
import os
import random
from collections import defaultdict

from fanin import Step, Workflow
from soak.report import Report
from tests.support.ledger import enter

PARENTS = {"top": [], "left": ["top"], "right": ["top"], "join": ["left", "right"]}
FACTORS = {"top": 2, "left": 3, "right": 5, "join": 7}


async def work(ctx) -> tuple[int, str]:
    read = {parent: ctx.result(parent) for parent in PARENTS[ctx.step]}
    call = os.urandom(6).hex()
    enter(ctx, data={ctx.step: call} | {parent: their_call for parent, (_, their_call) in read.items()})
    await asyncio.sleep(random.Random(f"{ctx.run_id} {ctx.step}").uniform(0, 0.04))
    return FACTORS[ctx.step] * (sum(value for value, _ in read.values()) if read else ctx.input), call


diamond = Workflow("diamond", [Step(name, work, depends_on=parents) for name, parents in PARENTS.items()])
WORKFLOWS = [diamond]


class Diamonds:
    """Starts runs, and audits them once they have ended."""

    module = __name__
    workers = ({},) * 4
    """The engine options of each."""

    def __init__(self, client, ledger):
        self._client = client
        self._ledger = ledger
        self._inputs = {}

    async def begin(self):
        pass

    async def add(self, numbers):
        ids = [f"run-{number}" for number in numbers]
        await self._client.start_many(diamond, numbers, ids=ids)
        self._inputs |= zip(ids, numbers, strict=True)

    async def finish(self):
        pass

    async def audit(self, report: Report, states, woken):
        calls = defaultdict(list)
        for entry in self._ledger.read():
            calls[entry.run, entry.step].append(entry)
        report.check(states.keys() == self._inputs.keys(), "the stored runs are not those that were started")
        report.figures["steps"] = len(PARENTS) * len(self._inputs)
        report.figures["calls"] = len(self._ledger.read())
        for id, state in states.items():
            if not report.spent_budget(state):
                report.check(state.status == "completed", f"{id} is {state.status}: {state.reason}")
            if state.status == "completed":
                report.check(state.result("join")[0] == 112 * self._inputs[id], f"{id} has a wrong result")
            for name in state.completed_steps:
                _audit_step(report, state, name, calls, woken)


def _audit_step(report, state, name, calls, woken):
    where, step, own = f"{name} of {state.id}", state.steps[name], calls[state.id, name]
    stored = state.result(name)[1]
    report.check(len({entry.key for entry in own}) == 1, f"{where} changed its idempotency key")
    report.check(len(own) <= 1 + step.crashes, f"{where} ran {len(own)} times with {step.crashes} crashes")
    report.check(report.faulty or (len(own), step.crashes) == (1, 0), f"{where} did not run exactly once")
    readers = [entry for other, parents in PARENTS.items() if name in parents for entry in calls[state.id, other]]
    report.check(all(entry.data[name] == stored for entry in readers), f"{where} gave dependents another result")
    winner = next((entry for entry in own if entry.data[name] == stored), None)
    if report.check(winner is not None, f"{where} has a result that no call gave"):
        for entry in own[own.index(winner) + 1 :]:
            # A process that is stopped between its lease check and the handler's first line goes on when it wakes.
            excused = entry.pid in woken
            report.check(excused, f"{where} ran again after its stored success")
            if excused:
                woken.remove(entry.pid)
