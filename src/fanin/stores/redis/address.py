"""What a redis:// or rediss:// URL says."""

import re
from math import inf
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from redis.asyncio.connection import Connection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from fanin.errors import StoreError

DEFAULT_PATIENCE = 5.0
_OPTIONS = ("volatile", "socket_timeout", "db", "username", "password", "client_name")
_TLS_PATHS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_PATHS, "ssl_password", "ssl_cert_reqs", "ssl_check_hostname")


class Address:
    """Prints as host and port alone. A bad URL is never quoted, since any part of it may be a stray password."""

    def __init__(self, url: str) -> None:
        options = _parse(url)
        if options is None:
            raise StoreError(
                "The Redis URL is malformed. Write it as redis://USER:PASSWORD@HOST:PORT/DB, with any of / ? # [ ] % "
                f"in the password percent-encoded. Its options are {', '.join(_OPTIONS)}, and for rediss:// "
                f"{', '.join(_TLS_OPTIONS)}. volatile is true or false, and socket_timeout is seconds."
            )
        for name in _TLS_PATHS:
            if name in options and not Path(options[name]).exists():
                raise StoreError(f"The Redis URL's {name} is {options[name]}, which does not exist.")
        self.volatile: bool = options.pop("volatile", "false") == "true"
        self.patience: float = options.pop("socket_timeout", DEFAULT_PATIENCE)
        """How many seconds the server may stay silent."""
        self.db: int = options.get("db", 0)
        self._class: type[Connection] = options.pop("connection_class", Connection)
        self._options: dict[str, Any] = {"host": "localhost", "port": 6379} | options

    def __str__(self) -> str:
        return f"Redis at {self._options['host']}:{self._options['port']}"

    def connection(self) -> Connection:
        """A connection that is not yet connected."""
        return self._class(
            **self._options,
            # A retry would run a script twice when only its reply was lost.
            retry=Retry(NoBackoff(), 0),
            health_check_interval=0,
            # The callers time silence themselves: redis-py would start two timers for each command.
            socket_timeout=None,
            socket_connect_timeout=self.patience,
            socket_keepalive=True,
            protocol=2,
            driver_info=None,
        )


def _parse(url: str) -> dict[str, Any] | None:
    try:
        parts = urlsplit(url)
        options: dict[str, Any] = dict(parse_url(url))
    except ValueError:
        return None
    known = _OPTIONS + _TLS_OPTIONS if parts.scheme == "rediss" else _OPTIONS
    sound = (
        "#" not in url
        and re.fullmatch(r"/?[0-9]*/?", parts.path)
        and all(name in known for name, _ in parse_qsl(parts.query, keep_blank_values=True))
        and options.get("volatile", "false") in ("true", "false")
        and options.get("ssl_cert_reqs", "required") in ("required", "optional", "none")
        and 0 < options.get("socket_timeout", DEFAULT_PATIENCE) < inf
    )
    return options if sound else None
