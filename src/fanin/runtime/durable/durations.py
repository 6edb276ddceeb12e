"""How long steps have taken, which orders those that have no `cost`."""

from operator import sub

from fanin.runtime.durable.catalog import Catalog, entry
from fanin.runtime.execution.driver import Driver
from fanin.stores.batch import Entry

DURATIONS = "durations"
_SAMPLE_EVERY = 5.0
_NEGLIGIBLE = 0.01
_WEIGHT = 0.3
_PAUSE_PER_STEP = 0.005


class Durations:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._next_sample: dict[str, float] = {}
        self._next_load: dict[str, float] = {}

    async def load(self, names: list[str]) -> None:
        """The larger a workflow is, the less often its durations are read again."""
        programs, now = self._catalog.current, self._catalog.link.loop.time()
        due = [name for name in names if now >= self._next_load.get(name, now)]
        self._next_load |= {name: now + programs[name].plan.size * _PAUSE_PER_STEP for name in due}
        for name, durations in (await self._catalog.read(DURATIONS, dict[str, float], due) if due else {}).items():
            if durations != programs[name].durations:
                programs[name].learn(durations)

    def sample(self, run: Driver) -> Entry | None:
        """Now and then, blend in a run whose steps are all done. Returns what to store."""
        program, facts = run.program, run.facts
        now = self._catalog.link.loop.time()
        if now < self._next_sample.get(program.name, now) or not run.facts.smooth or facts.plan.size < 2:
            return None
        if self._catalog.current.get(program.name) is not program:
            return None
        self._next_sample[program.name] = now + _SAMPLE_EVERY
        took = list(map(sub, facts.finished[: facts.plan.size], facts.started, strict=False))
        if max(took) < _NEGLIGIBLE:
            return None
        known = program.durations
        seen = zip(facts.plan.names, took, strict=True)
        program.learn({name: known.get(name, last) * (1 - _WEIGHT) + last * _WEIGHT for name, last in seen})
        return entry(DURATIONS, program.name, program.durations)
