"""Knowing at once that a worker's process has ended.

Each worker holds an exclusive lock on a tiny database beside the store, and the system drops that lock when the
process ends. Only SQLite may open these files: closing any other handle would drop a POSIX lock too.
"""

import hashlib
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

from fanin.stores.sqlite.database import file_uri


class Presence:
    """The locks of one store and its twins, held until the last of them closes."""

    def __init__(self, path: Path, namespace: str) -> None:
        self._path = path
        self._namespace = namespace
        self._mutex = threading.RLock()
        self._held: dict[str, sqlite3.Connection] = {}
        self._users = 0

    def enter(self) -> None:
        with self._mutex:
            self._users += 1

    def leave(self) -> None:
        with self._mutex:
            self._users -= 1
            if not self._users:
                for worker in list(self._held):
                    self.forget(worker)

    def hold(self, worker: str) -> None:
        with self._mutex:
            if worker in self._held:
                return
            lock = sqlite3.connect(self._file(worker), timeout=0.1, autocommit=True, check_same_thread=False)
            try:
                # The mark is written under the lock, so a marked file with no lock has lost its process.
                lock.executescript(
                    """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE;
                    PRAGMA user_version = 1"""
                )
            except sqlite3.Error:
                # Another store object holds it, or the disk is full. The lease still finds a dead worker.
                lock.close()
            else:
                self._held[worker] = lock

    def forget(self, worker: str) -> None:
        """Remove the worker's file, whoever made it. A worker with no file is never taken for gone."""
        with self._mutex:
            if lock := self._held.pop(worker, None):
                with closing(lock), suppress(sqlite3.Error):
                    lock.execute("PRAGMA user_version = 0")
            with suppress(OSError):
                self._file(worker).unlink()

    def is_gone(self, worker: str) -> bool:
        if worker in self._held:
            return False
        try:
            with closing(sqlite3.connect(file_uri(self._file(worker), "ro"), uri=True, timeout=0)) as probe:
                return bool(probe.execute("PRAGMA user_version").fetchone()[0])
        except sqlite3.Error:
            return False

    def _file(self, worker: str) -> Path:
        digest = hashlib.sha256(f"{self._namespace} {worker}".encode()).hexdigest()
        return Path(f"{self._path}-worker-{digest[:24]}")
