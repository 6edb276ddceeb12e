"""Runs one probe, and prints its figures as JSON."""

import asyncio
import sys

import msgspec

from benchmarks.probes import PROBES
from benchmarks.probes.site import Site
from benchmarks.profiling import profiled


async def main(name: str, site: Site) -> None:
    [probe] = (probe for probe in PROBES if probe.name == name)
    with profiled(site.profile):
        figures = [figure async for figure in probe.figures(site)]
    print(msgspec.json.encode(figures).decode())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], msgspec.json.decode(sys.argv[2], type=Site)))
