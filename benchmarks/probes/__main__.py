"""Runs one probe, and saves each figure as it comes."""

import asyncio
import sys

import msgspec

from benchmarks.probes import PROBES
from benchmarks.probes.site import Site
from benchmarks.profiling import profiled


async def main(name: str, site: Site) -> None:
    [probe] = (probe for probe in PROBES if probe.name == name)
    with site.figures_file.open("ab", buffering=0) as file, profiled(site.profile):
        async for figure in probe.figures(site):
            file.write(msgspec.json.encode(figure) + b"\n")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], msgspec.json.decode(sys.argv[2], type=Site)))
