"""`fanin run`."""

from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Annotated, Any

from cyclopts import Parameter

from fanin import InvalidInput, RunState, Workflow
from fanin.cli import streams
from fanin.cli.advice import Advice
from fanin.cli.following import Follower
from fanin.cli.lifetime import first_signal
from fanin.cli.lines import remark
from fanin.cli.loading import engine_options, load
from fanin.cli.logs import show_logs
from fanin.cli.options import DEFAULT, Concurrency, Input, Json, Priority, Store, read_json


def run(
    file: str,
    /,
    *,
    input: Input = None,
    id: str | None = None,
    concurrency: Concurrency = None,
    priority: Priority = 0,
    no_store: bool = False,
    quiet: Annotated[bool, Parameter(alias="-q")] = False,
    json: Json = False,
    store: Store = DEFAULT,
) -> Coroutine[Any, Any, int]:
    """Run a workflow here and watch it. The run is stored, so it can be resumed. Ctrl-C cancels it.

    Parameters
    ----------
    file
        FILE.py or a module, with :NAME after it if it has several workflows.
    id
        The run's id. Give it again to carry on with a run whose process died.
    no_store
        Keep the run in memory only. Values pass by reference and may be anything.
    quiet
        Show only the summary, and no progress.
    """
    if no_store and id is not None:
        raise InvalidInput("--id names a stored run, so it cannot go with --no-store.")
    output = streams.reserve_stdout() if json else None
    value = read_json(input, "The input")
    # The user's file is loaded before the event loop starts, as it would be by their own script.
    target = load(file)
    workflow = target.workflow()
    show_logs()
    if no_store and (waits := [node.name for node in workflow.graph().nodes if node.kind == "wait"]):
        raise InvalidInput(f'"{waits[0]}" waits for a signal, which needs a store. Leave out --no-store.')

    async def start_and_follow() -> int:
        began = datetime.now(UTC)
        if no_store:
            options = engine_options([target])
            slots = options.get("concurrency") if concurrency is None else concurrency
            local = workflow.start(value, concurrency=slots, middleware=options.get("middleware", ()))
            return await Follower(local, began, None, output, quiet=quiet).follow()
        async with store.own_engine(target, concurrency) as engine:
            first_signal()  # From here on, Ctrl-C must cancel the run.
            started = await engine.start(workflow, value, id=id, priority=priority)
            follower = Follower(started, began, advice := Advice(store, file), output, quiet=quiet)
            status = await follower.follow()
            remark(*await advice.to_serve(engine, _chained(workflow, follower.state), target.place))
            return status

    return start_and_follow()


def _chained(workflow: Workflow, state: RunState) -> list[str]:
    """The workflows that this run's end has started. They are not its children, so they are left to workers."""
    taken = {"on_success": state.status == "completed", "on_failure": state.status == "failed"}
    targets = (target for option, target in workflow.chains.items() if taken.get(option, state.ended_at))
    return [target if isinstance(target, str) else target.name for target in targets]
