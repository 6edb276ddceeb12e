"""Telling a deploy that dropped a workflow from another program that never had it.

Stopping a subscription by mistake loses events, and keeping one too long only leaves runs that wait in plain sight.
So a worker retires another's triggers only where it is evidently that worker's successor.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from msgspec import Struct

from fanin.runtime.durable.peers import Profile
from fanin.runtime.origin import digest

_MOST_SIBLINGS = 100


class Deployment(Struct, frozen=True, omit_defaults=True):
    """The set-up of the worker that last registered a workflow. It is blank if none did, or once it is retired."""

    workflows: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    service: str | None = None
    program: str = ""
    beside: tuple[str, ...] = ()
    """Marks of the workers that were running then, which are therefore no successors."""
    late: bool = False
    """Whether the workflow came only after its engine had opened, as it may again."""

    @classmethod
    def of(
        cls, names: Iterable[str], queues: Iterable[str], service: str | None, peers: Sequence[Profile], *, late: bool
    ) -> Deployment:
        beside = tuple(sorted({_mark(peer, service) for peer in peers}))
        return cls(tuple(sorted(names)[:_MOST_SIBLINGS]), tuple(sorted(set(queues))), service, _program(), beside, late)

    def is_replaced_by(self, worker: Profile, service: str | None, now: float) -> bool:
        if worker.queues != self.queues or _mark(worker, self.service) in self.beside:
            return False
        if self.late and now < worker.started_at + worker.lease:
            return False
        if self.service:
            return service == self.service
        return self.program == _program() and not set(self.workflows).isdisjoint(worker.workflows)


def _program() -> str:
    return ascii(PurePath(sys.argv[0] if sys.argv else "").name)


def _mark(worker: Profile, service: str | None) -> str:
    """With no name to go by, a set-up that has run alongside stays a neighbour when it restarts."""
    return digest(worker.host, worker.pid, worker.started_at) if service else worker.digest
