"""Worker processes and engines in the test's own process, which share one store and one ledger."""

from contextlib import AsyncExitStack

import pytest

from fanin import Engine
from tests.crashes import flows
from tests.support.fleet import Fleet
from tests.support.ledger import VARIABLE, Ledger


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "ledger"))
    return Ledger(tmp_path / "ledger")


@pytest.fixture
def fleet(tmp_path, durable_url, namespace):
    """Its workers have a short lease, since they are the ones that die."""
    with Fleet(tmp_path, flows.__name__, durable_url, namespace, lease=0.5) as fleet:
        yield fleet


@pytest.fixture
async def engine_here(durable_url, namespace, ledger):
    """Opens an engine, and closes it after the test."""
    async with AsyncExitStack() as stack:

        def open_engine(url=durable_url, **options):
            options = {"workflows": flows.WORKFLOWS, "namespace": namespace, "drain": 0} | options
            return stack.enter_async_context(Engine(url, **options))

        yield open_engine


@pytest.fixture
async def client(engine_here):
    return await engine_here(worker=False)
