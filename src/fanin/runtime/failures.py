"""From an exception to the text that is kept of it."""

from dataclasses import dataclass
from pathlib import Path
from traceback import StackSummary, TracebackException, extract_tb
from typing import Any

from fanin.core.records import Failure

MAX_MESSAGE = 8_000
MAX_TRACEBACK = 32_000
_PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]
_MOST_STACKS = 256
_stacks: dict[object, _Stack] = {}


@dataclass(frozen=True, slots=True)
class StepError:
    """An error as stored: the same in any process, with or without the code that raised it."""

    type: str
    message: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


class _Stack(StackSummary):
    """The user's frames of a traceback, already formatted."""

    text = ""

    def format(self, **_: Any) -> list[str]:
        return [self.text]


def failure_of(error: BaseException) -> Failure:
    """The traceback shows the user's frames only."""
    trace = TracebackException(type(error), error, error.__traceback__, limit=0, compact=True)
    if trace.__cause__ or trace.__context__ or trace.exceptions:
        _attach_stacks(trace, error)
        text = "".join(trace.format())
    else:  # The same text, without the cost of laying out a chain.
        stack = _stack_of(error).text
        text = (stack and f"Traceback (most recent call last):\n{stack}") + "".join(trace.format_exception_only())
    return type(error).__name__, storable(str(trace), MAX_MESSAGE), storable(text, MAX_TRACEBACK)


def _attach_stacks(trace: TracebackException, error: BaseException) -> None:
    pairs: list[tuple[TracebackException | None, Any]] = [(trace, error)]
    while pairs:
        part, raised = pairs.pop()
        if part is not None:
            part.stack = _stack_of(raised)
            pairs += ((part.__cause__, raised.__cause__), (part.__context__, raised.__context__))
            if part.exceptions:
                pairs += zip(part.exceptions, raised.exceptions, strict=True)


def _stack_of(error: BaseException) -> _Stack:
    """Underlining a frame means parsing its source, and a failing step tends to fail in one place many times."""
    places, link = [], error.__traceback__
    while link:
        code = link.tb_frame.f_code
        if not code.co_filename.startswith(_PACKAGE):
            places.append((code, code.co_filename, link.tb_lasti))
        link = link.tb_next
    if (stack := _stacks.get(key := tuple(places))) is None:
        stack = _Stack(frame for frame in extract_tb(error.__traceback__) if not frame.filename.startswith(_PACKAGE))
        stack.text = "".join(StackSummary.format(stack))
        if len(_stacks) >= _MOST_STACKS:
            _stacks.clear()
        _stacks[key] = stack
    return stack


def storable(text: str, most: int) -> str:
    """Text that any store takes. Where it is too long the middle goes, since the cause tends to be at an end."""
    if len(text) > most:
        text = f"{text[: most // 2]} [{len(text) - most:,} characters cut] {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
