"""`fanin resume`."""

import asyncio
import re
from collections.abc import Coroutine
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import batched
from typing import Annotated, Any, TextIO

from cyclopts import Parameter

from fanin import Engine, InvalidInput, Run, RunConflict, RunStatus, UnknownWorkflow
from fanin.cli import streams
from fanin.cli.advice import Advice
from fanin.cli.following import Follower
from fanin.cli.lifetime import first_of, first_signal
from fanin.cli.lines import remark, say
from fanin.cli.loading import load, workflows_in
from fanin.cli.logs import show_logs
from fanin.cli.options import DEFAULT, Concurrency, Json, Store, WorkflowFilter
from fanin.cli.text import counted, tally

_AT_ONCE = 100
_MOST_REFUSALS = 10


def resume(
    ids: Annotated[list[str] | None, Parameter(metavar="ID")] = None,
    /,
    *,
    all: Annotated[bool, Parameter(alias="-a")] = False,
    workflow: WorkflowFilter = None,
    file: Annotated[str | None, Parameter(alias="-f", metavar="FILE")] = None,
    from_step: Annotated[list[str] | None, Parameter(metavar="STEP")] = None,
    upgrade: bool = False,
    concurrency: Concurrency = None,
    json: Json = False,
    store: Store = DEFAULT,
) -> Coroutine[Any, Any, int]:
    """Run again what failed, was cancelled or was undone. Workers do it, or with --file this process does.

    Parameters
    ----------
    ids
        The runs' ids.
    all
        Every failed run. A child is resumed by its parent.
    file
        Work on the runs here with the workflows of this FILE.py or module, and wait for them.
    from_step
        Also run this step again, and all that comes after it. Repeat it for more.
    upgrade
        First move the run to the workflow's present graph.
    """
    if bool(ids) == all:
        raise InvalidInput("Give either the ids of the runs to resume, or --all for every failed run.")
    if (workflow and not all) or (concurrency and not file):
        raise InvalidInput("--workflow goes with --all, and --concurrency with --file.")
    output = streams.reserve_stdout() if json else None
    engine, served = store.client(), None
    if file:
        target = load(file)
        served = {each.name for each in workflows_in([target])}
        engine = store.own_engine(target, concurrency, create=False)
        show_logs()
    resumer = Resumer(engine, Advice(store, file), served, from_step, upgrade, output)
    return resumer.resume(list(dict.fromkeys(ids or ())), workflow)


@dataclass
class Resumer:
    engine: Engine
    advice: Advice
    served: set[str] | None
    """The workflows that this process runs, if it runs any."""
    from_step: list[str] | None
    upgrade: bool
    json: TextIO | None
    _resumed: list[Run] = field(default_factory=list)
    _refused: dict[str, str] = field(default_factory=dict)

    async def resume(self, ids: list[str], workflow: str | None) -> int:
        began = datetime.now(UTC)
        async with self.engine:
            chosen = await self._named(ids) if ids else await self._failed(workflow)
            for some in batched(chosen, _AT_ONCE, strict=False):
                await asyncio.gather(*map(self._resume, some))
            if len(ids) == 1 and self._refused:
                raise RunConflict(self._refused[ids[0]])
            if self.served is None:
                remark(*await self.advice.to_serve(self.engine, [chosen[run.id] for run in self._resumed]))
                return self._report({})
            if len(ids) == 1:
                return await Follower(self._resumed[0], began, self.advice, self.json).follow()
            return self._report(await self._wait())

    async def _named(self, ids: list[str]) -> dict[str, str]:
        """Each id with its workflow's name. One that is unknown stops all before any is resumed."""
        chosen = {id: (await (await self.engine.get(id)).state()).workflow for id in ids}
        for id, name in chosen.items():
            if self.served is not None and name not in self.served:
                raise UnknownWorkflow(f'Run "{id}" is of the workflow "{name}", which is not in {self.advice.file}.')
        return chosen

    async def _failed(self, workflow: str | None) -> dict[str, str]:
        chosen, cursor = dict[str, str](), None
        while True:
            page = await self.engine.list_runs(workflow=workflow, status="failed", limit=5000, cursor=cursor)
            chosen |= {run.id: run.workflow for run in page if not run.family}
            if (cursor := page.cursor) is None:
                return {id: name for id, name in reversed(chosen.items()) if self.served is None or name in self.served}

    async def _resume(self, id: str) -> None:
        run = await self.engine.get(id)
        plain = self.served is not None and not (self.upgrade or self.from_step)
        try:
            if plain and (state := await run.state()).status is RunStatus.RUNNING:
                # Starting it again changes nothing, but makes it this process's own.
                await self.engine.start(state.workflow, state.input, id=id)
            else:
                await run.resume(from_step=self.from_step, upgrade=self.upgrade)
        except (RunConflict, InvalidInput, LookupError) as error:
            self._refused[id] = _as_options(str(error))
        else:
            self._resumed.append(run)

    async def _wait(self) -> dict[str, RunStatus]:
        """A signal hands back what has not ended."""
        statuses = {run.id: RunStatus.RUNNING for run in self._resumed}

        async def note_end(run: Run) -> None:
            statuses[run.id] = (await run.wait()).status

        ended = asyncio.gather(*map(note_end, self._resumed))
        await first_of(ended, first_signal())
        if not ended.cancel():
            ended.result()
        return statuses

    def _report(self, statuses: dict[str, RunStatus]) -> int:
        outcomes = list(statuses.values())
        if self.json:
            ids = [run.id for run in self._resumed]
            streams.write_json({"resumed": ids, "refused": self._refused, "statuses": statuses}, self.json)
        else:
            counts = tally({status: outcomes.count(status) for status in RunStatus})
            say(f"Resumed {counted(len(self._resumed), 'run')}{f': {counts}' if counts else ''}.")
            if self._refused:
                remark(f"Left {counted(len(self._refused), 'run')} alone:")
                remark(*(f"  {why}" for why in list(self._refused.values())[:_MOST_REFUSALS]))
        return int(bool(self._refused) or any(status is not RunStatus.COMPLETED for status in outcomes))


def _as_options(message: str) -> str:
    """The library names its parameter, where a person at a shell needs the option. Quoted names stay as they are."""
    return re.sub(r'("[^"]*")|\bfrom_step\b', lambda found: found[1] or "--from-step", message)
