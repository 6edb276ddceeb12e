"""Styled lines and tables. Everything shown is made here, so users' text is never markup or an escape."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, TextIO

from rich.cells import cell_len

from fanin.cli import streams
from fanin.cli.text import printable, printable_lines

if TYPE_CHECKING:
    from rich.console import Console

type Part = str | tuple[str, str]
"""Text, or text and its style."""
type Line = list[tuple[str, str]]
"""Printable texts and their styles. Rich's `Text` would take most of the time for a table of 100,000 rows."""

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


def line(*parts: Part) -> Line:
    return [(printable(part), "") if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts]


def block(text: str) -> list[Line]:
    return [[(f"  {part}", "")] for part in printable_lines(text).split("\n")]


def table(rows: Iterable[Sequence[Part]], header: Sequence[str] = (), indent: str = "") -> list[Line]:
    """One line a row and nothing cut, so that an id can be copied and a row found with grep."""
    cells = [line(*row) for row in rows]
    if header:
        # A column with nothing in it is left out.
        cells.insert(0, [(title if any(row[i][0] for row in cells) else "", "dim") for i, title in enumerate(header)])
    widths = [min(max(_width(text) for text, _ in column), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        made, gap = [], indent
        for (text, style), width in zip(row, widths, strict=True):
            if text:
                made.append((gap + text, style))
                gap = " " * (max(width - _width(text), 0) + 2)
            elif width:
                gap += " " * (width + 2)
        lines.append(made)
    return lines


@cache
def console_on(stream: TextIO) -> Console:
    from rich.console import Console

    return Console(file=stream)


def painted(lines: Iterable[Line], stream: TextIO) -> str:
    """With colours if the stream is a terminal that wants them."""
    if not stream.isatty():
        return "".join(["".join([text for text, _ in each]) + "\n" for each in lines])
    from rich.segment import Segment, Segments
    from rich.style import Style

    segments = (Segment(text, Style.parse(style)) for each in lines for text, style in (*each, ("\n", "")))
    console = console_on(stream)
    with console.capture() as capture:
        console.print(Segments(segments), crop=False)
    return capture.get()


def say(*lines: Line | str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    streams.write(painted((line(each) if isinstance(each, str) else each for each in lines), stream), stream)


def remark(*lines: Line | str) -> None:
    """What a script that reads the output should not have to skip."""
    say(*lines, stream=sys.stderr)


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)
