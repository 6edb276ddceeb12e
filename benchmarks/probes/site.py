"""What a probe is given, and its ways of timing and waiting."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median
from time import perf_counter

from msgspec import Struct

MB = 1e6


class Site(Struct):
    url: str
    """Empty for no store."""
    folder: str
    scale: float
    profile: bool = False

    @property
    def figures_file(self) -> Path:
        return Path(self.folder) / "figures.jsonl"

    def size(self, full: int) -> int:
        return max(2, round(full * self.scale))


async def timed[T](work: Awaitable[T]) -> tuple[float, T]:
    """Milliseconds, and the outcome."""
    began = perf_counter()
    outcome = await work
    return (perf_counter() - began) * 1000, outcome


async def median_ms(work: Callable[[], Awaitable[object]], times: int) -> float:
    return median([(await timed(work()))[0] for _ in range(times)])


async def until(condition: Callable[[], Awaitable[object]], poll: float = 0.01) -> None:
    while not await condition():
        await asyncio.sleep(poll)
