"""What to type next, as commands that work when pasted into the shell that this one came from."""

import os
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fanin import RunState, RunStatus, StepState, StepStatus, WaitKind
from fanin.cli.lines import Line, line
from fanin.cli.options import Store
from fanin.cli.text import listed

if TYPE_CHECKING:
    from fanin import Engine

_SECRET_STORE = '--store "${STORE_URL:?set it to the URL with its password}"'


@dataclass(frozen=True)
class Advice:
    store: Store
    file: str | None = None
    """Where the workflow is, if this process runs it and so there may be no worker."""

    def to_resume(self, state: RunState) -> list[Line]:
        if state.status is RunStatus.COMPLETED:
            return []
        file = _option("file", self.file) if self.file else ""
        if lacks_a_handler(state):
            return self._advise("To move it to the workflow's present graph:", "resume", [state.id], file, "--upgrade")
        if state.status is RunStatus.RUNNING:
            return self._advise("To carry on with it:", "resume", [state.id], file) if file else []
        steps = [_option("from-step", step) for step in _restart_points(state)]
        lead = "Clean-up has run, so resume it from where it sets up:" if steps else "To resume it:"
        return self._advise(lead, "resume", [state.id], file, *steps)

    def to_signal(self, state: RunState, step: StepState) -> list[Line]:
        lead = f'"{step.name}" waits for a signal. Send it with a JSON value:'
        return self._advise(lead, "signal", [state.id, step.name, "VALUE"])

    async def to_serve(self, engine: Engine, workflows: Iterable[str], file: str | None = None) -> list[Line]:
        """Nothing, if a worker is running for each of these."""
        served = {name for worker in await engine.workers() if worker.alive for name in worker.workflows}
        if not (unserved := [f'"{name}"' for name in dict.fromkeys(workflows) if name not in served]):
            return []
        return self._advise(f"No worker is running for {listed(unserved)}. Start one:", "worker", [file or "FILE.py"])

    def _advise(self, lead: str, command: str, arguments: list[str], *options: str) -> list[Line]:
        if self.store.is_private:
            return []
        flags = [*filter(None, options), *self._store_options()]
        values = list(map(_quoted, arguments))
        words = [*flags, "--", *values] if any(a.startswith("-") for a in arguments) else [*values, *flags]
        return [line(lead), line("  ", (" ".join([_program(), command, *words]), "bold"))]

    def _store_options(self) -> list[str]:
        store, usual, options = self.store, Store.from_environment(), []
        if store.store != usual.store:
            secret = store.client().store != store.url
            options.append(_SECRET_STORE if secret else _option("store", store.store))
        if store.namespace != usual.namespace:
            options.append(_option("namespace", store.namespace))
        return options


def lacks_a_handler(state: RunState) -> bool:
    return (wait := state.wait) is not None and wait.kind is WaitKind.HANDLER


def _restart_points(state: RunState) -> list[str]:
    """If clean-up has run: the first steps among those that the unfinished ones build on."""
    graph, steps = state.graph(), state.steps
    cleanup = {node.name for node in graph.nodes if node.always}
    if not any(steps[name].attempts for name in cleanup):
        return []
    sources = defaultdict(list)
    for edge in graph.edges:
        sources[edge.target].append(edge.source)
    unfinished = [name for name, step in steps.items() if step.status not in (StepStatus.DONE, StepStatus.SKIPPED)]
    reached = [name for name in unfinished if name not in cleanup] or unfinished or list(steps)
    seen = set(reached)
    for name in reached:
        reached += (new := set(sources[name]) - seen)
        seen |= new
    return [name for name in steps if name in seen and not sources[name]]


def _program() -> str:
    script = Path(sys.argv[0])
    if script.name == "__main__.py":
        return f"{_quoted(sys.executable)} -m fanin"
    on_path = shutil.which("fanin")
    return "fanin" if on_path and Path(on_path).resolve() == script.resolve() else _quoted(sys.argv[0])


def _option(name: str, value: str) -> str:
    return f"--{name}{'=' if value.startswith('-') else ' '}{_quoted(value)}"


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(chr(b) if bytes([b]).isalnum() else f"\\{b:03o}" for b in os.fsencode(word)) + "'"
