"""A store object's connections: making them, lending them, giving up on them, and saying what went wrong."""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

import asyncpg
from asyncpg import Connection

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.postgres.schema import quote
from fanin.stores.postgres.watchdog import Watchdog
from fanin.stores.urls import redact

CONNECT_TIMEOUT = 4.0
_MOST_CONNECTIONS = 3
_MOST_PATIENCE = 16
_TRIES = 5

FAILURES = (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_ROLLED_BACK = (asyncpg.DeadlockDetectedError, asyncpg.SerializationError)
# SQLSTATEs that time may cure: a lost connection, a standby, an idle transaction, a rollback, exhausted resources,
# a lock timeout, a shutdown and an I/O error.
_PASSING = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")

# The functions are written for READ COMMITTED, and a commit must be durable unless the URL itself says otherwise.
# The rules for plans are at the top of sql/commit.sql.
_SESSION = """
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET work_mem = '64MB'; SET lock_timeout = '5s';
    SELECT set_config('default_transaction_isolation', 'read committed', false)
    WHERE current_setting('default_transaction_isolation') <> 'read committed';
    SELECT set_config(name, 'on', false) FROM pg_settings
    WHERE current_setting('synchronous_commit') = 'off' AND name = 'synchronous_commit' AND source <> 'client'
"""


class Connections:
    """Calls that do not overlap share one connection. A connection is kept only after a call that succeeded."""

    def __init__(self, url: str, namespace: str) -> None:
        self.where = redact(url)
        self._session = f"SET search_path = {quote(namespace)}, pg_temp; {_SESSION}"
        self._url = url
        self._turns = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._idle: list[Connection] = []
        self._all: set[Connection] = set()
        self._patience: dict[str, int] = {}
        self._watchdog = Watchdog()
        self.closed = False

    async def call[T](self, name: str, work: Callable[[Connection], Awaitable[T]], timeout: float) -> T:
        """Do one transaction's `work`. Each time that `name` runs out of time, its next call gets twice as long.

        Otherwise a request that is merely very large could never succeed.
        """
        patience = self._patience.get(name, 1)
        try:
            result = await self._watchdog.within(timeout * patience, self._in_turn(work))
        except FAILURES as error:
            if isinstance(error, TimeoutError):
                self._patience[name] = min(patience * 2, _MOST_PATIENCE)
            failure = self.explain(error)
        else:
            self._patience[name] = 1
            return result
        # Raised out here so that the driver's exception, which may quote the URL, is not its context.
        raise failure

    async def _in_turn[T](self, work: Callable[[Connection], Awaitable[T]]) -> T:
        await self._turns.acquire()
        try:
            return await self._try(work)
        finally:
            self._turns.release()

    async def _try[T](self, work: Callable[[Connection], Awaitable[T]], tries: int = _TRIES) -> T:
        while self._idle and self._idle[-1].is_closed():
            self.discard(self._idle.pop())
        connection = self._idle.pop() if self._idle else await self.connect()
        try:
            result = await work(connection)
        except BaseException as error:
            self.discard(connection)
            if self.closed and isinstance(error, Exception):
                # Closed under its feet, the driver may fail in any way.
                raise ConnectionAbortedError("the store has been closed") from None
            if isinstance(error, _ROLLED_BACK) and tries > 1:
                return await self._try(work, tries - 1)
            if isinstance(error, OSError | asyncio.CancelledError):
                # What silenced this one has probably silenced the others.
                while self._idle:
                    self.discard(self._idle.pop())
            raise
        self._idle.append(connection)
        return result

    async def connect(self) -> Connection:
        """A new connection, which lasts until `discard` or `close`."""
        self._check_open()
        return await self._watchdog.within(CONNECT_TIMEOUT, self._set_up())

    async def _set_up(self) -> Connection:
        connection = await self._dial()
        self._all.add(connection)
        try:
            self._check_open()
            await connection.execute(self._session)
        except BaseException:
            self.discard(connection)
            raise
        return connection

    async def _dial(self) -> Connection:
        try:
            parts = urlsplit(self._url)
            # The driver would take the rest of such a password for a host or database, and send it there.
            if parts.netloc.count("@") < 2 and "@" not in parts.path + parts.fragment:
                return await asyncpg.connect(self._url, max_cached_statement_lifetime=0)
        except OSError:
            raise
        except ValueError, OverflowError, IndexError:
            pass
        raise StoreError(
            f"{self.where} is not a valid URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, "
            "and percent-encode any of @ / ? # [ ] % in the password."
        )

    def _check_open(self) -> None:
        if self.closed:
            raise StoreUnavailable(f"The store at {self.where} has been closed.")

    def discard(self, connection: Connection) -> None:
        self._all.discard(connection)
        connection.terminate()

    def close(self) -> None:
        self.closed = True
        self._watchdog.close()
        self._idle.clear()
        while self._all:
            self._all.pop().terminate()

    def explain(self, error: Exception) -> StoreError:
        if isinstance(error, asyncpg.PostgresError):
            refused = not error.sqlstate.startswith(_PASSING)
        else:
            refused = isinstance(error, ValueError) and not isinstance(error, OSError)
        reason = str(error).partition("\n")[0] or "it did not answer in time"
        if isinstance(error, asyncpg.InvalidSQLStatementNameError | asyncpg.DuplicatePreparedStatementError):
            reason += ". Connect directly, or set PgBouncer's pool_mode to session."
        if refused:
            return StoreError(f"PostgreSQL at {self.where} refused the request: {reason}")
        return StoreUnavailable(f"PostgreSQL at {self.where} is unavailable: {reason}")
