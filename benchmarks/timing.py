"""Running one trial on one engine, in processes of its own, and checking the work before believing the time."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import engines
from benchmarks.graphs import DIAMOND
from benchmarks.ledger import require, verify
from benchmarks.processes import child, first_line, output_of
from benchmarks.trial import PAUSE, SENT_STEP, WARM_UP_RUNS, WARM_UP_SECONDS, Trial

TIMEOUT = 60


class Timing(NamedTuple):
    value: float
    """Steps a second, or for latency the median in milliseconds."""
    commits_per_step: float


def time_trial(engine: str, trial: Trial, folder: Path, variables: Mapping[str, str] | None = None) -> Timing:
    graph, path = trial.graph(), folder / "trial.json"
    for_node = {"graph": graph, "diamond": DIAMOND, "runs": len(trial.runs), "sentStep": SENT_STEP, "pause": PAUSE}
    for_node["warmUp"] = {"runs": WARM_UP_RUNS, "seconds": WARM_UP_SECONDS}
    path.write_text(json.dumps({"trial": asdict(trial), **(for_node if engine == "bullmq" else {})}))
    command, variables = engines.command_for(engine), {**engines.VARIABLES, **(variables or {})}
    with ExitStack() as stack:
        workers = []
        for _ in range(trial.worker_processes):
            workers.append(stack.enter_context(child([*command, "worker", path], variables)))
            first_line(workers[-1])
        client = stack.enter_context(child([*command, "client", path], variables))
        reports = [json.loads(output_of(process, TIMEOUT).splitlines()[-1]) for process in (client, *workers)]

    spans = reports[0]["spans"]
    began, ended = spans[0][0], spans[-1][1]
    entries = [entry for report in reports for entry in report["entries"]]
    verify(graph, trial.runs, entries)
    require(all(began <= entry[2] and entry[3] <= ended for entry in entries if entry[0] >= 0), "a step was not timed")
    in_client = {entry[1] for entry in reports[0]["entries"]}
    require(trial.layout != "apart" or not in_client, "the client ran steps itself")
    require(trial.layout != "queue" or SENT_STEP not in in_client, "a step stayed out of its queue")

    steps, nanoseconds = len(graph) * len(trial.runs), median(end - start for start, end in spans)
    commits = sum(began <= moment <= ended for report in reports for moment in report["commits"])
    return Timing(nanoseconds / 1e6 if trial.shape == "latency" else steps / nanoseconds * 1e9, commits / steps)
