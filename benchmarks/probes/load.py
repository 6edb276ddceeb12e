"""What one step costs the store, for working out how many servers a load needs."""

from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import asyncpg
import psutil
import redis

from benchmarks import ledger
from benchmarks.adapters.fanin import run_all
from benchmarks.graphs import DIAMOND
from benchmarks.probes.site import Site
from benchmarks.probes.workers import cpu_seconds
from benchmarks.probes.workflows import recorded
from benchmarks.results import Figure
from fanin import Engine

type Meters = dict[tuple[str, str], float]
"""Running totals, by what they count and its unit."""

CPU = "server CPU", "µs"


async def _meters(url: str) -> Meters:
    if url.startswith("sqlite"):
        return {("on disk", "bytes"): Path(url.removeprefix("sqlite:///")).stat().st_size}
    if url.startswith("redis"):
        with redis.Redis.from_url(url) as client:
            info = client.info()
        return {
            CPU: (info["used_cpu_sys"] + info["used_cpu_user"]) * 1e6,
            ("in memory", "bytes"): info["used_memory"],
            ("on the network", "bytes"): info["total_net_input_bytes"] + info["total_net_output_bytes"],
            ("written to the log", "bytes"): info["aof_current_size"],
        }
    connection = await asyncpg.connect(url)
    try:
        query = "SELECT pg_database_size(current_database()), pg_current_wal_lsn() - '0/0'"
        [(size, logged)] = await connection.fetch(query)
        server = psutil.Process(connection.get_server_pid()).parent()
        seconds = cpu_seconds(server)
        for backend in server.children():
            with suppress(psutil.NoSuchProcess):
                seconds += cpu_seconds(backend)
    finally:
        await connection.close()
    return {CPU: seconds * 1e6, ("on disk", "bytes"): size, ("written to the log", "bytes"): float(logged)}


async def per_step(site: Site) -> AsyncIterator[Figure]:
    """A busy worker shares each commit among many steps. A quiet one, with one run at a time, cannot."""
    workflow = recorded("diamond")
    async with Engine(site.url, workflows=[workflow]) as engine:
        await run_all(engine, workflow, range(-5, 0))
    for title, size, at_once in (("busy", site.size(5000), 1000), ("quiet", site.size(500), 1)):
        ledger.entries.clear()
        before = await _meters(site.url)
        async with Engine(site.url, workflows=[workflow]) as engine:
            for first in range(0, size, at_once):
                await run_all(engine, workflow, range(first, min(first + at_once, size)))
        after = await _meters(site.url)
        ledger.verify(DIAMOND, range(size), ledger.entries)
        for (what, unit), total in after.items():
            yield Figure(
                f"One step of a {title} worker: {what}", (total - before[what, unit]) / size / len(DIAMOND), unit
            )
