from functools import partial

import pytest

from fanin import Engine


@pytest.fixture
def engine_on(store_url, namespace):
    """Makes an engine, on each store in turn."""
    return partial(Engine, store_url, namespace=namespace, drain=0)


@pytest.fixture
def worker(durable_url, namespace):
    """Makes engines that share a durable store."""
    return partial(Engine, durable_url, namespace=namespace, drain=0)


@pytest.fixture
def client(worker):
    return partial(worker, worker=False)
