"""Words and figures as a terminal should get them."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

_PREVIEW = reprlib.Repr(maxlevel=3, maxdict=8, maxstring=200, maxother=200)


def printable(text: str) -> str:
    """One line, with whatever a terminal would act on spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.removesuffix("\r").expandtabs(4)) for line in text.rstrip("\n").split("\n"))


def without_passwords(message: str) -> str:
    """A store's URL in the wrong place is quoted back as an unknown option, file or id."""
    return re.sub(r"(://[^\s:]*:)\S*(@)|((?<=[?&])password=)[^\s&'\"]*", r"\1\3***\2", message)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def preview(value: object) -> str:
    """Short, however large the value is."""
    return "" if value is None else shortened(_PREVIEW.repr(value), 400)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def tally[S: str](counts: Mapping[S, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)


def span(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{days}d{hours:02}h" if days else f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def since(moment: datetime) -> float:
    return (datetime.now(UTC) - moment).total_seconds()


def local_time(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z") if moment else ""
