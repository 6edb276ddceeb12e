"""Lines that are redrawn in place on a terminal, below whatever else is printed.

Rich's `Live` sees only what Python prints, so it erases the output of a step's subprocess, and it redraws for every
line. Here all output passes through a relay, and the cursor rests above the region.
"""

import os
import sys
import termios
import tty
from subprocess import PIPE, Popen

from rich.cells import cell_len, set_cell_size

from fanin.cli import relay, streams
from fanin.cli.lines import Line, painted

_DOWN_OR_SCROLL = "\x1bD"
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"


class Region:
    def __init__(self) -> None:
        streams.write("")
        self._stream = sys.stdout
        self._real = {number: os.dup(number) for number in (1, 2) if os.path.sameopenfile(number, 1)}
        far_end, self._inlet = os.openpty()
        tty.setraw(self._inlet)
        self._size()
        # In a session of its own, Ctrl-C does not reach it. It ends when the last writer does.
        program = [sys.executable, "-IS", relay.__file__]
        self._relay = Popen(program, stdin=far_end, stderr=PIPE, start_new_session=True)
        os.close(far_end)
        for number in self._real:
            os.dup2(self._inlet, number)

    @property
    def height(self) -> int:
        return max(self._size()[0] - 2, 1)

    def draw(self, lines: list[Line]) -> None:
        width = self._size()[1] - 1
        lines = [_cropped(each, width) for each in lines[: self.height]]
        # Room is made first, since a saved place does not move when the screen scrolls.
        room = f"{_DOWN_OR_SCROLL * len(lines)}\x1b[{len(lines)}A"
        frame = f"{room}{_SAVE_CURSOR}\n{painted(lines, self._stream)[:-1]}{_RESTORE_CURSOR}"
        os.write(self._inlet, frame.encode(self._stream.encoding, "replace") + relay.DRAWN)

    def close(self) -> None:
        streams.write("")
        os.write(self._inlet, relay.FINISH)
        assert self._relay.stderr
        self._relay.stderr.read(1)
        for number, real in self._real.items():
            os.dup2(real, number)
            os.close(real)
        os.close(self._inlet)

    def _size(self) -> tuple[int, int]:
        """The real terminal's rows and columns, which steps get to see as well."""
        rows, columns = termios.tcgetwinsize(self._real[1])
        termios.tcsetwinsize(self._inlet, size := (rows or 24, columns or 80))
        return size


def _cropped(line: Line, width: int) -> Line:
    kept: Line = []
    for text, style in line:
        if (size := cell_len(text)) > width:
            return [*kept, (set_cell_size(text, max(width - 3, 0)) + "..."[:width], style)]
        kept.append((text, style))
        width -= size
    return kept
