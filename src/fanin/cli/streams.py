"""Standard output and error, which the command shares with the user's code."""

import os
import sys
from io import TextIOWrapper
from typing import Any, TextIO


def prepare() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)


def write(text: str, stream: TextIO | None = None) -> None:
    """A reader that has gone, as `head` does, is no reason to stop a run."""
    stream = stream or sys.stdout
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())


def reserve_stdout() -> TextIO:
    """The real standard output. From now on, whatever this process or its children print goes to standard error."""
    write("")
    reserved = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")
    os.dup2(2, 1)
    return reserved


def write_json(data: Any, stream: TextIO | None = None, *, one_line: bool = False) -> None:
    import json

    write(json.dumps(data, indent=2 if not one_line and (stream or sys.stdout).isatty() else None) + "\n", stream)
