"""Notices, heard on a connection of their own."""

import asyncio
from contextlib import suppress

from fanin.stores.protocol import Listener
from fanin.stores.redis.address import Address
from fanin.stores.redis.failures import FAILURES, explain
from fanin.stores.redis.line import hang_up

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0


class Subscription:
    def __init__(self, address: Address, channel: str, listener: Listener) -> None:
        self._address = address
        self._channel = channel
        self._listener = listener
        self._connection = address.connection()
        self._task: asyncio.Task[None] | None = None
        self._closed = False

    async def start(self) -> None:
        try:
            await self._subscribe()
        except FAILURES as error:
            failure = explain(error, self._address)
        else:
            if self._closed:
                await self.close()
            else:
                self._task = asyncio.create_task(self._follow(), name="fanin-redis-notices")
            return
        await self.close()
        raise failure

    async def close(self) -> None:
        self._closed = True
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await hang_up(self._connection, wait=True)

    async def _subscribe(self) -> None:
        async with asyncio.timeout(self._address.patience):
            await self._connection.send_command("SUBSCRIBE", self._channel)
            await self._connection.read_response()

    async def _follow(self) -> None:
        while True:
            with suppress(*FAILURES):
                await self._relay()
            await self._resubscribe()
            self._tell(None)

    async def _relay(self) -> None:
        """Returns when a ping goes unanswered: a connection can die without a word."""
        pinged = False
        while True:
            heard = await self._connection.read_response(timeout=self._address.patience / 2)
            if heard is None and pinged:
                return
            pinged = heard is None
            if pinged:
                await self._connection.send_command("PING")
            elif heard[0] == b"message":
                self._tell(heard[2].decode(errors="replace"))

    async def _resubscribe(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            await hang_up(self._connection, wait=False)
            await asyncio.sleep(pause)
            with suppress(*FAILURES):
                return await self._subscribe()
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _tell(self, notice: str | None) -> None:
        # Through the loop, so that a listener that raises is logged and does not end the subscription.
        asyncio.get_running_loop().call_soon(self._listener, notice)
