"""Live views of runs. One task follows each watched run, and every viewer takes from it what it has not seen."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fanin import FaninError, RunState
from fanin.web.holdups import holdup_of
from fanin.web.problems import Problem, problem_of
from fanin.web.readings import REST, Readings, patiently
from fanin.web.shapes import brief, drawing, outline

_PAUSE_RUNNING = 0.25
_PAUSE_ENDED = 1.0
_LINGER = 3.0
"""How long a feed outlives its last viewer, who may only be reconnecting."""

log = logging.getLogger("fanin.web")


class Feed:
    """Each part of the view carries the version at which it last changed, so a slow viewer costs no memory."""

    def __init__(self) -> None:
        self.name = os.urandom(4).hex()
        self.version = 0
        self.problem: Problem | None = None
        self.changed = asyncio.Event()
        self.nudged = asyncio.Event()
        self.viewers = 0
        self.left_at = time.monotonic()
        self._parts: dict[str, tuple[int, Any]] = {}
        self._steps: dict[str, tuple[int, Any]] = {}

    def since(self, version: int) -> dict[str, Any]:
        return _newer(self._parts, version) | {"steps": _newer(self._steps, version)}

    def show(self, state: RunState, silent_workers: set[str]) -> None:
        parts = {"run": outline(state) | {"holdup": holdup_of(state, silent_workers)}, "graph": drawing(state.graph())}
        steps = {name: brief(step) for name, step in state.steps.items()}
        before = self._parts, self._steps, self.problem
        self._parts = _stamped(parts, self._parts, self.version + 1)
        self._steps = _stamped(steps, self._steps, self.version + 1)
        self.problem = None
        if before != (self._parts, self._steps, None):
            self._announce()

    def fail(self, problem: Problem) -> None:
        if self.problem is None or self.problem.status != problem.status:
            self.problem = problem
            self._announce()

    def _announce(self) -> None:
        self.version += 1
        self.changed.set()
        self.changed = asyncio.Event()


class Feeds:
    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        self._feeds: dict[str, Feed] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @contextmanager
    def watch(self, run: str) -> Iterator[Feed]:
        if (feed := self._feeds.get(run)) is None:
            feed = self._feeds[run] = Feed()
            self._tasks.add(task := asyncio.create_task(self._follow(run, feed)))
            task.add_done_callback(self._tasks.discard)
        feed.viewers += 1
        try:
            yield feed
        finally:
            feed.viewers -= 1
            feed.left_at = time.monotonic()

    def nudge(self, run: str) -> None:
        if feed := self._feeds.get(run):
            feed.nudged.set()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _follow(self, run: str, feed: Feed) -> None:
        shown: tuple[RunState, set[str]] | None = None
        try:
            while feed.viewers or time.monotonic() < feed.left_at + _LINGER:
                feed.nudged.clear()
                pause = _PAUSE_ENDED
                try:
                    async with patiently():
                        silent, state = await self._readings.silent_workers(), await self._readings.state(run)
                    began = time.thread_time()
                    if shown != (state, silent):
                        feed.show(*(shown := (state, silent)))
                    pause = max(_PAUSE_ENDED if state.ended_at else _PAUSE_RUNNING, (time.thread_time() - began) * REST)
                except FaninError as error:
                    shown = None
                    feed.fail(problem_of(error))
                with suppress(TimeoutError):
                    await asyncio.wait_for(feed.nudged.wait(), pause)
        except Exception:
            log.exception("The live view of run %r failed.", run)
            feed.fail(Problem(500, "internal", "The dashboard could not show this run. Its log has the cause."))
        finally:
            del self._feeds[run]


def _stamped(new: dict[str, Any], old: dict[str, tuple[int, Any]], version: int) -> dict[str, tuple[int, Any]]:
    return {key: old[key] if key in old and old[key][1] == part else (version, part) for key, part in new.items()}


def _newer(parts: dict[str, tuple[int, Any]], version: int) -> dict[str, Any]:
    return {key: part for key, (changed, part) in parts.items() if changed > version}
