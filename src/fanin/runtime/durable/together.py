"""Requests that are made in one turn of the event loop, sent to the store as one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import batched

from fanin.errors import FaninError
from fanin.runtime.durable.link import PATIENT, Link

_MOST_AT_ONCE = 200


class Together[Request, Answer]:
    """A request never joins one that is already on its way, whose answer could be older than its caller knows."""

    def __init__(self, link: Link, answer: Callable[[list[Request]], Awaitable[Sequence[Answer]]]) -> None:
        self._link = link
        self._answer = answer
        self._unsent: dict[bool, list[tuple[Request, asyncio.Future[Answer]]]] = {}
        """Those who wait out any outage go apart from those who give up."""

    def __call__(self, request: Request) -> asyncio.Future[Answer]:
        link, patient = self._link, PATIENT.get()
        link.check_open()
        if (waiting := self._unsent.get(patient)) is None:
            waiting = self._unsent[patient] = []
            link.spawn(self._send(patient)).add_done_callback(lambda task: _fail(waiting, task))
        future = link.loop.create_future()
        waiting.append((request, future))
        return future

    async def _send(self, patient: bool) -> None:
        PATIENT.set(patient)
        for group in batched(self._unsent.pop(patient), _MOST_AT_ONCE, strict=False):
            answers = await self._answer([request for request, _ in group])
            for (_, future), answer in zip(group, answers, strict=True):
                if not future.done():
                    future.set_result(answer)


def shared_read[Answer](link: Link, read: Callable[[], Awaitable[Answer]]) -> Callable[[], asyncio.Future[Answer]]:
    """For a read that takes no arguments, so that one answer serves all who ask in the same turn."""

    async def answer_all(requests: list[None]) -> list[Answer]:
        return [await read()] * len(requests)

    return partial(Together(link, answer_all), None)


def _fail[Request, Answer](waiting: list[tuple[Request, asyncio.Future[Answer]]], task: asyncio.Task[None]) -> None:
    if error := FaninError("The engine closed before the store answered.") if task.cancelled() else task.exception():
        for _, future in waiting:
            if not future.done():
                future.set_exception(error)
