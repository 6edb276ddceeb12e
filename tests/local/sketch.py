"""Shorthand for workflows whose steps only take time, succeed or fail."""

import asyncio

from fanin import RunFailed, Step, Workflow


class Sketch:
    """Makes steps that note when they start and end on the event loop's clock."""

    def __init__(self):
        self.started = []
        self.starts = {}
        self.ends = {}
        self.cancelled = []

    def step(self, name, *, takes=0, error=None, **options):
        async def handler():
            clock = asyncio.get_running_loop().time
            self.started.append(name)
            self.starts[name] = clock()
            try:
                await asyncio.sleep(takes)
            except asyncio.CancelledError:
                self.cancelled.append(name)
                raise
            finally:
                self.ends[name] = clock()
            if error is not None:
                raise error
            return name

        return Step(name, handler, **options)

    def failing(self, name, **options):
        return self.step(name, error=ValueError(f"{name} broke"), **options)


async def final(workflow, input=None, **options):
    """The state at the end, whatever it is."""
    try:
        return await workflow.run(input, **options)
    except RunFailed as failure:
        return failure.state


async def run_steps(*steps, input=None, concurrency=None, **options):
    return await final(Workflow("test", steps, **options), input, concurrency=concurrency)


def statuses(state):
    """The run's status, and then each step's."""
    return f"{state.status}: " + " ".join(f"{name}={step.status}" for name, step in state.steps.items())


def now():
    return asyncio.get_running_loop().time()
