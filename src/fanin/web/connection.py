"""The dashboard's engine, opened on first use, since a mounted app is told of neither start-up nor shutdown."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from fanin import Engine
from fanin.web.attention import Attention
from fanin.web.feeds import Feeds
from fanin.web.overview import Overview
from fanin.web.readings import Readings

OUTAGE_TIMEOUT = 1.0


@dataclass(frozen=True, slots=True)
class Backend:
    """An open engine, and what all viewers share."""

    engine: Engine
    readings: Readings
    feeds: Feeds
    overview: Overview
    attention: Attention


class Connection:
    """A task holds the engine open, so it closes when its event loop does, or on `close()`."""

    def __init__(self, store: str | Engine, namespace: str, *, create: bool) -> None:
        self._store = store
        self._namespace = namespace
        self._create = create
        self._held: dict[asyncio.AbstractEventLoop, tuple[asyncio.Task[None], asyncio.Future[Backend]]] = {}
        self._engine()  # A bad argument fails now, and not at the first request.

    async def backend(self) -> Backend:
        loop = asyncio.get_running_loop()
        if loop not in self._held:
            opened = loop.create_future()
            task = loop.create_task(self._hold(opened))
            self._held[loop] = task, opened
            task.add_done_callback(lambda _: self._held.pop(loop))
        return await asyncio.shield(self._held[loop][1])

    async def close(self) -> None:
        if held := self._held.get(asyncio.get_running_loop()):
            held[0].cancel()
            await asyncio.wait([held[0]])

    def _engine(self) -> AbstractAsyncContextManager[Engine]:
        if isinstance(self._store, Engine):
            return nullcontext(self._store)
        return Engine(
            self._store, worker=False, namespace=self._namespace, outage_timeout=OUTAGE_TIMEOUT, create=self._create
        )

    async def _hold(self, opened: asyncio.Future[Backend]) -> None:
        try:
            async with self._engine() as engine:
                readings = Readings(engine)
                feeds, overview = Feeds(readings), Overview(engine, readings)
                opened.set_result(Backend(engine, readings, feeds, overview, Attention(engine, overview)))
                try:
                    await asyncio.Event().wait()
                finally:
                    await feeds.close()
        except Exception as error:
            if opened.done():
                raise
            opened.set_exception(error)
            opened.exception()  # Whoever asked may have given up.
        finally:
            opened.cancel()
