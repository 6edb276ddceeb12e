"""The cases that measure fanin alone. Each is an async generator of figures, run in a process of its own."""

import sys
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import msgspec

from benchmarks.probes import commands, dashboard, features, footprint, growth, history, large_runs, load, spreading
from benchmarks.probes.site import Site
from benchmarks.processes import child, output_of
from benchmarks.results import Figure
from benchmarks.stores import DURABLE, Stores

TIMEOUT = 900


@dataclass(frozen=True)
class Probe:
    suite: str
    name: str
    figures: Callable[[Site], AsyncIterator[Figure]]
    default_stores: tuple[str, ...] = ("sqlite",)
    stores: tuple[str, ...] = DURABLE
    shares_history: bool = False
    """Whether it uses the store of a million runs, which is filled only once."""


_NONE = ("none",)

PROBES = [
    Probe("scale", "growth", growth.growth, _NONE, (*_NONE, *DURABLE)),
    Probe("scale", "million-steps", growth.million_steps, _NONE, _NONE),
    Probe("scale", "map", large_runs.map_beside_fan, DURABLE),
    Probe("scale", "map-kill", spreading.killed_map, DURABLE),
    Probe("scale", "spread", spreading.wide_run, DURABLE),
    Probe("scale", "backlog", footprint.backlog),
    Probe("scale", "parked", footprint.parked),
    Probe("scale", "endurance", footprint.endurance, shares_history=True),
    Probe("scale", "history", history.small_beside_large, shares_history=True),
    Probe("scale", "load", load.per_step, DURABLE),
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
    Probe("features", "api", dashboard.routes, shares_history=True),
    Probe("features", "pages", dashboard.pages, shares_history=True),
]


def measure(probe: Probe, store: str, stores: Stores, *, scale: float, profile: bool) -> list[Figure]:
    with stores.empty(store) as place:
        url = stores.shared(store).url if probe.shares_history else place.url
        site = msgspec.json.encode(Site(url, str(place.folder), scale, profile)).decode()
        with child([sys.executable, "-m", "benchmarks.probes", probe.name, site]) as process:
            return msgspec.json.decode(output_of(process, TIMEOUT), type=list[Figure])
