"""`fanin start` and `fanin publish`, which store runs and leave them to workers."""

from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Annotated, Any

from cyclopts import Parameter

from fanin import InvalidInput
from fanin.cli import streams
from fanin.cli.advice import Advice
from fanin.cli.importing import names_a_file
from fanin.cli.lines import remark, say
from fanin.cli.loading import engine_options, load, workflows_in
from fanin.cli.options import DEFAULT, JSON_VALUE, Delay, Input, Json, Priority, Store, read_json


def start(
    workflow: str,
    /,
    input: Input = None,
    *,
    id: str | None = None,
    priority: Priority = 0,
    delay: Delay = None,
    wait: bool = False,
    json: Json = False,
    store: Store = DEFAULT,
) -> Coroutine[Any, Any, int]:
    """Store a run for a worker to pick up, and print its id.

    Parameters
    ----------
    workflow
        The name of a workflow that a worker has registered, or FILE.py[:NAME].
    id
        The run's id. The same id again gives the same run.
    wait
        Watch the run to its end, and exit with its status. Ctrl-C leaves it running.
    """
    if store.is_private:
        raise InvalidInput("A run in memory:// would be gone as this command ends. Use `fanin run`, or another store.")
    value, name, file = read_json(input, "The input"), workflow, None
    output = streams.reserve_stdout() if json or not wait else None
    if names_a_file(workflow):
        target = load(file := workflow)
        name, codec = target.workflow().name, engine_options([target]).get("codec")
        engine = store.engine(worker=False, workflows=workflows_in([target], valid_siblings=True), codec=codec)
    else:
        engine = store.client()

    async def store_run() -> int:
        began, advice = datetime.now(UTC), Advice(store)
        async with engine:
            run = await engine.start(name, value, id=id, priority=priority, delay=delay)
            if wait:
                from fanin.cli.following import Follower

                return await Follower(run, began, advice, output, runs_here=False).follow()
            if json:
                streams.write_json({"id": run.id, "workflow": name}, output)
            else:
                say(run.id, stream=output)
            remark(*await advice.to_serve(engine, [name], file))
        return 0

    return store_run()


async def publish(
    event: str,
    /,
    payload: Annotated[str | None, JSON_VALUE, Parameter(name=("--payload", "--input"), alias="-i")] = None,
    *,
    id: str | None = None,
    delay: Delay = None,
    json: Json = False,
    store: Store = DEFAULT,
) -> None:
    """Start a run for each subscriber of an event, and print their ids.

    Parameters
    ----------
    event
        The event's name, such as user:created.
    payload
        The input of those runs: JSON, @FILE, or - for standard input.
    id
        The event's id. The same id again gives the same runs.
    """
    value = read_json(payload, "The payload")
    async with store.client() as engine:
        ids = [run.id for run in await engine.publish(event, value, id=id, delay=delay)]
    if json:
        streams.write_json({"event": event, "runs": ids})
    else:
        say(*ids)
    if not ids:
        remark(f'No workflow took the event "{event}", so no run started.')
