"""From an exception to the text that is kept of it."""

from dataclasses import dataclass
from pathlib import Path

from fanin.core.records import Failure

MAX_MESSAGE = 8_000
MAX_TRACEBACK = 32_000
_PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]


@dataclass(frozen=True, slots=True)
class StepError:
    """An error as stored: the same in any process, with or without the code that raised it."""

    type: str
    message: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


def failure_of(error: BaseException) -> Failure:
    """The traceback shows the user's frames only."""
    from traceback import StackSummary, TracebackException

    trace = TracebackException.from_exception(error, compact=True)
    parts = [trace]
    while parts:
        part = parts.pop()
        part.stack = StackSummary.from_list([frame for frame in part.stack if not frame.filename.startswith(_PACKAGE)])
        parts += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    return type(error).__name__, storable(str(trace), MAX_MESSAGE), storable("".join(trace.format()), MAX_TRACEBACK)


def storable(text: str, most: int) -> str:
    """Text that any store takes. Where it is too long the middle goes, since the cause tends to be at an end."""
    if len(text) > most:
        text = f"{text[: most // 2]} [{len(text) - most:,} characters cut] {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
