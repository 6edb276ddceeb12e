import logging
from contextlib import AsyncExitStack

import pytest

from fanin import Engine
from tests.support.fleet import Fleet
from tests.support.waiting import until
from tests.workers.watching import WORKER


class Crew:
    """Engines on one store and one event loop. A handler finds the name of its worker in `WORKER`."""

    def __init__(self, stack, url, namespace):
        self._stack = stack
        self._options = {"store": url, "namespace": namespace, "drain": 0}
        self.workers = []

    async def client(self, *workflows):
        return await self._stack.enter_async_context(Engine(workflows=workflows, worker=False, **self._options))

    async def worker(self, *workflows, name=None, **options):
        name = name or f"worker-{len(self.workers)}"

        async def sign(ctx, call_next):
            WORKER.set(name)
            return await call_next()

        engine = Engine(workflows=workflows, middleware=[sign], **self._options | options)
        self.workers.append(await self._stack.enter_async_context(engine))
        return engine

    async def several(self, count, *workflows, **options):
        """Returns once each worker knows of the others."""
        engines = [await self.worker(*workflows, **options) for _ in range(count)]
        await until(lambda: all(len(engine._worker.spreading.peers) >= count - 1 for engine in engines))
        return engines


@pytest.fixture
async def crew(durable_url, namespace):
    async with AsyncExitStack() as stack:
        yield Crew(stack, durable_url, namespace)


@pytest.fixture
async def alone(store_url, namespace):
    """For one worker, so the memory store counts too."""
    async with AsyncExitStack() as stack:
        yield Crew(stack, store_url, namespace)


@pytest.fixture(params=["no store", "memory", "sqlite", "redis", "postgres"])
async def either(request, tmp_path, namespace):
    """Gives a function of (workflow, *children, concurrency) that gives a function of the input that runs it."""
    if request.param in ("redis", "postgres"):
        url = request.getfixturevalue(f"{request.param}_server").url
    else:
        url = "memory://" if request.param == "memory" else f"sqlite:///{tmp_path / 'fanin.db'}"
    async with AsyncExitStack() as stack:

        async def prepare(workflow, *children, concurrency=None):
            if request.param == "no store":
                return lambda input=None: workflow.run(input, concurrency=concurrency)
            engine = await Crew(stack, url, namespace).worker(workflow, *children, concurrency=concurrency or 100)
            return lambda input=None: engine.run(workflow, input)

        yield prepare


@pytest.fixture
def fleet(durable_url, namespace, tmp_path):
    with Fleet(tmp_path, "tests.workers.workflows", durable_url, namespace, lease=1.0) as fleet:
        yield fleet


@pytest.fixture(autouse=True)
def no_errors_are_logged(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []
