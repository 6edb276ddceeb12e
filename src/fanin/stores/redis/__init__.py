"""The store for Redis and Valkey. lua/keys.lua lists its keys."""

from fanin.stores.redis.store import RedisStore

__all__ = ["RedisStore"]
