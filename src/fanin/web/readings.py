"""Runs' states, read once for all who look at them."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from fanin import Engine, RunState, StoreUnavailable

PATIENCE = 10.0
REST = 8
"""After work on a large run comes a rest this many times as long, so that looking takes a small share of a core."""
_CHEAP = 0.01
_MOST_KEPT = 8


@asynccontextmanager
async def patiently() -> AsyncIterator[None]:
    """A store that says nothing is away too."""
    try:
        async with asyncio.timeout(PATIENCE):
            yield
    except TimeoutError:
        raise StoreUnavailable(f"The store did not answer within {PATIENCE:g} s.") from None


@dataclass(slots=True)
class _Reading:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    state: RunState | None = None
    good_until: float = 0.0


class Readings:
    """Only states that were costly to read are kept, and only the latest few."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._kept: dict[str, _Reading] = {}

    async def state(self, run: str, *, fresh: bool = False) -> RunState:
        """Unless `fresh`, a large run's state may be a few seconds old."""
        reading = self._kept.get(run) or _Reading()
        async with reading.lock:
            if reading.state and not fresh and time.monotonic() < reading.good_until:
                return reading.state
            handle = await self._engine.get(run)
            began = time.thread_time()
            reading.state = await handle.state()
            cost = time.thread_time() - began
            reading.good_until = time.monotonic() + cost * REST
            self.forget(run)
            if cost > _CHEAP:
                self._kept[run] = reading
                if len(self._kept) > _MOST_KEPT:
                    del self._kept[next(iter(self._kept))]
            return reading.state

    def forget(self, run: str) -> None:
        self._kept.pop(run, None)

    async def silent_workers(self) -> set[str]:
        return {worker.id for worker in await self._engine.workers() if not worker.alive}
