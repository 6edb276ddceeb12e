"""From a URL to a store, without ever showing its password."""

import re
from importlib import import_module

from fanin.errors import StoreError
from fanin.stores.protocol import Store

# scheme: (package, class, the extra that installs its driver)
_STORES = {
    "memory": ("sqlite", "MemoryStore", None),
    "sqlite": ("sqlite", "SqliteStore", None),
    "redis": ("redis", "RedisStore", "redis"),
    "rediss": ("redis", "RedisStore", "redis"),
    "postgres": ("postgres", "PostgresStore", "postgres"),
    "postgresql": ("postgres", "PostgresStore", "postgres"),
}
_NAMESPACE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,47}")


def redact(url: str) -> str:
    """The URL with its passwords hidden, even where it is malformed or a password holds `@`, `/` or `#`."""
    if url.startswith("sqlite:"):
        return url
    url = re.sub(r"(?is)(password\s*=).*?(?=&\w+=|$)", r"\1***", url)
    return re.sub(r"(?s)^((?:[\w+.-]*:/+)?[^:]*):(?!//).*@", r"\1:***@", url)


def store_for(url: str, namespace: str) -> Store:
    """An unopened store. Its driver is imported only now."""
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in _STORES:
        raise StoreError(
            f'"{redact(url)}" is not a store URL. Use sqlite:///PATH, redis://HOST, rediss://HOST, '
            "postgresql://HOST/DATABASE or memory://."
        )
    if not _NAMESPACE.fullmatch(namespace):
        raise StoreError(f"The namespace {namespace!r} must be 1 to 48 letters, digits, '_', '.' or '-'.")
    package, name, extra = _STORES[scheme]
    try:
        module = import_module(f"fanin.stores.{package}")
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise StoreError(f"A {scheme}:// store needs {error.name}. Run: pip install 'fanin[{extra}]'") from None
    store: Store = getattr(module, name)(url, namespace)
    return store
