"""How long steps have taken, which orders those that have no `cost`."""

from operator import sub

from fanin.runtime.durable.catalog import Catalog, entry
from fanin.runtime.view import View
from fanin.stores.batch import Entry

DURATIONS = "durations"
_SAMPLE_EVERY = 5.0
_NEGLIGIBLE = 0.01
_WEIGHT = 0.3


class Durations:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._next_sample: dict[str, float] = {}

    async def load(self, names: list[str]) -> None:
        for name, durations in (await self._catalog.read(DURATIONS, dict[str, float], names)).items():
            self._catalog.current[name].learn(durations)

    def sample(self, run: View) -> Entry | None:
        """Now and then, blend in a run whose steps are all done. Returns what to store."""
        program, facts = run.program, run.facts
        now = self._catalog.link.loop.time()
        if now < self._next_sample.get(program.name, now) or self._catalog.current.get(program.name) is not program:
            return None
        self._next_sample[program.name] = now + _SAMPLE_EVERY
        took = list(map(sub, facts.finished[: facts.plan.size], facts.started, strict=False))
        if max(took) < _NEGLIGIBLE or facts.plan.size < 3:
            return None
        known = program.durations
        seen = zip(facts.plan.names, took, strict=True)
        program.learn({name: known.get(name, last) * (1 - _WEIGHT) + last * _WEIGHT for name, last in seen})
        return entry(DURATIONS, program.name, program.durations)
