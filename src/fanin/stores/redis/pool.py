"""Commands over a few held connections. redis-py's client costs more for each call than the server does."""

import asyncio
from contextlib import suppress
from typing import Any

from hiredis import pack_command
from redis.asyncio.connection import Connection, DefaultParser
from redis.exceptions import NoScriptError

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.redis.address import Address
from fanin.stores.redis.failures import FAILURES, explain
from fanin.stores.redis.scripts import Script

type Argument = bytes | str | int

MAX_CONNECTIONS = 8
_TICKS = 10
"""Silence is counted in ticks of the event loop, so a handler that blocks the loop is not blamed on the server."""
_BYTES_PER_TICK = 1 << 20
"""A large request gets longer, since the server says nothing until it has all of it."""


class _Line:
    """A connection, and how much longer its call may wait."""

    deadline: asyncio.Timeout

    def __init__(self, address: Address) -> None:
        self.ticks_left = 0
        line = self

        class Parser(DefaultParser):  # type: ignore[valid-type, misc]
            async def read_from_socket(self) -> Any:
                # A long reply may take any time, so long as it keeps coming.
                line.ticks_left = max(line.ticks_left, _TICKS)
                return await super().read_from_socket()

        self.connection = address.connection(Parser)

    async def exchange(self, request: bytes) -> Any:
        connection = self.connection
        if connection.is_connected:
            try:
                await connection.can_read()
            except FAILURES:
                # The server hung up while this was idle. Nothing has been sent, so connecting again repeats nothing.
                await connection.disconnect(nowait=True)
        await connection.send_packed_command((request,), check_health=False)
        return await connection.read_response()

    def expire(self) -> None:
        if not self.deadline.expired():
            self.deadline.reschedule(0)


class Pool:
    """Calls past `MAX_CONNECTIONS` wait their turn. No command is ever sent twice."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: list[_Line] = []
        self._busy: set[_Line] = set()
        self._turns = asyncio.Semaphore(MAX_CONNECTIONS)
        self._timer: asyncio.TimerHandle | None = None
        self._outages = 0
        self.closed = False

    async def run(self, script: Script, key: bytes, *arguments: Argument) -> Any:
        try:
            return await self.call(b"EVALSHA", script.digest, b"1", key, *arguments)
        except NoScriptError:
            pass
        return await self.call(b"EVAL", script.source, b"1", key, *arguments)

    async def call(self, *command: Argument) -> Any:
        request = pack_command(command)  # type: ignore[arg-type]  # Its stub allows only one argument.
        outages = self._outages
        await self._turns.acquire()
        try:
            if self.closed:
                raise StoreError(f"The store on {self._address} is closed.")
            if outages != self._outages:
                # Otherwise a long queue would sit out one timeout after another.
                raise StoreUnavailable(f"{self._address} stopped answering.")
            line = self._idle.pop() if self._idle else _Line(self._address)
            line.ticks_left = _TICKS + len(request) // _BYTES_PER_TICK
            try:
                async with asyncio.timeout(None) as line.deadline:
                    self._busy.add(line)
                    self._timer = self._timer or self._next_tick()
                    return await line.exchange(request)
            except NoScriptError:
                raise
            except FAILURES as error:
                failure = explain(error, self._address)
            finally:
                self._busy.discard(line)
                self._idle.append(line)
            if self.closed:
                raise StoreUnavailable(f"The store on {self._address} was closed during a call.")
            if isinstance(failure, StoreUnavailable):
                # The others are likely dead too, or lead to a primary that has become a replica.
                self._outages += 1
                await self._hang_up(wait=False)
            raise failure
        finally:
            self._turns.release()

    async def close(self) -> None:
        self.closed = True
        for line in self._busy:
            line.expire()
        while self._busy:
            await asyncio.sleep(0)
        if self._timer:
            self._timer.cancel()
            self._timer = None
        await self._hang_up(wait=True)

    async def _hang_up(self, *, wait: bool) -> None:
        lines, self._idle = self._idle, []
        await asyncio.gather(*(hang_up(line.connection, wait=wait) for line in lines))

    def _next_tick(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self._address.patience / _TICKS, self._tick)

    def _tick(self) -> None:
        for line in self._busy:
            line.ticks_left -= 1
            if line.ticks_left < 0:
                line.expire()
        self._timer = self._next_tick() if self._busy else None


async def hang_up(connection: Connection, *, wait: bool) -> None:
    with suppress(*FAILURES):
        await connection.disconnect(nowait=not wait)
