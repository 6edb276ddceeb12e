"""`fanin cancel`, `fanin signal` and `fanin prune`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from fanin import RunState, RunStatus
from fanin.cli import streams
from fanin.cli.advice import Advice
from fanin.cli.lines import remark, say
from fanin.cli.options import AGE, DEFAULT, JSON_VALUE, Json, Store, WorkflowFilter, read_json
from fanin.cli.text import counted


async def cancel(
    ids: Annotated[list[str], Parameter(metavar="ID")], /, *, json: Json = False, store: Store = DEFAULT
) -> None:
    """Cancel runs. Their running steps are stopped, and their undos and clean-up still run.

    Parameters
    ----------
    ids
        The runs' ids. If one is unknown, none is cancelled.
    """
    async with store.client() as engine:
        runs = [await engine.get(id) for id in dict.fromkeys(ids)]
        outcomes = [(await run.cancel(), await run.state()) for run in runs]
        if json:
            streams.write_json([{"id": s.id, "cancelled": cancelled, "status": s.status} for cancelled, s in outcomes])
        else:
            say(*(_cancel_outcome(state, cancelled) for cancelled, state in outcomes))
        unattended = [s.workflow for _, s in outcomes if s.status is RunStatus.RUNNING and not s.worker]
        remark(*await Advice(store).to_serve(engine, unattended))


def _cancel_outcome(state: RunState, cancelled: bool) -> str:
    if state.status is RunStatus.RUNNING:
        return f"{state.id} is being cancelled."
    return f"{state.id} is cancelled." if cancelled else f"{state.id} had already ended as {state.status}."


async def signal(
    id: str,
    name: str,
    /,
    value: Annotated[str | None, JSON_VALUE, Parameter(name=("--value", "--input"), alias="-i")] = None,
    *,
    json: Json = False,
    store: Store = DEFAULT,
) -> None:
    """Give a wait_for step its value. It is kept if the step is not waiting yet.

    Parameters
    ----------
    id
        The run's id.
    name
        The step's name.
    value
        JSON, @FILE, or - for standard input.
    """
    given = read_json(value, "The value")
    async with store.client() as engine:
        await (await engine.get(id)).signal(name, given)
    if json:
        streams.write_json({"id": id, "signal": name})
    else:
        say(f'{id} has the signal "{name}".')


async def prune(
    *,
    older_than: Annotated[float, AGE],
    workflow: WorkflowFilter = None,
    status: Annotated[Literal["completed", "failed", "cancelled"] | None, Parameter(alias="-s")] = None,
    json: Json = False,
    store: Store = DEFAULT,
) -> None:
    """Delete ended runs, together with their children.

    Parameters
    ----------
    older_than
        Only runs that ended longer ago than this, such as 30d. With 0, every ended run.
    status
        Only runs with this status.
    """
    async with store.client() as engine:
        count = await engine.prune(older_than, workflow=workflow, status=status)
    if json:
        streams.write_json({"pruned": count})
    else:
        say(f"Deleted {counted(count, 'run')}.")
