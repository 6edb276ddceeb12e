"""The calls that the file store and the memory store answer alike."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from fanin.errors import StoreError
from fanin.stores.batch import RunRow, StoredRun
from fanin.stores.protocol import WorkerRow
from fanin.stores.sqlite import catalog, permits, queries, workers
from fanin.stores.sqlite.runs import read

READ = "BEGIN"
# A transaction that reads first and then writes fails at once if another connection wrote in between.
WRITE = "BEGIN IMMEDIATE"


class SqlStore(ABC):
    def __init__(self) -> None:
        if sqlite3.sqlite_version_info < (3, 38):
            raise StoreError(
                f"fanin needs SQLite 3.38 or later, and this Python has {sqlite3.sqlite_version}. "
                "Use a Python that has a newer one, or a Redis or PostgreSQL store."
            )

    @abstractmethod
    def _transact[T](self, begin: str, work: Callable[..., T], *args: Any) -> Awaitable[T]:
        """Call `work(db, *args)` in a `READ` or `WRITE` transaction."""

    async def read(self, runs: Sequence[tuple[str, int]]) -> list[StoredRun | None]:
        return await self._transact(READ, read, runs)

    async def running(self, ids: Sequence[str]) -> set[str]:
        return await self._transact(READ, queries.running, ids)

    async def list_runs(
        self, *, workflow: str | None, status: str | None, limit: int, before: int | None
    ) -> tuple[list[RunRow], int | None]:
        return await self._transact(READ, queries.list_runs, workflow, status, limit, before)

    async def counts(self) -> dict[str, dict[str, int]]:
        return await self._transact(READ, queries.counts)

    async def backlog(self) -> int:
        return await self._transact(READ, queries.backlog)

    async def prune(self, *, ended_before: float, workflow: str | None, status: str | None, limit: int) -> int:
        return await self._transact(WRITE, queries.prune, ended_before, workflow, status, limit)

    async def entries(self, space: str, keys: Sequence[str] | None = None) -> dict[str, bytes]:
        return await self._transact(READ, catalog.entries, space, keys)

    async def holders(self, keys: Sequence[str]) -> dict[str, list[str]]:
        return await self._transact(READ, permits.holders, keys)

    async def join(self, worker: str, info: bytes) -> None:
        await self._transact(WRITE, workers.join, worker, info)

    async def describe(self, worker: str, info: bytes) -> None:
        await self._transact(WRITE, workers.describe, worker, info)

    async def beat(self, worker: str) -> list[WorkerRow]:
        return await self._transact(WRITE, workers.beat, worker)

    async def workers(self) -> list[WorkerRow]:
        return await self._transact(READ, workers.workers)
