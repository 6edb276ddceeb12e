"""Lines that are redrawn in place on a terminal, below whatever else is printed.

Rich's `Live` keeps the cursor under its lines and moves up to erase them, so it erases what a step's own process has
printed in the meantime. It also redraws for every line that a step prints. Here the cursor rests above the lines.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from threading import RLock

from rich.cells import cell_len, set_cell_size

from fanin.cli.lines import Line, console_on, painted

_ERASE_BELOW = "\x1b[J"
_ERASE_RIGHT = "\x1b[K"
_DOWN_OR_SCROLL = "\x1bD"
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"


class Region:
    def __init__(self) -> None:
        self._stream = sys.stdout
        self._write = self._stream.write
        self._lock = RLock()
        self._drawn = False
        # The streams are changed and not replaced, since log handlers already hold them.
        self._shared = [stream for stream in (sys.stdout, sys.stderr) if stream.isatty()]
        for stream in self._shared:
            vars(stream)["write"] = partial(self._write_above, stream.write)

    @property
    def height(self) -> int:
        return console_on(self._stream).height - 2

    def draw(self, lines: Sequence[Line]) -> None:
        width = console_on(self._stream).width - 1
        lines = [_cropped(each, width) for each in lines[: max(self.height, 1)]]
        text = f"\n{painted(lines, self._stream)}"[:-1].replace("\n", f"{_ERASE_RIGHT}\r\n")
        # Room is made first, since a saved place does not move when the screen scrolls.
        room = f"{_DOWN_OR_SCROLL * len(lines)}\x1b[{len(lines)}A"
        with self._lock:
            self._send(f"{room}{_SAVE_CURSOR}{text}{_ERASE_BELOW}{_RESTORE_CURSOR}")
            self._drawn = True

    def close(self) -> None:
        self._write_above(self._write, "")
        for stream in self._shared:
            vars(stream).pop("write", None)

    def _write_above(self, write: Callable[[str], int], text: str) -> int:
        with self._lock:
            if self._drawn:
                self._drawn = False
                self._send(_ERASE_BELOW)
            return write(text)

    def _send(self, text: str) -> None:
        self._write(text)
        self._stream.flush()


def _cropped(line: Line, width: int) -> Line:
    kept: Line = []
    for text, style in line:
        if (size := cell_len(text)) > width:
            return [*kept, (set_cell_size(text, max(width - 3, 0)) + "..."[:width], style)]
        kept.append((text, style))
        width -= size
    return kept
