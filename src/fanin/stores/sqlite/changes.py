"""Noticing what other connections commit, since SQLite carries no notices."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

from fanin.stores.sqlite.database import Database

_SHORTEST_PAUSE = 0.001
_LONGEST_PAUSE = 0.025
# A worker's batch raises its own number, which saves writing a second page. Heartbeats raise nothing.
_PROGRESS = "SELECT changes, (SELECT total(number + 1) FROM workers WHERE ns = $ns) FROM namespaces WHERE ns = $ns"


def count_change(db: Database) -> None:
    """Make listeners notice a change that is not a worker's batch."""
    db.change("UPDATE namespaces SET changes = changes + 1 WHERE ns = $ns")


class Watcher:
    """Polls on the connection that writes, whose `data_version` moves only when another connection commits."""

    def __init__(self, db: Database, report: Callable[[], object]) -> None:
        self._db = db
        self._report = report
        self._version = db.row("PRAGMA data_version")
        self._progress = db.row(_PROGRESS)
        self._own_changes = db.connection.total_changes
        self._active_at = self._polled_at = time.monotonic()

    def tick(self) -> float:
        """Poll if it is time, and return the seconds until it is time again."""
        now = time.monotonic()
        if (own_changes := self._db.connection.total_changes) != self._own_changes:
            self._own_changes, self._active_at = own_changes, now
        if now >= self._due():
            self._polled_at = now
            # Whatever is wrong with the file, the next call will meet it and say so.
            with suppress(sqlite3.Error):
                self._poll()
        return self._due() - now

    def _due(self) -> float:
        quiet = self._polled_at - self._active_at
        return self._polled_at + min(max(quiet / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _poll(self) -> None:
        if (version := self._db.row("PRAGMA data_version")) != self._version:
            progress = self._db.row(_PROGRESS)
            self._version = version
            if progress != self._progress:
                self._progress, self._active_at = progress, self._polled_at
                self._report()
