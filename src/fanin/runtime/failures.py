"""From an exception to the text that is kept of it."""

from dataclasses import dataclass
from pathlib import Path
from traceback import FrameSummary, StackSummary, TracebackException
from typing import Any

from fanin.core.records import Failure

MAX_MESSAGE = 8_000
MAX_TRACEBACK = 32_000
_PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]
_frames: dict[object, str] = {}


@dataclass(frozen=True, slots=True)
class StepError:
    """An error as stored: the same in any process, with or without the code that raised it."""

    type: str
    message: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


class _Stack(StackSummary):
    """Underlining a frame means parsing its source, and a failing step tends to fail in one place many times."""

    def format_frame_summary(self, frame: FrameSummary, **options: Any) -> str:  # type: ignore[override]
        key = frame.filename, frame.name, frame.line, frame.lineno, frame.end_lineno, frame.colno, frame.end_colno
        if (text := _frames.get(key)) is None:
            if len(_frames) >= 1000:
                _frames.clear()
            text = _frames[key] = super().format_frame_summary(frame, **options)
        return text


def failure_of(error: BaseException) -> Failure:
    """The traceback shows the user's frames only."""
    start = error.__traceback__
    while start and start.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        start = start.tb_next
    trace = TracebackException(type(error), error, start, lookup_lines=False, compact=True)
    parts = [trace]
    while parts:
        part = parts.pop()
        part.stack = _Stack(frame for frame in part.stack if not frame.filename.startswith(_PACKAGE))
        parts += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    return type(error).__name__, storable(str(trace), MAX_MESSAGE), storable("".join(trace.format()), MAX_TRACEBACK)


def storable(text: str, most: int) -> str:
    """Text that any store takes. Where it is too long the middle goes, since the cause tends to be at an end."""
    if len(text) > most:
        text = f"{text[: most // 2]} [{len(text) - most:,} characters cut] {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
