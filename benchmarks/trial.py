"""One timed piece of work for one engine. The peers' environment imports this, so it needs only Python."""

from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks.graphs import DIAMOND, SHAPES, Graph

PAUSE = 0.001
"""How long a step that suspends sleeps."""
WARM_UP_SECONDS = 0.25
WARM_UP_RUNS = 500
"""Diamonds run untimed, five at a time, until either bound. Node's compiler and PostgreSQL's plans need it."""
SENT_STEP = "join"
"""The step that goes to another queue."""


@dataclass(frozen=True)
class Trial:
    shape: str
    """A key of `SHAPES`, for one run of `size` steps. Or `size` diamonds: "diamonds" together, "latency" in turn."""
    size: int
    body: Literal["instant", "suspend", "def"] = "instant"
    result_bytes: int = 0
    layout: Literal["together", "apart", "queue"] = "together"
    """Who runs the steps: the client's process, two other processes, or the client's but for `SENT_STEP`."""
    url: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    profile: bool = False

    def graph(self) -> Graph:
        return SHAPES[self.shape](self.size) if self.shape in SHAPES else DIAMOND

    @property
    def runs(self) -> range:
        return range(1 if self.shape in SHAPES else self.size)

    @property
    def worker_processes(self) -> int:
        return {"together": 0, "apart": 2, "queue": 1}[self.layout]
