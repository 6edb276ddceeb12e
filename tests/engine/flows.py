"""Small workflows that several test modules use."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from uuid import UUID, uuid4

from fanin import Step, Workflow
from tests.support.waiting import until


@dataclass
class Order:
    day: date
    count: int = 1
    token: UUID = field(default_factory=uuid4)


async def _echo(ctx):
    return ctx.input


def echo(name="echo", **options):
    """Its one step, "echo", returns the input."""
    return Workflow(name, [Step("echo", _echo)], **options)


def orders():
    async def read(ctx) -> Order:
        return ctx.input

    return Workflow("orders", [Step("read", read)], input=Order)


def approval(name="approval", **options):
    workflow = Workflow(name)
    workflow.wait_for("approve", **options)
    return workflow


class Script:
    """Makes steps that count their calls, and that fail or hang while their names are in `broken` or `stuck`."""

    def __init__(self, *, broken=(), stuck=()):
        self.broken, self.stuck = set(broken), set(stuck)
        self.calls = Counter()
        self.keys = {}
        self.stopped = []

    def step(self, name, **options):
        return Step(name, self.handle, **options)

    def workflow(self, *names, name="flow", **options):
        return Workflow(name, [self.step(step) for step in names], **options)

    async def handle(self, ctx):
        name = f"undo {ctx.step}" if ctx.undoing else ctx.step
        self.calls[name] += 1
        self.keys.setdefault(name, []).append(ctx.idempotency_key)
        if name in self.stuck:
            try:
                await asyncio.Event().wait()
            finally:
                self.stopped.append(name)
        if name in self.broken:
            raise ValueError(f"{name} is broken")
        return name


def statuses(state):
    return {name: str(step.status) for name, step in state.steps.items()}


async def reaches(run, step, status):
    async def there():
        state = await run.state()
        return state if state.steps[step].status == status else None

    return await until(there, timeout=30)


async def ids(engine, **filters):
    return sorted(summary.id for summary in await engine.list_runs(**filters))
