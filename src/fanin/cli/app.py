"""From arguments to a command, and from its errors to one message and an exit status."""

import gc
import sys
from contextlib import suppress
from types import CoroutineType

import fanin
from fanin.cli import streams
from fanin.cli.overview import COMMANDS, overview

REFUSED = 2
INTERRUPTED = 130


def dispatch(arguments: list[str]) -> int:
    streams.prepare()
    try:
        if arguments in ([], ["--help"], ["-h"], ["help"]):
            streams.write(overview())
            return 0
        return _perform(_command_first(arguments))
    except KeyboardInterrupt:
        return INTERRUPTED
    except fanin.FaninError as error:
        from fanin.cli.text import printable_lines, without_passwords

        streams.write(f"error: {printable_lines(without_passwords(str(error)))}\n", sys.stderr)
        return REFUSED
    finally:
        with suppress(ValueError, fanin.FaninError):
            streams.write("")


def _command_first(arguments: list[str]) -> list[str]:
    """The options that commands share may stand before the command, as in `fanin --store URL list`."""
    place = 0
    while place < len(arguments) and arguments[place].partition("=")[0] in ("--store", "--namespace", "--json"):
        place += 2 if arguments[place] in ("--store", "--namespace") else 1
    return [*arguments[place : place + 1], *arguments[:place], *arguments[place + 1 :]]


def _perform(arguments: list[str]) -> int:
    # Imports make many objects and no garbage, so looking for it, now and at exit, is wasted time.
    gc.disable()
    from cyclopts import App, CycloptsError, Parameter

    parameters = Parameter(negative=(), show_default=lambda value: value or None)
    app = App(name="fanin", help_format="plaintext", version=_version, default_parameter=parameters)
    for commands in COMMANDS.values():
        for name, (target, _) in commands.items():
            app.command(f"fanin.cli.commands.{target}", name=name)
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        help_command = " ".join(["fanin", *(error.command_chain or ()), "--help"])
        raise fanin.InvalidInput(f"{error}\nSee: {help_command}") from None
    finally:
        gc.freeze()
        gc.enable()
    status = command(*bound.args, **bound.kwargs)
    if isinstance(status, CoroutineType):
        from fanin.cli.lifetime import run_to_exit

        status = run_to_exit(status)
    return status or 0


def _version() -> str:
    from importlib.metadata import version

    return version("fanin")
