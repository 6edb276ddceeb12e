"""What is measured, and how it is saved."""

import os
import platform
from datetime import UTC, datetime
from statistics import median

import msgspec
from msgspec import Struct

from benchmarks.processes import HOME

RESULTS = HOME / "results"


class Samples(Struct):
    engine: str
    size: int
    values: list[float] = []
    settings: dict[str, object] = {}

    @property
    def median(self) -> float:
        return median(self.values)


class Comparison(Struct):
    """fanin beside its peers. The target is for the first of them."""

    title: str
    unit: str
    fanin: Samples
    peers: list[Samples]
    commits_per_step: float
    target: float | None

    def ratio(self, peer: Samples) -> float:
        """How many times better fanin does."""
        return peer.median / self.fanin.median if self.unit == "ms" else self.fanin.median / peer.median


class Figure(Struct):
    """One measurement of fanin alone, and what it should be."""

    title: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def distance(self) -> float | None:
        """Above 1, it falls short."""
        if self.at_least is not None:
            return self.at_least / self.value
        return None if self.at_most is None else self.value / self.at_most


class Result(Struct):
    suite: str
    case: str
    store: str
    comparison: Comparison | None = None
    figures: list[Figure] = []
    problem: str = ""
    """Why the case stopped short."""


class Session(Struct):
    """One invocation of the benchmarks."""

    scale: float
    fanin_only: bool
    began: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    cores: str = f"{os.process_cpu_count()} {platform.machine()} cores"
    versions: dict[str, str] = {}
    results: list[Result] = []

    def save(self) -> None:
        RESULTS.mkdir(parents=True, exist_ok=True)
        path = RESULTS / f"{self.began:%Y%m%d-%H%M%S-%f}.json"
        draft = path.with_suffix(".draft")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(self)))
        draft.replace(path)


def saved_sessions(scale: float) -> list[Session]:
    """Oldest first."""
    sessions = (msgspec.json.decode(path.read_bytes(), type=Session) for path in sorted(RESULTS.glob("*.json")))
    return [session for session in sessions if session.scale == scale]


def latest_results(sessions: list[Session]) -> dict[tuple[str, str], Result]:
    """The last of each case on each store, less the comparisons in which the peers did not run."""
    return {
        (result.case, result.store): result
        for session in sessions
        for result in session.results
        if not (session.fanin_only and (result.comparison or result.problem))
    }
