"""What every store provides. `batch.py` holds the rules of a commit, and tests/stores checks both."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from fanin.stores.batch import Batch, Reply, RunRow, StoredRun

type Listener = Callable[[str | None], None]
"""Called on the store's event loop with a notice, or with `None` when notices may have been missed."""


class WorkerRow(Struct):
    id: str
    info: bytes
    beats: int
    """Goes up with each heartbeat. Peers time its silence on their own clocks, so no two clocks are compared."""
    silent_for: float
    """Seconds since the last heartbeat by the store's clock, for display."""
    idle: int
    gone: bool = False
    """True if the store knows for certain that the worker's process has ended."""


class Store(Protocol):
    """One namespace in one database, used from one event loop. Calls may overlap.

    A call raises `StoreUnavailable` if the store is unreachable, busy or silent, and `StoreError` if it refused
    and changed nothing. A store never repeats a write by itself, and connects again on the next call. No message
    holds a password.
    """

    async def open(self, *, create: bool = True) -> None:
        """Connect, check the format and the server's settings, and migrate. A missing store is made if `create`."""

    async def close(self) -> None:
        """Let go of every connection and thread. Safe at any point, and more than once."""

    def twin(self) -> Store:
        """An unopened store on the same data, for use on another thread's event loop."""

    async def listen(self, listener: Listener) -> None:
        """From when this returns until `close`, hear the notices of batches that other store objects commit.

        Its own may be heard too. A store with no way to carry text reports `None` for each change.
        """

    async def commit(self, batch: Batch) -> Reply:
        """Apply a batch, durably and atomically."""

    async def read(self, runs: Sequence[tuple[str, int]]) -> list[StoredRun | None]:
        """For each (id, position): the run, its chunks from that position on, and its mail; `None` if unknown."""

    async def running(self, ids: Sequence[str]) -> set[str]:
        """Those of these runs that exist and have not ended."""

    async def list_runs(
        self, *, workflow: str | None, status: str | None, limit: int, before: int | None
    ) -> tuple[list[RunRow], int | None]:
        """A page of runs, newest first, and the `before` of the next page if there is one.

        It costs no more as the store grows, whatever the filters.
        """

    async def counts(self) -> dict[str, dict[str, int]]:
        """Runs by workflow, then status, with no zeros. It costs no more as the store grows."""

    async def backlog(self) -> int:
        """How many runs are ready."""

    async def prune(self, *, ended_before: float, workflow: str | None, status: str | None, limit: int) -> int:
        """Delete up to `limit` matching ended runs that are not children, each with its whole family.

        A run is kept while any of its family is running, and never keeps others from being found. Returns how
        many runs went, children included. Thousands of children may go in several steps, before their root.
        """

    async def entries(self, space: str, keys: Sequence[str] | None = None) -> dict[str, bytes]:
        """The catalog's values in one space: all of them, or those of `keys` that exist."""

    async def holders(self, keys: Sequence[str]) -> dict[str, list[str]]:
        """For each of these keys that has any, who holds permits that have not been freed."""

    async def join(self, worker: str, info: bytes) -> None:
        """Add a worker. Adding it again changes only its `info`."""

    async def describe(self, worker: str, info: bytes) -> None:
        """Change a worker's `info`. Unlike `join`, this cannot bring back one that was evicted."""

    async def beat(self, worker: str) -> list[WorkerRow]:
        """Count a heartbeat for this worker, if it is still in the store, and return `workers()`."""

    async def workers(self) -> list[WorkerRow]:
        """Every worker that has joined and has not been evicted."""

    async def evict(self, worker: str, beats: int | None = None) -> bool:
        """Remove a worker, unless `beats` is given and is no longer its count. Returns whether this removed it.

        In the same moment its runs become ready, its permits are freed and its taken offers are lost.
        """
