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

    @property
    def name(self) -> str:
        return f"side:{digest(self.workflow, self.handlers, self.fingerprint, self.limit)}"


def run_lane(workflow: str) -> str:
    return f"run:{workflow}"


def offer_lane(queue: str, workflow: str) -> str:
    return f"step:{len(queue)}:{queue}:{workflow}"


def home_queue(program: Program) -> str:
    """Workers that serve this queue own the workflow's runs. The others do so only while there is none."""
    return DEFAULT_QUEUE if DEFAULT_QUEUE in program.queues else min(program.queues)
