"""An engine that dies just before or just after a chosen commit, and the check that its successor loses nothing."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, suppress
from itertools import count
from unittest.mock import patch

from fanin import Engine, FaninError
from tests.support.waiting import until


class Crash(Exception):
    pass


class MortalStore:
    """Each commit has two moments, one before it and one after. From the `fatal` one on, every call fails."""

    def __init__(self, store, fatal=None):
        self.close, self.twin = store.close, store.twin
        self._store = store
        self._fatal = fatal
        self._moments = count()
        self.dead = asyncio.Event()
        self.batches = []

    def __getattr__(self, name):
        self._check()
        return getattr(self._store, name)

    async def commit(self, batch):
        self._pass_a_moment()
        reply = await self._store.commit(batch)
        self.batches.append(batch)
        self._pass_a_moment()
        return reply

    def _pass_a_moment(self):
        if next(self._moments) == self._fatal:
            self.dead.set()
        self._check()

    def _check(self):
        if self.dead.is_set():
            raise Crash


@asynccontextmanager
async def engine_on(store, url, **options):
    engine = Engine(url, **options)
    with patch("fanin.runtime.durable.engine.store_for", return_value=store):
        await engine.__aenter__()
    try:
        yield engine
    finally:
        await engine.__aexit__(None, None, None)


class Calls(list):
    """Middleware that notes each call of a handler as ((workflow, input, step, item, undoing), idempotency key)."""

    async def __call__(self, ctx, call_next):
        self.append(((ctx.workflow, repr(ctx.input), ctx.step, ctx.index, ctx.undoing), ctx.idempotency_key))
        return await call_next()

    def tally(self):
        return Counter(place for place, _ in self)


async def stored_states(client):
    return [await (await client.get(run.id)).state() for run in await client.list_runs(limit=1000)]


def nodes_of(states):
    """Every step, item and undo, by the place under which `Calls` notes it."""
    for state in states:
        run = state.workflow, repr(state.input)
        for name, step in state.steps.items():
            yield (*run, name, None, False), step
            yield from (((*run, name, index, False), item) for index, item in enumerate(step.items))
            if step.undo:
                yield (*run, name, None, True), step.undo


def outcome_of(states):
    runs = sorted((s.workflow, repr(s.input), s.status, repr(sorted(s.payload.items()))) for s in states)
    nodes = {place: (n.status, n.result, n.error and n.error.message, n.reason) for place, n in nodes_of(states)}
    return runs, nodes


class Scenario:
    """`drive(engine)` starts the work and steers it, and must be safe to repeat. `check(calls)` sees both lives."""

    def __init__(self, store, url, workflows, drive, check=lambda calls: None):
        self._store = store
        self._url = url
        self._workflows = workflows
        self._drive = drive
        self._check = check

    async def crash_at_every_moment(self):
        """Returns the states of the undisturbed runs, and how many crashes they were compared with."""
        await self._store.open()
        async with engine_on(self._store, self._url, worker=False) as client:
            usual_calls, _ = await self._live()
            usual = await stored_states(client)
            for moment in count():
                await asyncio.sleep(0.001)  # Under virtual time, so that the runs ended in the past.
                await client.prune(0)
                before, died = await self._live(moment)
                if not died:
                    break
                at_death = dict(nodes_of(await stored_states(client)))
                for worker in await self._store.workers():
                    await self._store.evict(worker.id)
                after, _ = await self._live()
                assert outcome_of(await stored_states(client)) == outcome_of(usual), f"at moment {moment}"
                _audit(usual_calls.tally(), before, at_death, after)
                self._check(before + after)
        return usual, moment

    async def _live(self, fatal=None):
        store, calls = MortalStore(self._store.twin(), fatal), Calls()
        with suppress(*(() if fatal is None else (Crash, FaninError))):
            async with engine_on(store, self._url, workflows=self._workflows, middleware=[calls], drain=0) as engine:
                tasks = [asyncio.create_task(self._finish(engine)), asyncio.create_task(store.dead.wait())]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
                failure, _ = await asyncio.gather(*tasks, return_exceptions=True)
                assert store.dead.is_set() or failure is None, failure
        return calls, store.dead.is_set()

    async def _finish(self, engine):
        async def all_ended():
            return not (await engine.list_runs(status="running", limit=1)).items

        await self._drive(engine)
        await until(all_ended)


def _audit(usual, before, at_death, after):
    for place in before.tally():
        assert at_death[place].started_at, f"{place} ran before its start was stored"
    for place in after.tally():
        assert place not in at_death or at_death[place].status not in ("done", "undone"), f"{place} ran again"
    for place, number in (before.tally() + after.tally()).items():
        interrupted = place in at_death and at_death[place].status == "running"
        assert usual[place] <= number <= usual[place] + interrupted, f"{place} ran {number} times"
    assert len({*before, *after}) == len(usual), "an idempotency key changed, or a handler was never called"
