"""The cases that measure fanin alone. Each is an async generator of figures, run in a process of its own."""

import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass

import msgspec

from benchmarks.probes import api, commands, features, footprint, growth, history, large_runs, load, pages, spreading
from benchmarks.probes.site import Site
from benchmarks.processes import Unavailable, child, output_of
from benchmarks.results import Figure
from benchmarks.stores import DURABLE, Stores

TIMEOUT = 180
FILLING_TIMEOUT = 600


@dataclass(frozen=True)
class Probe:
    suite: str
    name: str
    figures: Callable[[Site], AsyncIterator[Figure]]
    default_stores: tuple[str, ...] = ("sqlite",)
    stores: tuple[str, ...] = DURABLE
    shares_history: bool = False
    """Whether it uses the store of a million runs, which is filled only once."""
    program: str = ""
    """One that it needs on the PATH, by the name of Debian's package."""


_NONE = ("none",)

PROBES = [
    Probe("headline", "load", load.per_step, DURABLE),
    Probe("scale", "growth", growth.growth, _NONE, (*_NONE, *DURABLE)),
    Probe("scale", "million-steps", growth.million_steps, _NONE, _NONE),
    Probe("scale", "map", large_runs.map_beside_fan, DURABLE),
    Probe("scale", "map-kill", spreading.killed_map, DURABLE),
    Probe("scale", "spread", spreading.wide_run, DURABLE),
    Probe("scale", "backlog", footprint.backlog, DURABLE),
    Probe("scale", "parked", footprint.parked, DURABLE),
    Probe("scale", "endurance", footprint.endurance, shares_history=True),
    Probe("scale", "history", history.small_beside_large, shares_history=True),
    Probe("features", "maps", features.maps),
    Probe("features", "children", features.children),
    Probe("features", "signals", features.signals),
    Probe("features", "events", features.events),
    Probe("features", "limits", features.limits),
    Probe("features", "retries", features.retries),
    Probe("features", "payload", large_runs.payload_chain),
    Probe("features", "orphans", spreading.orphans),
    Probe("features", "state", large_runs.state),
    Probe("features", "start-up", commands.start_up, _NONE, _NONE),
    Probe("features", "commands", commands.each_command, shares_history=True),
    Probe("features", "api", api.routes, shares_history=True),
    Probe("features", "pages", pages.drawing, shares_history=True, program="chromium"),
]


def measure(probe: Probe, store: str, stores: Stores, *, scale: float, profile: bool) -> Iterator[Figure]:
    """A probe that fails gives the figures that it had, and then raises."""
    if probe.program and not shutil.which(probe.program):
        raise Unavailable(f"{probe.program} is not installed. On Debian, run: apt-get install {probe.program}")
    with stores.empty(store) as place:
        url = stores.shared(store).url if probe.shares_history else place.url
        site = Site(url, str(place.folder), scale, profile)
        site.figures_file.touch()
        try:
            command = [sys.executable, "-m", "benchmarks.probes", probe.name, msgspec.json.encode(site).decode()]
            with child(command) as process:
                output_of(process, (FILLING_TIMEOUT if probe.shares_history else TIMEOUT) * max(1, scale))
        finally:
            yield from msgspec.json.Decoder(Figure).decode_lines(site.figures_file.read_bytes())
