"""From a URL to a store, without ever showing its password."""

import re
from importlib import import_module

from fanin.errors import StoreError
from fanin.stores.protocol import Store

# scheme: (package, class)
_STORES = {
    "memory": ("sqlite", "MemoryStore"),
    "sqlite": ("sqlite", "SqliteStore"),
    "redis": ("redis", "RedisStore"),
    "rediss": ("redis", "RedisStore"),
    "postgres": ("postgres", "PostgresStore"),
    "postgresql": ("postgres", "PostgresStore"),
}
_DRIVERS = {"redis": "redis[hiredis]", "postgres": "asyncpg"}
_NAMESPACE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,47}")


def redact(url: str) -> str:
    """The URL with its passwords hidden, even where it is malformed or a password holds `@`, `/` or `#`."""
    if url.startswith("sqlite:"):
        return url
    url = re.sub(r"(?is)(password\s*=).*?(?=&\w+=|$)", r"\1***", url)
    url = re.sub(r"(?is)^(rediss?://)[^:]*@(?=[^@]*$)", r"\1***@", url)  # To redis-cli, a lone name is the password.
    return re.sub(r"(?s)^((?:[\w+.-]*:/+)?+[^:]*):.*@", r"\1:***@", url)


def store_for(url: str, namespace: str) -> Store:
    """An unopened store. Its driver is imported only now."""
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in _STORES:
        raise StoreError(
            f'"{redact(url)}" is not a store URL. Use sqlite:///PATH, redis://HOST, rediss://HOST, '
            "postgresql://HOST/DATABASE or memory://."
        )
    if not (isinstance(namespace, str) and _NAMESPACE.fullmatch(namespace)):
        raise StoreError(f"The namespace {namespace!r} must be 1 to 48 letters, digits, '_', '.' or '-'.")
    package, name = _STORES[scheme]
    try:
        module = import_module(f"fanin.stores.{package}")
    except ModuleNotFoundError:
        if package not in _DRIVERS:
            raise
        remedy = f"pip install '{_DRIVERS[package]}'"
        raise StoreError(f"A {scheme}:// store needs the extra fanin[{package}]. Add it with: {remedy}") from None
    store: Store = getattr(module, name)(url, namespace)
    return store
