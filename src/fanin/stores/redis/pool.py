"""Commands over a few held connections. redis-py's client costs more for each call than the server does."""

import asyncio
from typing import Any

from hiredis import pack_command
from redis.exceptions import NoScriptError

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.redis.address import Address
from fanin.stores.redis.failures import FAILURES, explain
from fanin.stores.redis.line import TICKS, Line
from fanin.stores.redis.scripts import Script

type Argument = bytes | str | int

MAX_CONNECTIONS = 8


class Pool:
    """Calls past `MAX_CONNECTIONS` wait their turn. No command is ever sent twice."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: list[Line] = []
        self._busy: set[Line] = set()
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
            while self._idle and not self._idle[-1].usable:
                await self._idle.pop().close(wait=False)
            line = self._idle.pop() if self._idle else Line(self._address.connection())
            self._busy.add(line)
            self._timer = self._timer or self._next_tick()
            try:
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
        await asyncio.gather(*(line.close(wait=wait) for line in lines))

    def _next_tick(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self._address.patience / TICKS, self._tick)

    def _tick(self) -> None:
        for line in self._busy:
            line.tick()
        self._timer = self._next_tick() if self._busy else None
