"""The cases in which fanin runs beside a peer, and the turns that they take."""

from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from benchmarks.results import Comparison, Samples
from benchmarks.stores import DURABLE, Condition, Stores
from benchmarks.timing import Timing, time_trial
from benchmarks.trial import Trial

HEADLINE_PEERS = {
    "none": ["graphlib", "graphlib-tuned", "dask"],
    "sqlite": ["dbos", "dbos-tuned"],
    "redis": ["bullmq"],
    "postgres": ["dbos"],
}
"""Targets are set beside the first. The others are shown for reference."""
REAL_USE_PEERS = {"none": ["graphlib"], "sqlite": ["dbos-tuned"], "redis": ["bullmq"], "postgres": ["dbos"]}
ALL = ("none", *DURABLE)
SERVERS = ("redis", "postgres")
FLUSHING = ("sqlite", "postgres")


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    title: str
    trial: Trial
    dbos_size: int
    """DBOS is given less, or it would take most of the time."""
    targets: dict[str, float | None]
    """For each store that the case runs on: how many times better than the peer fanin should be."""
    condition: Condition = "near"

    @property
    def stores(self) -> tuple[str, ...]:
        return tuple(self.targets)

    @property
    def default_stores(self) -> tuple[str, ...]:
        return self.stores


def _headline(title: str, trial: Trial, dbos_size: int, *targets: float | None) -> Case:
    return Case("headline", trial.shape, title, trial, dbos_size, dict(zip(ALL, targets, strict=True)))


def _real(
    name: str, title: str, trial: Trial, dbos_size: int, on: tuple[str, ...], condition: Condition = "near"
) -> Case:
    targets = {store: None if store == "none" else 2.0 for store in on}
    return Case("real", name, title, trial, dbos_size, targets, condition)


CASES = [
    _headline("Diamonds", Trial("diamonds", 2000), 100, 1.2, 60, 5, 45),
    _headline("Chain", Trial("chain", 1000), 400, 1.2, 8, 2.5, 6),
    _headline("Fan", Trial("fan", 10_000), 400, 1.2, 60, 6, 45),
    _headline("Latency", Trial("latency", 100), 40, None, 8, 2, 6),
    _real("suspend", "Steps that sleep 1 ms", Trial("diamonds", 1000, body="suspend"), 50, ALL),
    _real("def", "Plain `def` steps", Trial("diamonds", 1000, body="def"), 50, ALL),
    _real("1kb", "Results of 1 KB", Trial("diamonds", 1000, result_bytes=1000), 50, DURABLE),
    _real("1mb", "Results of 1 MB", Trial("diamonds", 25, result_bytes=1_000_000), 12, DURABLE),
    _real("apart", "A client and two worker processes", Trial("diamonds", 1000, layout="apart"), 50, DURABLE),
    _real("queue", "A step on another queue", Trial("diamonds", 1000, layout="queue"), 40, DURABLE),
    _real("far", "Store 1 ms away", Trial("diamonds", 1000), 40, SERVERS, "far"),
    _real("far-chain", "Store 1 ms away, chain", Trial("chain", 300), 50, SERVERS, "far"),
    _real("slow-disk", "fsync of 2 ms", Trial("diamonds", 1000), 40, DURABLE, "slow disk"),
    _real("slow-disk-chain", "fsync of 2 ms, chain", Trial("chain", 200), 100, FLUSHING, "slow disk"),
]


def candidates(engine: str, case: Case) -> list[dict[str, Any]]:
    """The settings that an engine tries in the first round. It keeps the best."""
    trial = case.trial
    serial = trial.shape in ("chain", "latency")
    match engine:
        case "graphlib-tuned":
            return [{"eager": True, "uvloop": True}]
        case "dask":
            return [{}, {"threads": 2}]
        case "bullmq" if serial:
            return [{"concurrency": 1}, {"concurrency": 4}]
        case "bullmq":
            return [{"concurrency": 100}, {"concurrency": 300, "pipeline": True}]
        case "dbos-tuned":
            return [settings | {"wal": True} for settings in candidates("dbos", case)]
        case "dbos":
            few: dict[str, Any] = {"concurrency": 8, "threads": 1}
            many: dict[str, Any] = {"concurrency": 32, "threads": 8}
            if trial.layout != "together":
                few, many = {"concurrency": 16, "threads": 2, "poll": 0.01}, many | {"poll": 0.05}
            return [{"uvloop": True, **settings} for settings in ([few] if serial else [few, many])]
    return [{}]


def compare(
    case: Case, store: str, stores: Stores, *, scale: float, rounds: int, fanin_only: bool, profile: bool
) -> Comparison:
    """The engines take turns, so that a change in the machine's load touches them all."""
    latency = case.trial.shape == "latency"
    names = ["fanin"]
    if not fanin_only:
        names += (HEADLINE_PEERS if case.suite == "headline" else REAL_USE_PEERS)[store]
    # With no store, the usual sizes would be over in a few milliseconds.
    full_size = 10_000 if store == "none" and not latency else case.trial.size
    fanin, *peers = everyone = [
        Samples(name, max(2, round((case.dbos_size if "dbos" in name else full_size) * scale))) for name in names
    ]

    def time_once(samples: Samples, settings: dict[str, Any]) -> Timing:
        with stores.empty(store, case.condition) as place:
            trial = replace(case.trial, url=place.url, size=samples.size, settings=settings, profile=profile)
            return time_trial(samples.engine, trial, place.folder, place.variables)

    commits = []
    for _ in range(rounds):
        for samples in everyone:
            choices = [samples.settings] if samples.values else candidates(samples.engine, case)
            tried = [(time_once(samples, settings), settings) for settings in choices]
            timing, samples.settings = (min if latency else max)(tried, key=lambda pair: pair[0].value)
            samples.values.append(timing.value)
            if samples is fanin:
                commits.append(timing.commits_per_step)
    return Comparison(case.title, "ms" if latency else "steps/s", fanin, peers, median(commits), case.targets[store])
