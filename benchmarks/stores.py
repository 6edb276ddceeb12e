"""An empty store for each trial, on throwaway servers with their default durability."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple
from unittest.mock import patch
from urllib.parse import urlsplit

import asyncpg

from benchmarks.processes import HOME, Unavailable, child, first_line
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer

type Condition = Literal["near", "far", "slow disk"]

TITLES = {"none": "None", "sqlite": "SQLite", "redis": "Redis", "postgres": "PostgreSQL"}
DURABLE = ("sqlite", "redis", "postgres")


class Place(NamedTuple):
    url: str
    folder: Path
    variables: dict[str, str]
    """For the environment of each process that uses the store."""


class Stores(ExitStack):
    """PostgreSQL is slow to start, so it lasts as long as this does and each trial gets a database."""

    def __init__(self) -> None:
        super().__init__()
        self._clusters: dict[bool, PostgresServer] = {}
        self._shared: dict[str, Place] = {}
        self.versions = {"SQLite": sqlite3.sqlite_version}

    @contextmanager
    def empty(self, store: str, condition: Condition = "near") -> Iterator[Place]:
        variables = {"LD_PRELOAD": self._slow_fsync} if condition == "slow disk" else {}
        with ExitStack() as stack:
            folder, url = _folder(stack), ""
            if store == "sqlite":
                url = f"sqlite:///{folder / 'store.db'}"
            elif store == "redis":
                server = _start(stack, RedisServer, "redis-server", variables)
                with server.client() as client:
                    url, self.versions["Redis"] = server.url, client.info()["redis_version"]
            elif store == "postgres":
                url = stack.enter_context(self._database(folder.name, variables))
            if condition == "far":
                port = str(urlsplit(url).port)
                proxy = stack.enter_context(child([sys.executable, "-m", "benchmarks.distance", port]))
                url = url.replace(f":{port}/", f":{first_line(proxy)}/")
            yield Place(url, folder, variables)

    def shared(self, store: str) -> Place:
        """A store that is kept from one case to the next, for what takes long to fill."""
        if store not in self._shared:
            self._shared[store] = self.enter_context(self.empty(store))
        return self._shared[store]

    @contextmanager
    def _database(self, name: str, variables: dict[str, str]) -> Iterator[str]:
        if (slow := bool(variables)) not in self._clusters:
            self._clusters[slow] = _start(self, PostgresServer, "postgresql", variables)
        url = self._clusters[slow].url
        self.versions["PostgreSQL"] = asyncio.run(_execute(url, "SHOW server_version")).split()[0]
        asyncio.run(_execute(url, f'CREATE DATABASE "{name}"'))
        try:
            yield f"{url.rpartition('/')[0]}/{name}"
        finally:
            asyncio.run(_execute(url, f'DROP DATABASE "{name}" WITH (FORCE)'))

    @cached_property
    def _slow_fsync(self) -> str:
        if sys.platform != "linux" or not shutil.which("cc"):
            raise Unavailable("A slow disk needs Linux and a C compiler. On Debian, run: apt-get install gcc")
        # Not in the checkout, which PostgreSQL's account may be unable to read.
        library = Path(self.enter_context(TemporaryDirectory())) / "slow_fsync.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("slow_fsync.c")], check=True)
        for path in (library.parent, library):
            path.chmod(0o755)
        return str(library)


def _folder(stack: ExitStack) -> Path:
    """Beside the checkout, since the system's temporary folder may be in memory."""
    HOME.mkdir(exist_ok=True)
    return Path(stack.enter_context(TemporaryDirectory(prefix="store_", dir=HOME)))


def _start(stack: ExitStack, kind: Any, package: str, variables: dict[str, str]) -> Any:
    if not kind.available():
        raise Unavailable(f"The server is not installed. On Debian, run: apt-get install {package}")
    with patch.dict(os.environ, variables):
        return stack.enter_context(kind(_folder(stack)))


async def _execute(url: str, statement: str) -> Any:
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()
