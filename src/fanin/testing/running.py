"""One call that runs a workflow as an engine would, but in memory and with no waiting."""

import asyncio
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime
from typing import Any, NamedTuple, TypedDict, Unpack

from fanin.definition.durations import Duration, checked_seconds
from fanin.definition.step import DEFAULT_QUEUE
from fanin.definition.workflow import Workflow
from fanin.errors import FaninError, RunConflict
from fanin.runtime.blocking import refuse_inside_loop
from fanin.runtime.context import Middleware
from fanin.runtime.durable.engine import Engine
from fanin.runtime.origin import new_id
from fanin.runtime.state import RunState
from fanin.runtime.values.codec import Codec
from fanin.testing import replacing
from fanin.testing.loop import VirtualLoop


class Later(NamedTuple):
    delay: float
    value: Any


def later(delay: Duration, value: Any = None) -> Later:
    """In `signals`: send the value this long after the run's start, not at once."""
    return Later(checked_seconds("delay", delay, zero=True), value)


class Options(TypedDict, total=False):
    replace: replacing.Handlers
    undos: replacing.Handlers
    signals: Mapping[Any, Any]
    workflows: Iterable[Workflow]
    """Children that are run by name, or copies of children with replaced handlers."""
    middleware: Sequence[Middleware]
    codec: Codec | None
    concurrency: int


async def run(
    workflow: Workflow, input: Any = None, *, start: datetime | None = None, **options: Unpack[Options]
) -> RunState:
    """Run on `memory://` under virtual time. Returns the state of a completed run, or raises `RunFailed`.

    Unless the caller is on a `VirtualLoop` and gives no `start`, the run gets a loop and a thread of its own.
    """
    caller = asyncio.get_running_loop()
    if isinstance(caller, VirtualLoop) and start is None:
        return await _run(workflow, input, **options)
    loop = VirtualLoop(start)
    task = loop.create_task(_run(workflow, input, **options))
    with ThreadPoolExecutor(1, "fanin-testing") as thread:
        ended = caller.run_in_executor(thread, copy_context().run, _drive, loop, asyncio.wait([task]))
        try:
            await asyncio.shield(ended)
        except asyncio.CancelledError:
            with suppress(RuntimeError):  # The loop has closed already.
                loop.call_soon_threadsafe(task.cancel)
            await ended
            raise
    return task.result()


def run_sync(
    workflow: Workflow, input: Any = None, *, start: datetime | None = None, **options: Unpack[Options]
) -> RunState:
    """`run`, for a test that has no event loop."""
    refuse_inside_loop("testing")
    return _drive(VirtualLoop(start), _run(workflow, input, **options))


def _drive[T](loop: VirtualLoop, work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run(work, loop_factory=lambda: loop)


async def _run(
    workflow: Workflow,
    input: Any,
    *,
    replace: replacing.Handlers | None = None,
    undos: replacing.Handlers | None = None,
    signals: Mapping[Any, Any] | None = None,
    workflows: Iterable[Workflow] = (),
    **engine_options: Any,
) -> RunState:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, VirtualLoop)
    copies = [replacing.replace(workflow, replace, undos=undos), *map(replacing.replace, workflows)]
    for twin in copies:
        twin.validate()
        # Skipping a month must not start thirty nightly runs, nor the run's end a chain that would be cut short.
        twin.schedule, twin.chains, twin._plan = None, {}, None
        twin._stands_in = True
    queues = {DEFAULT_QUEUE, *(step.queue for twin in copies for step in twin.steps if step.queue)}
    async with Engine("memory://", workflows=copies, queues=sorted(queues), drain=0, **engine_options) as engine:
        id = new_id(loop.wall_time())
        ending = loop.create_task(engine.run(copies[0], input, id=id))
        sending = loop.create_task(_send(engine, copies[0], input, id, signals or {}))
        stall = loop.create_task(_fail_if_stuck(engine, loop, id))
        try:
            pending = {ending, sending, stall}
            while not ending.done():
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
            return ending.result()
        finally:
            for task in (ending, sending, stall):
                task.cancel()
            await asyncio.gather(ending, sending, stall, return_exceptions=True)


async def _send(engine: Engine, workflow: Workflow, input: Any, id: str, signals: Mapping[Any, Any]) -> None:
    if not signals:
        return
    loop = asyncio.get_running_loop()
    began, run = loop.time(), await engine.start(workflow, input, id=id)
    timed = [(step, value if isinstance(value, Later) else Later(0, value)) for step, value in signals.items()]
    for step, (delay, value) in sorted(timed, key=lambda entry: entry[1].delay):
        if delay:
            await asyncio.sleep(began + delay - loop.time())
        with suppress(RunConflict):  # It came too late, which the run's state shows.
            await run.signal(step, value)


async def _fail_if_stuck(engine: Engine, loop: VirtualLoop, id: str) -> None:
    while True:
        await loop.idle()
        if (load := engine.load).busy == 0 == load.queued:
            reason = (await (await engine.get(id)).state()).reason
            raise FaninError(f"The run can never end: {reason}. To send a signal, pass signals={{name: value}}.")
