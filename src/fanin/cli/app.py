"""From arguments to a command, and from its errors to one message and an exit status."""

import re
import sys
from contextlib import suppress
from inspect import iscoroutine

from cyclopts import App, CycloptsError, Group, Parameter

from fanin.cli import streams

REFUSED = 2
INTERRUPTED = 130

# The summaries stand here so that `--help` imports no command.
COMMANDS = {
    "Workflows": {
        "run": ("run:run", "Run a workflow here and watch it."),
        "check": ("definitions:check", "Validate workflows without running them."),
        "graph": ("definitions:graph", "Print a workflow's graph."),
        "worker": ("worker:worker", "Work on stored runs until stopped."),
    },
    "Runs": {
        "start": ("starting:start", "Store a run for a worker to pick up."),
        "list": ("reading:list_runs", "List runs, newest first."),
        "show": ("reading:show", "Show a run's steps, errors and why it waits."),
        "resume": ("resume:resume", "Run the failed part of runs again."),
        "cancel": ("steering:cancel", "Cancel runs."),
        "signal": ("steering:signal", "Give a waiting step its value."),
        "publish": ("starting:publish", "Start a run for each subscriber of an event."),
    },
    "Store": {
        "workers": ("reading:workers", "List workers."),
        "schedules": ("reading:schedules", "List schedules."),
        "prune": ("steering:prune", "Delete runs that ended long ago."),
        "ui": ("ui:ui", "Serve the dashboard."),
    },
}


def dispatch(arguments: list[str]) -> int:
    streams.prepare()
    try:
        return _perform(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return 0
    except CycloptsError as error:
        # The parser quotes what it could not place, which may be a store's URL.
        message = re.sub(r"(://[^\s:]*:)\S*(@)|(password=)[^\s&'\"]*", r"\1\3***\2", str(error))
        return _refuse(f"{message}\nSee: fanin {' '.join([*(error.command_chain or ()), '--help'])}")
    except Exception as error:
        from fanin import FaninError

        if not isinstance(error, FaninError):
            raise
        return _refuse(str(error))
    finally:
        with suppress(ValueError):
            streams.write("")


def _perform(arguments: list[str]) -> int:
    command, bound, _ = _app(arguments[:1]).parse_args(arguments, print_error=False, exit_on_error=False)
    status = command(*bound.args, **bound.kwargs)
    if iscoroutine(status):
        from fanin.cli.lifetime import run_to_exit

        status = run_to_exit(status)
    return status or 0


def _app(chosen: list[str]) -> App:
    """The command that is chosen gets its help from its docstring."""
    app = App(
        name="fanin",
        help="Run workflows whose steps start the moment their dependencies have succeeded.",
        help_format="plaintext",
        help_epilogue="Exit status: 0 done, 1 a run did not complete, 2 bad usage, input or definition.",
        version=_version,
        default_parameter=Parameter(negative=(), show_default=lambda value: value or None),
    )
    for title, commands in COMMANDS.items():
        group = Group.create_ordered(title)
        for place, (name, (target, summary)) in enumerate(commands.items()):
            about = None if name in chosen else summary
            app.command(f"fanin.cli.commands.{target}", name=name, help=about, group=group, sort_key=place)
    app["--help"].group = app["--version"].group = Group.create_ordered("Options")
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("fanin")


def _refuse(message: str) -> int:
    from fanin.cli.text import printable_lines

    streams.write(f"error: {printable_lines(message)}\n", sys.stderr)
    return REFUSED
