"""The SQLite file store, and the memory store that runs the same SQL."""

from fanin.stores.sqlite.file import SqliteStore
from fanin.stores.sqlite.memory import MemoryStore

__all__ = ["MemoryStore", "SqliteStore"]
