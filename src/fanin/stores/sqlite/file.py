"""`sqlite:///PATH`: a store in one file, which any number of processes on one machine may share."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fanin.errors import StoreError
from fanin.stores.batch import Batch, Reply
from fanin.stores.protocol import Listener, WorkerRow
from fanin.stores.sqlite import workers
from fanin.stores.sqlite.base import READ, WRITE, SqlStore
from fanin.stores.sqlite.changes import Watcher
from fanin.stores.sqlite.commit import commit
from fanin.stores.sqlite.connections import Reader, Writer
from fanin.stores.sqlite.database import Database
from fanin.stores.sqlite.presence import Presence
from fanin.stores.sqlite.thread import DatabaseThread

_PREFIX = "sqlite:///"


class SqliteStore(SqlStore):
    """Writes are made on one thread and reads on another, so a read never waits behind a locked write."""

    def __init__(self, url: str, namespace: str) -> None:
        super().__init__()
        name = url.removeprefix(_PREFIX)
        if name in (url, "", ":memory:") or "\0" in name:
            raise StoreError(
                f"{url!r} names no file. Use sqlite:///relative/path.db, sqlite:////absolute/path.db or memory://."
            )
        self._path = Path(name).expanduser().resolve()
        self._namespace = namespace
        self._presence = Presence(self._path, namespace)
        self._listeners: list[Listener] = []
        self._writing: tuple[DatabaseThread, Writer] | None = None
        self._reading: tuple[DatabaseThread, Reader] | None = None

    def twin(self) -> SqliteStore:
        twin = SqliteStore(f"{_PREFIX}{self._path}", self._namespace)
        twin._presence = self._presence
        return twin

    async def open(self, *, create: bool = True) -> None:
        if self._writing is None:
            self._writing = DatabaseThread(str(self._path)), Writer(self._path, self._namespace)
            self._presence.enter()
        thread, writer = self._writing
        try:
            await thread.call(writer.open, create)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        stopping = [pair for pair in (self._reading, self._writing) if pair]
        if self._writing:
            self._writing[0].call(self._presence.leave)
        self._reading = self._writing = None
        self._listeners.clear()
        await asyncio.gather(*(thread.stop(connection.close) for thread, connection in stopping))
        for thread, _ in stopping:
            thread.join()

    async def listen(self, listener: Listener) -> None:
        thread, writer = self._opened()
        loop = asyncio.get_running_loop()

        def report() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._tell_listeners)

        def watch() -> None:
            thread.between_calls = thread.between_calls or Watcher(writer.db, report).tick

        self._listeners.append(listener)
        await thread.call(watch)

    def _tell_listeners(self) -> None:
        for listener in self._listeners:
            listener(None)

    async def commit(self, batch: Batch) -> Reply:
        return await self._transact(WRITE, _commit, batch)

    async def join(self, worker: str, info: bytes) -> None:
        await super().join(worker, info)
        await self._opened()[0].call(self._presence.hold, worker)

    async def beat(self, worker: str) -> list[WorkerRow]:
        thread, writer = self._opened()

        def beat() -> list[WorkerRow]:
            rows = writer.transact(workers.beat, worker)
            if all(row.id != worker for row in rows):
                self._presence.forget(worker)
            return self._mark_gone(rows)

        return await thread.call(beat)

    async def workers(self) -> list[WorkerRow]:
        return await self._transact(READ, lambda db: self._mark_gone(workers.workers(db)))

    def _mark_gone(self, rows: list[WorkerRow]) -> list[WorkerRow]:
        for row in rows:
            row.gone = self._presence.is_gone(row.id)
        return rows

    async def evict(self, worker: str, beats: int | None = None) -> bool:
        thread, writer = self._opened()

        def evict() -> bool:
            evicted = writer.transact(lambda db: workers.evict(db, worker, beats, time.time()))
            if evicted or beats is None:
                self._presence.forget(worker)
            return evicted

        return await thread.call(evict)

    def _transact[T](self, begin: str, work: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        thread, writer = self._opened()
        if begin == WRITE:
            return thread.call(writer.transact, work, *args)
        self._reading = self._reading or (DatabaseThread(str(self._path)), Reader(self._path, self._namespace))
        thread, reader = self._reading
        return thread.call(reader.transact, work, *args)

    def _opened(self) -> tuple[DatabaseThread, Writer]:
        if self._writing is None:
            raise StoreError(f"The store {self._path} is closed. Use it only while its engine is open.")
        return self._writing


def _commit(db: Database, batch: Batch) -> Reply:
    # The batch's own time may be from before a long wait for the lock, which would cut a permit's linger short.
    return commit(db, batch, time.time())[0]
