"""`fanin worker`."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Coroutine, Sequence
from types import FrameType
from typing import Annotated, Any

from cyclopts import Parameter

from fanin import Engine, FaninError, InvalidInput, Observer, RunState, RunStatus
from fanin.cli import streams
from fanin.cli.lifetime import STOP_SIGNALS, exit_on_second_signal_if_blocked
from fanin.cli.loading import engine_options, load, workflows_in
from fanin.cli.logs import show_logs
from fanin.cli.options import AGE, DEFAULT, DURATION, Concurrency, Files, Store
from fanin.cli.supervision import Lifeline, Supervisor
from fanin.cli.text import listed, shortened, span

_MOST_PROCESSES = 1024

log = logging.getLogger("fanin.worker")


def worker(
    files: Files,
    /,
    *,
    processes: Annotated[int, Parameter(alias="-p", metavar="N")] = 1,
    queues: Annotated[list[str] | None, Parameter(alias="-q", metavar="A,B")] = None,
    concurrency: Concurrency = None,
    lease: Annotated[float | None, DURATION] = None,
    drain: Annotated[float | None, DURATION] = None,
    retention: Annotated[float | None, AGE] = None,
    service: Annotated[str | None, Parameter(env_var="FANIN_SERVICE", metavar="NAME")] = None,
    metrics_port: Annotated[int | None, Parameter(metavar="N")] = None,
    metrics_host: Annotated[str, Parameter(metavar="ADDRESS")] = "127.0.0.1",
    verbose: Annotated[bool, Parameter(alias="-v")] = False,
    json: bool = False,
    store: Store = DEFAULT,
) -> Coroutine[Any, Any, int]:
    """Work on stored runs. SIGTERM or Ctrl-C drains the worker, and a second hands its runs back at once.

    Parameters
    ----------
    processes
        How many worker processes to keep running.
    queues
        The queues to serve, in place of "default".
    lease
        How long a silent worker keeps its runs, in place of 10s.
    drain
        How long running steps get to finish at a stop, in place of 10s.
    retention
        Delete runs that ended longer ago than this. Without it, nothing is deleted.
    service
        Names this deployment, so that a release stops the schedules and subscriptions of workflows that it drops.
    metrics_port
        Serve Prometheus metrics on this port. Each further process takes the next.
    metrics_host
        The address on which to serve them.
    verbose
        Log the end of every run, and not only of those that fail.
    json
        Log on standard output, one JSON object a line.
    """
    if not 1 <= processes <= _MOST_PROCESSES:
        raise InvalidInput(f"--processes must be from 1 to {_MOST_PROCESSES:,}, not {processes}.")
    lifeline = Lifeline.inherited()
    if processes > 1 and not lifeline:
        if store.is_private:
            raise InvalidInput("Processes cannot share memory://. Use another store, or leave out --processes.")
        show_logs(for_worker=True, json=sys.stdout if json else None)
        return Supervisor(processes).run()
    output = streams.reserve_stdout() if json else None
    targets = [load(file) for file in files]
    show_logs(for_worker=True, json=output)
    names = queues and [name.strip() for each in queues for name in each.split(",")]
    flags: dict[str, object] = {
        "queues": names,
        "concurrency": concurrency,
        "lease": lease,
        "drain": drain,
        "retention": retention,
        "service": service,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    if engine := targets[0].engine():
        if given or len(targets) > 1 or store.is_given or metrics_port is not None:
            raise InvalidInput(f'"{targets[0].name}" is an engine, so its store, workflows and options are its own.')
        return _serve(engine, lifeline)
    options: dict[str, Any] = engine_options(targets) | given
    observers: list[Observer] = [*options.pop("observers", ()), _RunLog(verbose=verbose)]
    if metrics_port is not None:
        observers += _serve_metrics(metrics_host, metrics_port + (lifeline.place if lifeline else 0), observers)
    return _serve(store.engine(workflows=workflows_in(targets), observers=observers, **options), lifeline)


def _serve_metrics(host: str, port: int, observers: Sequence[Observer]) -> list[Observer]:
    """Returns the observer that counts, unless the user's own is among these."""
    try:
        from fanin.telemetry import Metrics
    except ModuleNotFoundError as error:
        raise FaninError(str(error)) from None
    from prometheus_client import start_http_server

    try:
        start_http_server(port, host)
    except (OSError, OverflowError) as error:
        raise InvalidInput(f"Metrics cannot be served on {host} port {port}: {error}. Choose another.") from None
    return [] if any(isinstance(each, Metrics) for each in observers) else [Metrics()]


async def _serve(engine: Engine, lifeline: Lifeline | None) -> int:
    exit_on_second_signal_if_blocked()
    async with engine:
        serving = asyncio.create_task(engine.serve())
        await asyncio.sleep(0)  # It takes over the signals as it starts.
        _announce_drain()
        if lifeline:
            lifeline.hold()
        mine = [each for each in await engine.workers() if each.pid == os.getpid()]
        for me in sorted(mine, key=lambda each: each.silent_for)[:1]:
            work = f"{listed(me.workflows, 10)} (queues: {listed(me.queues)}; {me.slots:,} slots)"
            log.info("Process %d is working on %s from %s.", me.pid, work, engine.store)
        await serving
    log.info("Process %d has stopped.", os.getpid())
    return 0


def _announce_drain() -> None:
    """Else a person who presses Ctrl-C would see nothing happen for as long as the drain lasts."""
    loop, stop = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)
    unsaid = ["Process %d is draining. A second signal hands its runs back at once."]

    def on_signal(number: int, frame: FrameType | None) -> None:
        assert callable(stop)
        stop(number, frame)
        if unsaid:
            loop.call_soon_threadsafe(log.info, unsaid.pop(), os.getpid())

    for number in STOP_SIGNALS:
        signal.signal(number, on_signal)


class _RunLog(Observer):
    def __init__(self, *, verbose: bool) -> None:
        self._verbose = verbose

    def run_ended(self, state: RunState) -> None:
        failed = state.status is RunStatus.FAILED
        if failed or self._verbose:
            why = f": {shortened(reason, 300)}" if (reason := state.reason) else "."
            level, fields = logging.ERROR if failed else logging.INFO, {"run_id": state.id, "workflow": state.workflow}
            log.log(level, "%s %s in %s%s", state.workflow, state.status, span(state.duration), why, extra=fields)
