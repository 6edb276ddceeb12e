"""The PostgreSQL store: one schema per namespace, and one call of a server-side function per request."""

from fanin.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
