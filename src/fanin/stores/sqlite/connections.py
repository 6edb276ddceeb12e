"""The connections to a file: one that writes and keeps the write-ahead log short, and one that reads."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fanin.errors import StoreError
from fanin.stores.sqlite import schema
from fanin.stores.sqlite.base import READ, WRITE
from fanin.stores.sqlite.database import Database, file_uri

LOG_LIMIT = 1 << 20
"""The log is cut to this size each time it starts over, so a longer file means that a checkpoint is due."""
OVERGROWN_LOG = 32 << 20
"""Past this size, writers pause for the readers that keep the log from starting over."""
_LOG_CHECK_PAUSE = 0.005
_READERS_PAUSE = 0.1
_STEADY_GROWTH = 4
"""A log that has shrunk within this many checks may be long from one large commit alone."""


def _connect(path: Path, namespace: str, mode: str = "rw") -> Database:
    db = Database(file_uri(path, mode), namespace)
    try:
        db.connection.executescript(
            f"""PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {LOG_LIMIT};
            PRAGMA temp_store = MEMORY; PRAGMA cache_size = -16000"""
        )
    except BaseException:
        db.close()
        raise
    return db


class Reader:
    def __init__(self, path: Path, namespace: str) -> None:
        self._path = path
        self._namespace = namespace
        self._db: Database | None = None

    def transact[T](self, work: Callable[..., T], *args: Any) -> T:
        self._db = self._db or _connect(self._path, self._namespace)
        return self._db.transact(READ, work, *args)

    def close(self) -> None:
        if self._db:
            self._db.close()


class Writer:
    """Before 3.51.3, SQLite can corrupt a file if one connection writes while another checkpoints.

    So automatic checkpoints are off, and a second connection checkpoints while this one holds the write lock.
    """

    def __init__(self, path: Path, namespace: str) -> None:
        self._path = path
        self._namespace = namespace
        self._log = Path(f"{path}-wal")
        self._db: Database | None = None
        self._second: Database | None = None
        self._inode = 0
        self._checked_at = 0.0
        self._overgrown = OVERGROWN_LOG
        self._sizes: deque[int] = deque(maxlen=_STEADY_GROWTH)

    @property
    def db(self) -> Database:
        if self._db is None:
            raise StoreError(f"{self._path} is not open.")
        return self._db

    def open(self, create: bool) -> None:
        name = str(self._path)
        if not create and not self._path.exists():
            raise StoreError(f"{name} does not exist. Check the store's URL, or start a worker to make it.")
        if not self._path.parent.is_dir():
            raise StoreError(f"The folder {self._path.parent} does not exist. Make it, or choose another store URL.")
        db = self._db = self._db or _connect(self._path, self._namespace, "rwc" if create else "rw")
        current = db.transact(READ, schema.is_current, name, create)
        # Only a new file takes this. Most commits change a few bytes in each page, and write the whole page.
        db.change("PRAGMA page_size = 2048")
        if db.row("PRAGMA journal_mode = WAL") != ("wal",):
            raise StoreError(f"{name} cannot have a write-ahead log where it is. Move it to a local disk.")
        if not current:
            db.transact(WRITE, schema.install, name)
        # After a change of journal mode, the log is made by the next transaction.
        db.transact(READ, schema.is_current, name, create)
        self._inode = self._path.stat().st_ino

    def transact[T](self, work: Callable[..., T], *args: Any) -> T:
        if (now := time.monotonic()) > self._checked_at + _LOG_CHECK_PAUSE:
            self._check_log()
            self._checked_at = now
        return self.db.transact(WRITE, work, *args)

    def close(self) -> None:
        if self._db:
            # The log is safe as it is, and this only tidies up.
            with suppress(sqlite3.Error):
                if self._checked_at:
                    self._db.transact(WRITE, self._checkpoint, 0.0)
            if self._second:
                self._second.close()
            self._db.close()

    def _check_log(self) -> None:
        size = self._log_size()
        if self._sizes and size < self._sizes[-1]:
            self._sizes.clear()
        self._sizes.append(size)
        if size <= LOG_LIMIT:
            self._overgrown = OVERGROWN_LOG
            self._sizes.clear()
        elif size <= self._overgrown or len(self._sizes) < _STEADY_GROWTH:
            self.db.transact(WRITE, self._checkpoint, 0.0)
        else:
            # Only once for each doubling, since a backup may read for minutes.
            self.db.transact(WRITE, self._checkpoint, _READERS_PAUSE)
            self._overgrown = 2 * size

    def _log_size(self) -> int:
        with suppress(FileNotFoundError):
            if self._path.stat().st_ino == self._inode:
                return self._log.stat().st_size
        raise StoreError(
            f"{self._path} or its -wal file was deleted or moved while in use, so new writes would be lost. "
            "Stop every process that uses the store, then start them again."
        )

    def _checkpoint(self, _locked: Database, pause: float) -> None:
        self._second = self._second or _connect(self._path, self._namespace)
        time.sleep(pause)  # For readers of older commits, past which a checkpoint cannot go.
        self._second.row("PRAGMA wal_checkpoint(PASSIVE)")
        time.sleep(pause)  # For readers that began before it, and so still use the log.
