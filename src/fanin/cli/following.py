"""Watching one run to its end, and reporting how it went."""

import asyncio
import os
import signal
import sys
from dataclasses import dataclass, field
from datetime import datetime
from time import monotonic, thread_time
from typing import TYPE_CHECKING, Any, TextIO

from fanin import RunState, RunStatus
from fanin.cli import streams
from fanin.cli.advice import Advice, lacks_a_handler
from fanin.cli.lifetime import first_of, first_signal
from fanin.cli.lines import console_on, line, say
from fanin.cli.text import since
from fanin.cli.views.outcome import summary
from fanin.cli.views.progress import LiveProgress, PlainProgress, Progress
from fanin.cli.views.steps import StepTable

if TYPE_CHECKING:
    from fanin import LocalRun, Run

_REST_PER_LOOK = 10
"""Reading a state costs time in proportion to the run's size, so a large run is looked at less often."""
_MOST_SIGNAL_HINTS = 10


@dataclass
class Follower:
    run: Run | LocalRun
    began: datetime
    """Changes before this are history, and are not told again."""
    advice: Advice | None
    """`None` for a run with no store."""
    json: TextIO | None
    runs_here: bool = True
    quiet: bool = False
    state: RunState = field(init=False)
    """The latest that was seen."""

    async def follow(self) -> int:
        """Returns the exit status."""
        await self._watch()
        state = self.state
        say(*summary(state))
        if self.advice and (advice := self.advice.to_resume(state)):
            say("", *advice)
        if self.json:
            streams.write_json(state.to_dict(), self.json)
        return 0 if state.status is RunStatus.COMPLETED else 1

    async def _watch(self) -> None:
        stop, ended = first_signal(), asyncio.ensure_future(self.run.wait())
        self.state = state = await self.run.state()
        if state.ended_at and state.ended_at < self.began:
            ended.cancel()
            return say(line(("Run ", "dim"), state.id, (" had already ended, so nothing ran.", "dim")))
        say(line(("Run ", "dim"), state.id, (" of ", "dim"), state.workflow))
        steps = StepTable(state)
        progress = self._progress(steps)
        looking = asyncio.create_task(self._keep_looking(progress, steps))
        hearing: asyncio.Future[Any] = ended
        if isinstance(progress, PlainProgress):
            hearing = asyncio.create_task(self._keep_hearing(progress, ended))
        try:
            await first_of(stop, ended, looking)
            if looking.done():
                return looking.result()
            if not ended.done():
                # A stored run outlives a process that is told to shut down. Only a person's Ctrl-C cancels it.
                if not self.runs_here or (self.advice and stop.result() == signal.SIGTERM):
                    self.state = await self.run.state()
                    return None
                progress.tell(line(("Cancelling. Press Ctrl-C again to stop without waiting.", "yellow")))
                await self.run.cancel()
            final = await ended
            looking.cancel()
            self.state = final
            await hearing
        finally:
            for task in (ended, looking, hearing):
                task.cancel()
            progress.close(self.state if self.state.ended_at else None)

    def _progress(self, steps: StepTable) -> Progress:
        if self.quiet:
            return Progress()
        if os.name == "posix" and sys.stdout.isatty() and console_on(sys.stdout).is_interactive:
            return LiveProgress(steps)
        return PlainProgress(steps, self.began)

    async def _keep_looking(self, progress: Progress, steps: StepTable) -> None:
        """Returns only if this process can do no more for the run."""
        hinted: set[str] = set()
        await asyncio.sleep(progress.pause / 5)
        while True:
            before = thread_time()
            state = await self.run.state()
            if state.status is RunStatus.RUNNING:
                self.state = state
                # The note may be another worker's, until this one has had its turn.
                if self.runs_here and lacks_a_handler(state) and since(self.began) > 1:
                    return
                progress.look(state)
            if self.advice:
                for step in steps.awaiting_signals(state):
                    if step.name not in hinted and len(hinted) < _MOST_SIGNAL_HINTS:
                        hinted.add(step.name)
                        progress.tell(*self.advice.to_signal(state, step))
            await asyncio.sleep(max(progress.pause, (thread_time() - before) * _REST_PER_LOOK))

    async def _keep_hearing(self, progress: PlainProgress, ended: asyncio.Future[RunState]) -> None:
        loop, rested, flush = asyncio.get_running_loop(), monotonic(), None
        async for change in self.run.events():
            progress.hear(change)
            now = monotonic()
            if flush is None or flush.when() < now:
                flush = loop.call_later(0.02, progress.flush)
            if now - rested > 0.02:
                # Resting lets steps run, and lets many commits gather for one read of the store.
                await asyncio.wait([ended], timeout=0.03)
                rested = monotonic()
