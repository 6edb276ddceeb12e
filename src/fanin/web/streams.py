"""The API's server-sent events."""

import asyncio
import signal
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fanin import FaninError, Run
from fanin.web.calls import Call, whole_number
from fanin.web.feeds import Feeds
from fanin.web.problems import problem_of

KEEP_ALIVE = 5.0
LIVE_FOR = 20.0
"""A live view then ends and the page asks again, so an open tab cannot outlast a login for long."""
_BATCH = 2000
_encode = msgspec.json.Encoder().encode
_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]


class EventStream(Response):
    """Ends when its events do, when the client goes, when `closing` is set, or when the server stops."""

    def __init__(self, events: AsyncGenerator[bytes]) -> None:
        self.raw_headers = list(_HEADERS)
        self.closing = asyncio.Event()
        self._events = events
        self._unsent: list[bytes] = []
        self._is_complete = False
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        if scope["method"] != "HEAD":
            async with asyncio.TaskGroup() as group:
                work = self._send_all(send), _disconnection(receive), _host_stopping(), self.closing.wait()
                endings, filling = [group.create_task(part) for part in work], group.create_task(self._fill())
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                for task in (*endings, filling):
                    task.cancel()
        await send({"type": "http.response.body", "body": b""})

    async def _fill(self) -> None:
        async with aclosing(self._events) as events:
            async for event in events:
                self._unsent.append(event)
                if len(self._unsent) == 1:
                    self._has_news.set()
                elif len(self._unsent) == _BATCH:
                    self._has_room.clear()
                    await self._has_room.wait()
        self._is_complete = True
        self._has_news.set()

    async def _send_all(self, send: Send) -> None:
        """All that is ready goes in one write, since a long replay would spend its time on writes otherwise."""
        while self._unsent or not self._is_complete:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), KEEP_ALIVE)
            body, self._unsent = b"".join(self._unsent) or (b"" if self._is_complete else b":\n\n"), []
            self._has_news.clear()
            self._has_room.set()
            await send({"type": "http.response.body", "body": body, "more_body": True})


async def transitions(call: Call) -> EventStream:
    seen = whole_number("Last-Event-ID", call.request.headers.get("last-event-id") or "0", 0, 10**12)
    return EventStream(_transitions(await call.run(), seen))


async def live(call: Call) -> EventStream:
    run = await call.run()
    return EventStream(_live(call.backend.feeds, run.id, call.request.headers.get("last-event-id", "")))


async def _transitions(run: Run, seen: int) -> AsyncGenerator[bytes]:
    count = 0
    try:
        async for transition in run.events():
            # The run's end is no record of its journal, and a resume takes it back, so it has no number of its own.
            ended = transition.step is None and transition.status != "running"
            count += not ended
            if ended or count > seen:
                yield b"id: %d\ndata: %b\n\n" % (count, _encode(transition))
            elif count % _BATCH == 0:
                await asyncio.sleep(0)
    except FaninError as error:
        yield _event(problem_of(error).body, name="problem")


async def _live(feeds: Feeds, run: str, last_id: str) -> AsyncGenerator[bytes]:
    deadline = asyncio.get_running_loop().time() + LIVE_FOR
    with feeds.watch(run) as feed, suppress(TimeoutError):
        name, _, version = last_id.partition("-")
        sent = int(version) if name == feed.name and version.isdecimal() and len(version) < 16 else 0
        while True:
            changed = feed.changed
            if feed.problem:
                yield _event(feed.problem.body, name="problem")
            elif feed.version:
                news, sent = feed.since(sent), feed.version
                yield _event(news, id=f"{feed.name}-{sent}")
            async with asyncio.timeout_at(deadline):
                await changed.wait()


def _event(data: Any, *, id: str | None = None, name: str | None = None) -> bytes:
    head = (f"id: {id}\n" if id else "") + (f"event: {name}\n" if name else "")
    return b"%bdata: %b\n\n" % (head.encode(), _encode(data))


async def _host_stopping() -> None:
    """Uvicorn waits for open responses before it tells any app that it is stopping, so ask its signal handler."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    while not getattr(server, "should_exit", False):
        await asyncio.sleep(0.25)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
