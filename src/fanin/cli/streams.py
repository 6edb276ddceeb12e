"""Standard output and error, which the command shares with the user's code."""

import os
import sys
from collections.abc import Callable
from functools import partial
from io import TextIOWrapper
from typing import Any, TextIO

import fanin


def prepare() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed, and the store's file must not get its descriptor.
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
            if not stream.isatty():
                vars(stream)["write"] = partial(_write_or_drop, stream, stream.write)


def write(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    try:
        _write_or_drop(stream, stream.write, text)
        _write_or_drop(stream, lambda _: stream.flush(), "")
    except OSError as error:
        _silence(stream)
        raise fanin.FaninError(f"The output cannot be written: {error.strerror}.") from None


def reserve_stdout() -> TextIO:
    """The real standard output. From now on, whatever this process or its children print goes to standard error."""
    write("")
    reserved = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")
    os.dup2(2, 1)
    return reserved


def write_json(data: Any, stream: TextIO | None = None, *, one_line: bool = False) -> None:
    import json

    write(json.dumps(data, indent=2 if not one_line and (stream or sys.stdout).isatty() else None) + "\n", stream)


def _write_or_drop(stream: TextIO, write: Callable[[str], object], text: str) -> int:
    """A reader that has gone, as `head` does, is no reason to stop a run or to fail a step that prints."""
    try:
        write(text)
    except BrokenPipeError:
        _silence(stream)
    return len(text)


def _silence(stream: TextIO) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)
