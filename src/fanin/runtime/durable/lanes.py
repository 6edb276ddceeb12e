"""The lanes in which ready runs and offered steps wait, so that each reaches only workers that can use it."""

from msgspec import Struct

from fanin.definition.step import DEFAULT_QUEUE
from fanin.runtime.origin import digest
from fanin.runtime.program import Program

LANES = "lanes"
UNREADABLE = "unreadable:1"
"""No worker of this format asks for it."""


class SideLane(Struct, frozen=True, omit_defaults=True):
    """For runs that were set aside: until a worker has these handlers, or has room at the gate of this limit."""

    workflow: str
    handlers: tuple[str, ...] = ()
    fingerprint: str = ""
    """Of the graph whose handlers are lacking."""
    limit: str = ""
    children: bool = False

    @property
    def name(self) -> str:
        return f"side:{digest(self.workflow, self.handlers, self.fingerprint, self.limit, self.children)}"


def run_lane(workflow: str, family: str | None = None) -> str:
    """A run that has a `family` is a child."""
    return through_lane(workflow) if family else f"run:{workflow}"


def through_lane(workflow: str) -> str:
    """For children and cancelled runs, which must not wait behind a backlog of parents."""
    return f"through:{workflow}"


def offer_lane(queue: str, workflow: str, *, children: bool) -> str:
    return f"{'child-step' if children else 'step'}:{len(queue)}:{queue}:{workflow}"


def home_queue(program: Program) -> str:
    """Workers that serve this queue own the workflow's runs. The others do so only while there is none."""
    return DEFAULT_QUEUE if DEFAULT_QUEUE in program.queues else min(program.queues)
