"""The commands, and `fanin --help`. It is written out here, since importing the parser would take most of its time."""

COMMANDS = {
    "Workflows": {
        "run": ("run:run", "Run a workflow here and watch it"),
        "check": ("definitions:check", "Validate workflows without running them"),
        "graph": ("definitions:graph", "Print a workflow's graph"),
        "worker": ("worker:worker", "Work on stored runs until stopped"),
    },
    "Runs": {
        "start": ("starting:start", "Store a run for a worker to pick up"),
        "list": ("reading:list_runs", "List runs, newest first"),
        "show": ("reading:show", "Show a run's steps, errors and why it waits"),
        "resume": ("resume:resume", "Run the failed part of runs again"),
        "cancel": ("steering:cancel", "Cancel runs"),
        "signal": ("steering:signal", "Give a waiting step its value"),
        "publish": ("starting:publish", "Start a run for each subscriber of an event"),
    },
    "Store": {
        "workers": ("reading:workers", "List workers"),
        "schedules": ("reading:schedules", "List schedules"),
        "prune": ("steering:prune", "Delete runs that ended long ago"),
        "ui": ("ui:ui", "Serve the dashboard"),
    },
}
"""By heading and name: the function under `commands`, and a summary."""

_OPENING = """\
Usage: fanin COMMAND [OPTIONS]

Run workflows whose steps start the moment their dependencies have succeeded.
"""
_CLOSING = """\
See `fanin COMMAND --help` for its options, and `fanin --version` for the version.
Exit status: 0 done, 1 a run did not complete, 2 bad usage, input or definition.
"""


def overview() -> str:
    sections = (
        f"{heading}:\n" + "".join(f"  {name:<11}{summary}\n" for name, (_, summary) in commands.items())
        for heading, commands in COMMANDS.items()
    )
    return "\n".join([_OPENING, *sections, _CLOSING])
