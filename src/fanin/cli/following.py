"""Watching one run to its end, and reporting how it went."""

import asyncio
import signal
import sys
from dataclasses import dataclass
from datetime import datetime
from time import monotonic, thread_time
from typing import TYPE_CHECKING, TextIO

from fanin import RunState, RunStatus, StepStatus
from fanin.cli import streams
from fanin.cli.advice import Advice
from fanin.cli.lifetime import first_of, first_signal
from fanin.cli.lines import console_on, line, say
from fanin.cli.views.outcome import summary
from fanin.cli.views.progress import LiveProgress, PlainProgress
from fanin.cli.views.steps import StepTable

if TYPE_CHECKING:
    from fanin import LocalRun, Run

_WORK_PER_LOOK = 10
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

    async def follow(self) -> int:
        """Returns the exit status."""
        state = await self._watch()
        say(*summary(state))
        if self.advice and (advice := self.advice.to_resume(state)):
            say("", *advice)
        if self.json:
            streams.write_json(state.to_dict(), self.json)
        return 0 if state.status is RunStatus.COMPLETED else 1

    async def _watch(self) -> RunState:
        stop, ended = first_signal(), asyncio.ensure_future(self.run.wait())
        state = await self.run.state()
        say(line(("Run ", "dim"), state.id, (" of ", "dim"), state.workflow))
        steps = StepTable(state)
        live = sys.stdout.isatty() and console_on(sys.stdout).is_interactive
        progress = LiveProgress(steps) if live else PlainProgress(steps, self.began)
        looking = asyncio.create_task(self._keep_looking(progress, steps))
        tasks = [ended, looking]
        if isinstance(progress, PlainProgress):
            tasks.append(hearing := asyncio.create_task(self._keep_hearing(progress, ended)))
        final = None
        try:
            await first_of(stop, ended, looking)
            if looking.done():
                looking.result()
            if not ended.done():
                # A stored run outlives a process that is told to shut down. Only a person's Ctrl-C cancels it.
                if not self.runs_here or (self.advice and stop.result() == signal.SIGTERM):
                    return await self.run.state()
                progress.tell(line(("Cancelling. Press Ctrl-C again to stop without waiting.", "yellow")))
                await self.run.cancel()
            final = await ended
            looking.cancel()
            if not live:
                await hearing
            return final
        finally:
            for task in tasks:
                task.cancel()
            progress.close(final)

    async def _keep_looking(self, progress: LiveProgress | PlainProgress, steps: StepTable) -> None:
        hinted: set[str] = set()
        await asyncio.sleep(progress.pause / 5)
        while True:
            before = thread_time()
            state = await self.run.state()
            if state.status is RunStatus.RUNNING:
                progress.look(state)
            if self.advice and StepStatus.WAITING in state.counts and len(hinted) < _MOST_SIGNAL_HINTS:
                for step in steps.at_hand(state):
                    if step.kind == "wait" and step.status is StepStatus.WAITING and step.name not in hinted:
                        hinted.add(step.name)
                        if len(hinted) <= _MOST_SIGNAL_HINTS:
                            progress.tell(*self.advice.to_signal(state, step))
            await asyncio.sleep(max(progress.pause, (thread_time() - before) * _WORK_PER_LOOK))

    async def _keep_hearing(self, progress: PlainProgress, ended: asyncio.Future[RunState]) -> None:
        loop, rested, flush = asyncio.get_running_loop(), monotonic(), None
        async for change in self.run.events():
            progress.hear(change)
            if flush is None or flush.when() < loop.time():
                flush = loop.call_later(0.02, progress.flush)
            if monotonic() - rested > 0.02:
                # Resting lets steps run, and lets many commits gather for one read of the store.
                await asyncio.wait([ended], timeout=0.03)
                rested = monotonic()
