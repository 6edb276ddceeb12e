"""An engine's line to its store: it waits out outages, and passes on notices."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar, copy_context
from typing import Any

from fanin.errors import FaninError, StoreError, StoreUnavailable
from fanin.runtime.clock import clock_of
from fanin.runtime.durable.notices import Notice, notice_texts, read_notice
from fanin.stores.batch import Batch, Reply
from fanin.stores.protocol import Store

SLOW_POLL = 2.0
PATIENT = ContextVar("fanin_patient", default=False)
"""Set for handlers and the engine's own tasks, which wait for the store for as long as it takes."""

log = logging.getLogger("fanin")


class Link:
    def __init__(self, store: Store, shown_url: str, outage_timeout: float) -> None:
        self.store = store
        self.shown_url = shown_url
        self.outage_timeout = outage_timeout
        self.private = shown_url.startswith("memory:")
        """Whether no other engine can reach the store, so that there is nothing to listen or poll for."""
        self.loop = asyncio.get_running_loop()
        self.clock = clock_of(self.loop)
        self.sender = os.urandom(6).hex()
        self.hearers: list[Callable[[Notice | None], None]] = []
        """Each is called with a notice, or with `None` if anything may have changed."""
        self.variables = copy_context()
        self.variables.run(PATIENT.set, True)
        self.closed = False
        self.breakdown: Exception | None = None
        """The fault that closed the engine, if one did."""
        self._tasks: set[asyncio.Task[Any]] = set()
        self._listening: asyncio.Task[None] | None = None
        self._away = False
        self._writes_fail = False

    async def call[**P, T](self, operation: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the store until it answers. Only what is safe to repeat comes this way."""
        began, pause = self.loop.time(), 0.02
        while True:
            self.check_open()
            try:
                result = await operation(*args, **kwargs)
            except StoreUnavailable as error:
                self.note_outage(error)
                if not PATIENT.get() and self.loop.time() - began + pause > self.outage_timeout:
                    raise
                await asyncio.sleep(pause)
                pause = min(pause * 2, 0.5)
            else:
                self.note_contact()
                return result

    async def send(self, batch: Batch, notice: Notice) -> Reply:
        """Commit a client's batch at once, outside the group commit."""
        batch.notices = notice_texts(self.sender, notice)
        reply = await self.call(self.store.commit, batch)
        self.hear(notice)
        return reply

    def check_open(self) -> None:
        if self.closed:
            if self.breakdown:
                raise StoreError(f"This engine can store nothing more: {self.breakdown}") from self.breakdown
            raise FaninError("This engine is closed. Use it, and its runs, inside `async with Engine(...) as engine:`.")

    def note_outage(self, error: StoreError, *, writing: bool = False) -> None:
        self._writes_fail |= writing
        if not self._away:
            self._away = True
            log.warning("Waiting for the store: %s", error)

    def note_contact(self, *, writing: bool = False) -> None:
        """A store that is full or locked still answers reads, so only a commit shows that it is back."""
        if self._away and (writing or not self._writes_fail):
            self._away = self._writes_fail = False
            log.warning("The store %s is back.", self.shown_url)

    def hear(self, notice: Notice | None) -> None:
        for hearer in self.hearers:
            hearer(notice)

    def listen(self) -> Awaitable[None]:
        """A client that only starts runs never needs to."""
        if self._listening is None:
            self._listening = self.spawn(self._listen())
        return asyncio.shield(self._listening)

    def spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task that ends no later than the engine."""
        task = asyncio.Task(work, loop=self.loop, context=self.variables.copy())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        self.closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.store.close()

    async def _listen(self) -> None:
        if not self.private:
            await self.call(self.store.listen, self._on_text)
            self.spawn(self._poll())

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(SLOW_POLL)
            self.hear(None)

    def _on_text(self, text: str | None) -> None:
        if text is None or not text.startswith(self.sender):
            self.hear(None if text is None else read_notice(text))
