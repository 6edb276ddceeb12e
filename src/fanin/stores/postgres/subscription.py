"""LISTEN on a connection of its own, kept alive through outages."""

import asyncio
from contextlib import suppress

from asyncpg import Connection

from fanin.errors import StoreError
from fanin.stores.postgres.connections import FAILURES, Connections
from fanin.stores.protocol import Listener

PING_SECONDS = 4.0
_RECONNECT_SECONDS = 0.25


class Subscription:
    def __init__(self, connections: Connections, channel: str, listener: Listener) -> None:
        self._connections = connections
        self._channel = channel
        self._listener = listener

    async def connect(self) -> Connection:
        try:
            connection = await self._connections.connect()
            try:
                async with asyncio.timeout(PING_SECONDS):
                    await connection.add_listener(self._channel, self._hear)
            except BaseException:
                self._connections.discard(connection)
                raise
        except FAILURES as error:
            failure = self._connections.explain(error)
        else:
            return connection
        raise failure

    async def keep(self, connection: Connection) -> None:
        """Replace the connection whenever it is lost, until cancelled."""
        while not self._connections.closed:
            with suppress(*FAILURES):
                await self._watch(connection)
            self._connections.discard(connection)
            connection = await self._reconnect()
            # Called from the loop, as notices are, so that a listener that raises cannot end this task.
            asyncio.get_running_loop().call_soon(self._listener, None)

    def _hear(self, _connection: object, _pid: int, _channel: str, notice: object) -> None:
        self._listener(str(notice))

    async def _watch(self, connection: Connection) -> None:
        """Raises once the connection is closed, or silent: a peer that has vanished closes nothing."""
        closed = asyncio.Event()
        connection.add_termination_listener(lambda _: closed.set())
        while True:
            async with asyncio.timeout(PING_SECONDS):
                await connection.execute("SELECT 1")
            with suppress(TimeoutError):
                await asyncio.wait_for(closed.wait(), PING_SECONDS)

    async def _reconnect(self) -> Connection:
        while True:
            with suppress(StoreError):
                return await self.connect()
            await asyncio.sleep(_RECONNECT_SECONDS)
