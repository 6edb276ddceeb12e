"""An open store of each kind, with a client and two workers that send to it."""

import pytest

from fanin.stores.urls import store_for
from tests.support.batches import Sender


@pytest.fixture
async def opened():
    """Opens a store, and closes it after the test."""
    stores = []

    async def open_store(store, **options):
        stores.append(store)
        await store.open(**options)
        return store

    yield open_store
    for store in reversed(stores):
        await store.close()


@pytest.fixture
async def store(opened, store_url, namespace):
    return await opened(store_for(store_url, namespace))


@pytest.fixture
def client(store):
    return Sender(store)


@pytest.fixture
async def worker(store):
    return await Sender.join(store, "worker")


@pytest.fixture
async def peer(store):
    return await Sender.join(store, "peer")
