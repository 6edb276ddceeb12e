"""A program that copies a pseudo-terminal to the real one, and erases the live region before any other output.

It is a process, since a thread would deadlock with an extension that prints while it holds the GIL, and would lose
the last words of a crash. It imports nothing from fanin, so that it starts at once.
"""

import os
import sys

# Neither byte occurs in UTF-8.
DRAWN = b"\xfe"
"""Follows each drawing of the region."""
FINISH = b"\xff"
"""Asks for a byte on standard error once all before it has been copied."""
_ERASE_BELOW = b"\x1b[J"


def _relay() -> None:
    owed = b""
    while chunk := _read():
        text = owed + chunk.removesuffix(DRAWN).replace(DRAWN, _ERASE_BELOW).replace(FINISH, b"")
        owed = _ERASE_BELOW if chunk.endswith(DRAWN) else b""
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
        if FINISH in chunk:
            os.write(2, FINISH)
    sys.stdout.buffer.write(owed)


def _read() -> bytes:
    try:
        return os.read(0, 65536)
    except OSError:  # This is how Linux says that the last writer has gone.
        return b""


if __name__ == "__main__":
    _relay()
