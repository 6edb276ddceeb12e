"""Styled lines and tables. Everything shown is made here, so users' text is never markup or an escape."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from fanin.cli import streams
from fanin.cli.text import printable, printable_lines

type Part = str | tuple[str, str]
"""Text, or text and its style."""

_WIDEST_COLUMN = 60
_STATUS_STYLES = {
    "pending": "dim",
    "running": "cyan",
    "waiting": "yellow",
    "done": "green",
    "completed": "green",
    "failed": "bold red",
    "blocked": "red",
    "skipped": "dim",
    "cancelled": "yellow",
    "undone": "magenta",
}


def status_part(status: str) -> Part:
    return str(status), _STATUS_STYLES[status]


def line(*parts: Part) -> Text:
    return Text.assemble(*map(_styled, parts))


def block(text: str, indent: str = "  ") -> list[Text]:
    return [Text(indent + part) for part in printable_lines(text).split("\n")]


def table(rows: Iterable[Sequence[Part]], header: Sequence[str] = (), indent: str = "") -> list[Text]:
    """One line a row and nothing cut, so that an id can be copied and a row found with grep."""
    cells = [[_styled(part) for part in row] for row in rows]
    if header:
        # A column with nothing in it is left out.
        cells.insert(0, [(title if any(row[i][0] for row in cells) else "", "dim") for i, title in enumerate(header)])
    widths = [min(max(cell_len(text) for text, _ in column), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        made = Text(indent)
        for (text, style), width in zip(row, widths, strict=True):
            if width:
                made.append(text, style).append(" " * (max(width - cell_len(text), 0) + 2))
        made.rstrip()
        lines.append(made)
    return lines


def console_on(stream: TextIO) -> Console:
    return Console(file=stream, markup=False, emoji=False, highlight=False)


def say(*lines: Text | str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    made = [line(each) if isinstance(each, str) else each for each in lines]
    if made and stream.isatty():
        console_on(stream).print(Text("\n").join(made), soft_wrap=True)
    else:
        streams.write("".join(f"{each.plain}\n" for each in made), stream)


def remark(*lines: Text | str) -> None:
    """What a script that reads the output should not have to skip."""
    say(*lines, stream=sys.stderr)


def _styled(part: Part) -> tuple[str, str]:
    return (printable(part), "") if isinstance(part, str) else (printable(part[0]), part[1])
