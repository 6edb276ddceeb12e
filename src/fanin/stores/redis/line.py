"""One connection, for one call at a time."""

import asyncio
from contextlib import suppress
from typing import Any

from hiredis import Reader
from redis import exceptions
from redis.asyncio.connection import Connection, DefaultParser

from fanin.stores.redis.failures import FAILURES

TICKS = 10
"""Silence is counted in ticks of the event loop, so a handler that blocks the loop is not blamed on the server."""
_BYTES_PER_TICK = 1 << 20
"""A large request gets longer, since the server says nothing until it has all of it."""


class Line(asyncio.BufferedProtocol):
    """redis-py connects and logs in. Then replies go from the socket straight to hiredis, at half the cost."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._transport: asyncio.WriteTransport | None = None
        self._buffer = memoryview(bytearray(1 << 18))
        self._reader = Reader(protocolError=exceptions.InvalidResponse, replyError=DefaultParser.parse_error)
        self._connecting: asyncio.Timeout | None = None
        self._reply: asyncio.Future[Any] | None = None
        self._ticks_left = 0

    @property
    def usable(self) -> bool:
        return self._transport is not None and not self._transport.is_closing()

    async def exchange(self, request: bytes) -> Any:
        self._ticks_left = TICKS + len(request) // _BYTES_PER_TICK
        transport = self._transport or await self._connect()
        self._reply = asyncio.get_running_loop().create_future()
        transport.write(request)
        try:
            answer = await self._reply
        except BaseException:
            transport.abort()  # The reply may yet come, and must not be taken for the next one.
            raise
        finally:
            self._reply = None
        if isinstance(answer, Exception):
            if not isinstance(answer, exceptions.ResponseError):
                transport.abort()
            raise answer
        return answer

    def tick(self) -> None:
        self._ticks_left -= 1
        if self._ticks_left < 0:
            self.expire()

    def expire(self) -> None:
        if self._connecting and not self._connecting.expired():
            self._connecting.reschedule(0)
        self._fail(TimeoutError())

    async def close(self, *, wait: bool) -> None:
        await hang_up(self._connection, wait=wait)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        # A long reply may take any time, so long as it keeps coming.
        self._ticks_left = TICKS
        self._reader.feed(self._buffer, 0, nbytes)  # type: ignore[arg-type]  # It takes any buffer.
        try:
            answer = self._reader.gets()
        except exceptions.InvalidResponse as error:
            self._fail(error)
        else:
            if answer is not False and self._reply and not self._reply.done():
                self._reply.set_result(answer)

    def connection_lost(self, exc: Exception | None) -> None:
        self._streams.connection_lost(None)
        self._fail(exc or exceptions.ConnectionError("Connection closed by server"))

    async def _connect(self) -> asyncio.WriteTransport:
        try:
            async with asyncio.timeout(None) as self._connecting:
                await self._connection.connect()  # type: ignore[no-untyped-call]
        finally:
            self._connecting = None
        writer = self._connection._writer
        assert writer is not None
        if (transport := writer.transport).is_closing():
            raise exceptions.ConnectionError("Connection closed by server")
        self._transport, self._streams = transport, transport.get_protocol()
        transport.set_protocol(self)
        return transport

    def _fail(self, error: Exception) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(error)


async def hang_up(connection: Connection, *, wait: bool) -> None:
    with suppress(*FAILURES):
        await connection.disconnect(nowait=not wait)
