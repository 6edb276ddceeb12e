"""Callers that wait for runs to end or to change."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import batched, islice
from math import inf

from fanin.errors import FaninError, UnknownRun
from fanin.runtime.durable.endings import LARGEST, RecentEndings
from fanin.runtime.durable.link import Link
from fanin.runtime.durable.notices import Notice
from fanin.runtime.execution.children import Ending
from fanin.runtime.state import RunState
from fanin.stores.batch import RUNNING, StoredRun

_MOST_AHEAD = 200
_CROWD = 500
_LONGEST_TRUST = 30.0
"""Seconds for which unchanged counts are believed. One run may end just as another is pruned or resumed."""


class Waiters:
    """A run that ends here is handed over in memory. For the rest, one query covers all who wait."""

    def __init__(self, link: Link, state_of: Callable[[StoredRun], Awaitable[RunState]]) -> None:
        self._link = link
        self._state_of = state_of
        self.owned: Container[str] = ()
        self.watching: dict[str, set[asyncio.Event]] = {}
        self._futures: dict[str, list[asyncio.Future[Ending]]] = {}
        self._recent = RecentEndings()
        self._ahead: set[str] = set()
        """Runs that nobody waits for yet, but soon will."""
        self._reach = 0
        """How many of those to read at once, going by the size of the last run read."""
        self._suspects: set[str] = set()
        self._ended: set[str] = set()
        self._suspect_all = False
        self._checking = False
        self._sweeping = False
        self._tally: dict[str, int] = {}
        self._swept_at = -inf
        link.hearers.append(self._hear)

    async def wait(self, run: str, *, created_at: float | None = None, following: Iterable[str] = ()) -> Ending:
        """`created_at` comes from the caller that started the run. An earlier run may have had the same id.

        A caller that waits for many runs in turn names the `following` ones, so that they share trips to the store.
        """
        if created_at and (state := self._recent.take(run)) and state._view.origin.created_at == created_at:
            return state, None
        self._link.check_open()
        future = self._link.loop.create_future()
        self._futures.setdefault(run, []).append(future)
        if run not in self.owned:
            self._ahead.update(other for other in islice(following, self._reach) if other not in self._recent)
            self.suspect(run)
        try:
            return await future  # type: ignore[no-any-return]
        finally:
            if (futures := self._futures.get(run)) and future in futures:
                futures.remove(future)
                if not futures:
                    del self._futures[run]

    def ended(self, run: str, state: RunState, cause: BaseException | None, size: int | None) -> None:
        """Given the `size` of its journal, the state also waits a while for the caller that started the run."""
        if futures := self._futures.pop(run, None):
            for future in futures:
                if not future.done():
                    future.set_result((state, cause))
        elif size is not None:
            self._recent.keep(run, state, size)

    def forget(self, run: str) -> None:
        self._recent.take(run)

    def suspect(self, run: str) -> None:
        """This run may have ended unheard."""
        if run in self._futures:
            self._suspects.add(run)
            self._check_soon()

    @contextmanager
    def watch(self, run: str) -> Iterator[asyncio.Event]:
        """An event that is set when this engine changes the run, or hears that it has ended."""
        event = asyncio.Event()
        self.watching.setdefault(run, set()).add(event)
        try:
            yield event
        finally:
            self.watching[run].remove(event)
            if not self.watching[run]:
                del self.watching[run]

    def changed(self, run: str) -> None:
        for event in self.watching.get(run, ()):
            event.set()

    def close(self) -> None:
        for run in list(self._futures):
            self._fail(run, FaninError(f'The engine closed while it waited for run "{run}", which is unharmed.'))
        for run in self.watching:
            self.changed(run)

    def _hear(self, notice: Notice | None) -> None:
        if notice is None:
            self._suspect_all = True
            if self._futures and not self._sweeping and not self._link.closed:
                self._sweeping = True
                self._link.spawn(self._sweep())
            return
        for run in notice.ended:
            self.changed(run)
            if run in self._futures:
                self._ended.add(run)
        if self._ended:
            self._check_soon()

    def _check_soon(self) -> None:
        if not self._checking and not self._link.closed:
            self._checking = True
            self._link.spawn(self._check())

    async def _check(self) -> None:
        with self._failing_all():
            await self._link.listen()
            while self._suspects or self._ended:
                suspects, ended, self._suspects, self._ended = self._suspects, self._ended, set(), set()
                ahead, self._ahead = self._ahead, set()
                await self._settle(ended | await self._not_running(suspects | ahead), ahead)
        self._checking = False

    async def _sweep(self) -> None:
        """Look at all who wait. However many they are, that takes a small share of the time."""
        loop = self._link.loop
        with self._failing_all():
            while self._suspect_all and self._futures:
                self._suspect_all, crowd = False, len(self._futures) > _CROWD
                if crowd and not await self._may_any_have_ended():
                    continue
                began = loop.time()
                ended = await self._not_running(self._futures)
                searched = loop.time() - began
                await self._settle(ended)
                if len(self._futures) > 100:
                    await asyncio.sleep(searched * 5)
        self._sweeping = False

    async def _may_any_have_ended(self) -> bool:
        link = self._link
        counts = await link.call(link.store.counts)
        tally = {name: sum(runs.values()) - runs.get(RUNNING, 0) for name, runs in counts.items()}
        if tally == self._tally and link.loop.time() < self._swept_at + _LONGEST_TRUST:
            return False
        self._tally, self._swept_at = tally, link.loop.time()
        return True

    async def _not_running(self, runs: Iterable[str]) -> set[str]:
        link, found = self._link, set[str]()
        for ids in batched([run for run in runs if run not in self.owned], 5000, strict=False):
            found |= set(ids) - await link.call(link.store.running, ids)
        return found

    async def _settle(self, ended: set[str], ahead: Container[str] = ()) -> None:
        for ids in batched([run for run in ended if run in self._futures or run in ahead], 100, strict=False):
            await self._read(ids)

    @contextmanager
    def _failing_all(self) -> Iterator[None]:
        try:
            yield
        except FaninError as error:
            for run in [run for run in self._futures if run not in self.owned]:
                self._fail(run, error)

    async def _read(self, ids: tuple[str, ...]) -> None:
        link = self._link
        for run, stored in zip(ids, await link.call(link.store.read, [(run, 0) for run in ids]), strict=True):
            try:
                if stored is None:
                    raise unknown_run(run, link)
                if stored.row.status != RUNNING:
                    state = await self._state_of(stored)  # It refuses an empty journal.
                    size = sum(map(len, stored.chunks))
                    self._reach = min(_MOST_AHEAD, LARGEST // size)
                    self.ended(run, state, None, size if stored.row.status == "completed" else None)
            except FaninError as error:
                self._fail(run, error)

    def _fail(self, run: str, error: Exception) -> None:
        for future in self._futures.pop(run, ()):
            if not future.done():
                future.set_exception(error)


def unknown_run(run: object, link: Link) -> UnknownRun:
    return UnknownRun(f'There is no run "{run}" in {link.shown_url}. Check the id, the store and the namespace.')
