"""The commands that only read a store."""

from datetime import UTC, datetime
from typing import Annotated

from cyclopts import Parameter

from fanin.cli import streams
from fanin.cli.advice import Advice
from fanin.cli.lines import remark, say
from fanin.cli.options import DEFAULT, Json, Status, Store, WorkflowFilter
from fanin.cli.views import listings


async def list_runs(
    *,
    workflow: WorkflowFilter = None,
    status: Annotated[Status | None, Parameter(alias="-s")] = None,
    limit: Annotated[int, Parameter(alias="-n", metavar="N")] = 50,
    cursor: str | None = None,
    json: Json = False,
    store: Store = DEFAULT,
) -> None:
    """List runs, newest first.

    Parameters
    ----------
    status
        Only runs with this status.
    limit
        The most runs to list.
    cursor
        Go on from where an earlier list stopped.
    """
    async with store.client() as engine:
        page = await engine.list_runs(workflow=workflow, status=status, limit=limit, cursor=cursor)
    if json:
        streams.write_json(page.to_dict())
    elif not page.items:
        remark(f"No {status} runs." if status else "No runs.")
    else:
        say(*listings.runs(page.items))
        if page.cursor:
            remark(f"There are more. Add: --cursor {page.cursor}")


async def show(
    id: str,
    step: str | None = None,
    /,
    *,
    all: Annotated[bool, Parameter(alias="-a")] = False,
    wait: bool = False,
    json: Json = False,
    store: Store = DEFAULT,
) -> int:
    """Show a run's steps, attempts, errors and timings, and why each unfinished step waits.

    Parameters
    ----------
    id
        The run's id.
    step
        Show this step in full: its attempts, traceback, log and result.
    all
        List every step and map item, however many there are.
    wait
        Watch the run to its end, and exit with its status. Ctrl-C leaves it running.
    """
    from fanin.cli.views.details import run_details, step_details, step_named

    advice = Advice(store)
    async with store.client() as engine:
        run = await engine.get(id)
        if wait:
            from fanin.cli.following import Follower

            output = streams.reserve_stdout() if json else None
            return await Follower(run, datetime.now(UTC), advice, output, runs_here=False).follow()
        state = await run.state()
    chosen = None if step is None else step_named(state, step)
    if json:
        streams.write_json((chosen or state).to_dict())
    else:
        say(*step_details(state, chosen, whole=all) if chosen else run_details(state, advice, whole=all))
    return 0


async def workers(*, json: Json = False, store: Store = DEFAULT) -> None:
    """List the workers of a store."""
    async with store.client() as engine:
        found = await engine.workers()
    if json:
        streams.write_json([worker.to_dict() for worker in found])
    elif found:
        say(*listings.workers(found))
    else:
        remark("No workers.")


async def schedules(*, json: Json = False, store: Store = DEFAULT) -> None:
    """List the schedules of a store, and when each fires next."""
    async with store.client() as engine:
        found = await engine.schedules()
    if json:
        streams.write_json([schedule.to_dict() for schedule in found])
    elif found:
        say(*listings.schedules(found))
    else:
        remark("No schedules.")
