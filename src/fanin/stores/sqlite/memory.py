"""`memory://`: SQLite in memory. It uses no thread, and commits use no clock, so it runs under virtual time."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any

from fanin.errors import StoreError
from fanin.stores.batch import Batch, Reply
from fanin.stores.protocol import Listener
from fanin.stores.sqlite import schema, workers
from fanin.stores.sqlite.base import WRITE, SqlStore
from fanin.stores.sqlite.commit import commit
from fanin.stores.sqlite.database import Database
from fanin.stores.sqlite.failures import explain

_NAME = "memory://"


class _Data:
    """What twins share. It lasts as long as any of them."""

    def __init__(self, namespace: str) -> None:
        self.db = Database(":memory:", namespace)
        self.db.change("PRAGMA temp_store = MEMORY")
        weakref.finalize(self, self.db.close).atexit = False
        self.lock = threading.Lock()
        self.now = 0.0
        """The time of the latest batch."""
        self.listeners: list[tuple[MemoryStore, asyncio.AbstractEventLoop, Listener]] = []


class MemoryStore(SqlStore):
    def __init__(self, url: str, namespace: str) -> None:
        super().__init__()
        if url != _NAME:
            raise StoreError("Nothing may follow memory://. For a file, use sqlite:///PATH.")
        self._data = _Data(namespace)

    def twin(self) -> MemoryStore:
        return copy(self)

    async def open(self, *, create: bool = True) -> None:
        if not await self._transact(WRITE, schema.is_current, _NAME, create):
            await self._transact(WRITE, schema.install, _NAME)

    async def close(self) -> None:
        with self._data.lock:
            self._data.listeners = [entry for entry in self._data.listeners if entry[0] is not self]

    async def listen(self, listener: Listener) -> None:
        with self._data.lock:
            self._data.listeners = [*self._data.listeners, (self, asyncio.get_running_loop(), listener)]

    async def commit(self, batch: Batch) -> Reply:
        self._data.now = batch.now
        reply, fresh = await self._transact(WRITE, commit, batch, batch.now)
        if fresh and batch.notices:
            for store, loop, listener in self._data.listeners:
                if store is not self:
                    # A listener's loop may have ended without closing its store.
                    with suppress(RuntimeError):
                        for notice in batch.notices:
                            loop.call_soon_threadsafe(listener, notice)
        return reply

    async def evict(self, worker: str, beats: int | None = None) -> bool:
        return await self._transact(WRITE, workers.evict, worker, beats, self._data.now)

    async def _transact[T](self, begin: str, work: Callable[..., T], *args: Any) -> T:
        try:
            with self._data.lock:
                return self._data.db.transact(begin, work, *args)
        except Exception as error:
            raise explain(error, _NAME)  # noqa: B904
