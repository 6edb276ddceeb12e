"""The lease, renewed from a thread of its own so that a handler which blocks the event loop does not cost it."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic
from traceback import walk_stack
from types import FrameType

from fanin.definition.handlers import is_async
from fanin.errors import StoreError
from fanin.runtime.durable.link import Link, log
from fanin.runtime.durable.peers import read_profile
from fanin.runtime.durable.starvation import ThreadTurns
from fanin.runtime.execution.attempt import Attempt
from fanin.stores.protocol import Store, WorkerRow

_BLOCKED = 1.0
_TIME_TO_CLOSE = 2.0


class Heartbeat:
    """It also evicts peers: those that are gone, and those that were silent for a lease while it was in contact."""

    def __init__(
        self, link: Link, lease: float, stall_timeout: float, on_beat: Callable[[list[WorkerRow], bool], None]
    ) -> None:
        self._link = link
        self._lease = lease
        self._stall_timeout = stall_timeout
        self._on_beat = on_beat
        self._interval = min(lease / 4, 0.5)
        self._watched_thread = threading.get_ident()
        self.worker = ""
        self.safe_until = 0.0
        """Before this moment no peer can have evicted the worker."""
        self._silent: dict[str, tuple[int, float]] = {}
        self._last_contact = 0.0
        self._answered = True
        """Whether the event loop has dealt with the last beat. It is all that the loop's thread writes of a stall."""
        self._stalled_for = 0.0
        self._named: set[object] = set()
        """What has been logged as blocking the event loop during this stall."""
        self._loop = asyncio.new_event_loop()
        self._nudged = asyncio.Event()
        self._task = self._loop.create_task(self._run(link.store.twin()))
        self._thread = threading.Thread(target=self._main, name="fanin-heartbeat", daemon=True)
        self._ended: Future[None] = Future()

    def joined(self, worker: str, asked_at: float) -> None:
        self.worker, self.safe_until = worker, asked_at + self._lease
        if self._thread.ident is None:
            self._thread.start()

    def nudge(self) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._nudged.set)

    async def stop(self) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._task.cancel)
        if self._thread.ident is None:
            self._thread.start()
        # `to_thread` would leave a thread behind in the user's default pool.
        await asyncio.wait([asyncio.wrap_future(self._ended)], timeout=_TIME_TO_CLOSE)
        if self._ended.done():
            self._thread.join()

    def _main(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop), suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._task)
        finally:
            self._ended.set_result(None)

    async def _run(self, store: Store) -> None:
        opened, turns = False, ThreadTurns()
        try:
            while not self._link.loop.is_closed():
                self._nudged.clear()
                began = monotonic()
                with turns.due_in(self._interval):
                    try:
                        if not opened:
                            await store.open(create=False)
                            opened = True
                        await self._beat(store)
                    except StoreError:  # The writer reports outages.
                        self._silent.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._nudged.wait(), self._interval)
                # Time for which the whole process was stopped is not the event loop's fault.
                self._watch_loop(min(monotonic() - began, 2 * self._interval))
        finally:
            turns.restore()
            await store.close()

    async def _beat(self, store: Store) -> None:
        worker, asked_at = self.worker, monotonic()
        if not self._answered and self._stalled_for >= self._stall_timeout:
            self.safe_until = 0.0
            if await store.evict(worker):
                log.error("The event loop has stalled for %g s, so this worker gives up its runs.", self._stall_timeout)
            return
        rows = await store.beat(worker)
        if worker == self.worker:
            self.safe_until = asked_at + self._lease if any(row.id == worker for row in rows) else 0.0
        evicted = await self._evict_the_dead(store, [row for row in rows if row.id != worker], asked_at)
        if self._answered:
            self._stalled_for, self._named = 0.0, set()
        elif not evicted:
            return
        self._answered = False
        with suppress(RuntimeError):
            self._link.loop.call_soon_threadsafe(self._answer, [r for r in rows if r.id not in evicted], bool(evicted))

    async def _evict_the_dead(self, store: Store, peers: list[WorkerRow], asked_at: float) -> set[str]:
        now = monotonic()
        gap, self._last_contact = now - self._last_contact, now
        before, self._silent = self._silent, {}
        evicted = set()
        for row in peers:
            lease = read_profile(row.info).lease
            beats, since = before.get(row.id, (row.beats, now))
            # Whatever held up this heartbeat may have held up the peer's too.
            if beats != row.beats or gap > max(lease / 2, 3 * self._interval):
                since = now
            self._silent[row.id] = row.beats, since
            if (row.gone or asked_at - since >= lease) and await store.evict(row.id, row.beats):
                what = "is gone" if row.gone else "lost its lease"
                log.warning("Worker %s %s, so its runs are taken over.", row.id, what)
                evicted.add(row.id)
        return evicted

    def _answer(self, rows: list[WorkerRow], evicted: bool) -> None:
        self._answered = True
        self._on_beat(rows, evicted)

    def _watch_loop(self, elapsed: float) -> None:
        if not self._answered:
            self._stalled_for += elapsed
            if self._stalled_for >= min(_BLOCKED, self._lease / 2):
                self._name_the_blocker()

    def _name_the_blocker(self) -> None:
        if (top := sys._current_frames().get(self._watched_thread)) is None:
            return
        frame = next((frame for frame, _ in walk_stack(top) if frame.f_code is Attempt._run.__code__), None)
        attempt: Attempt | None = frame.f_locals["self"] if frame else None
        # Busy threads starve the loop too, and then the step that it is handing to one more is not to blame.
        if attempt and attempt.binding.step.executor is None and is_async(attempt.binding.handler):
            fields = attempt.host.log_fields(attempt.node)
            if (step := (fields["workflow"], fields["step"])) not in self._named:
                self._named.add(step)
                message = "Step %r of run %r is blocking the event loop. Make it a plain def, which runs in a thread."
                log.warning(message, fields["step"], fields["run_id"], extra=fields)
        elif not self._named and (place := _user_code_in(top)):
            # Such as a task that a handler started, a `when`, or the application around the engine.
            self._named.add(place)
            log.warning("The event loop is blocked in %s, so no step can start or end.", place)


def _user_code_in(top: FrameType) -> str | None:
    """The innermost frame of the current callback, unless the engine itself is busy there."""
    for frame, line in walk_stack(top):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("fanin", "asyncio"):
            return None
        if package not in sys.stdlib_module_names:
            return f"{frame.f_code.co_qualname} ({frame.f_code.co_filename}, line {line})"
    return None
