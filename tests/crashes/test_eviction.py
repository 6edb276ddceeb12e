"""When one worker's heartbeat decides that another has expired, on a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest
from msgspec import msgpack

from fanin.runtime.durable import heartbeat
from fanin.runtime.durable.link import Link
from fanin.runtime.durable.peers import Profile
from fanin.stores.urls import store_for


@pytest.fixture
async def seen_until(monkeypatch):
    """Beats at each of these times beside a silent peer with a lease of 10 s, and gives the time of its eviction."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(heartbeat, "monotonic", lambda: clock.now)
    await (store := store_for("memory://", "fanin")).open()
    await store.join("peer", msgpack.encode(Profile(lease=10)))
    # Its own lease, which is far longer, must have no say.
    watcher = heartbeat.Heartbeat(Link(store, "memory://", 0), 3600, 3600, lambda *_: None)

    async def beat_at(times):
        for clock.now in times:
            await watcher._beat(store)
            await asyncio.sleep(0)
            if not await store.workers():
                return clock.now
        return None

    yield beat_at
    await watcher.stop()


async def test_a_peer_expires_after_a_full_lease_of_contact(seen_until):
    assert await seen_until(range(100, 200)) == 110


async def test_a_gap_in_contact_starts_the_count_again(seen_until):
    assert await seen_until([*range(100, 109), *range(115, 200)]) == 125
