"""Durations, which users give as seconds or as a timedelta."""

from datetime import timedelta

from fanin.errors import InvalidInput

type Duration = float | timedelta

# Any time this far ahead still fits in a datetime.
LONGEST = 1000 * 365 * 86400.0


def seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


def duration_problem(option: str, value: object, *, zero: bool = False) -> str | None:
    """What is wrong with this duration, if anything."""
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, int | float) and not isinstance(number, bool) and 0 <= number <= LONGEST and (zero or number):
        return None
    least = "0 or more" if zero else "more than 0"
    return f"{option} must be seconds or a timedelta, {least} and under 1,000 years, not {value!r}"


def checked_seconds(option: str, value: Duration, *, zero: bool = False) -> float:
    if problem := duration_problem(option, value, zero=zero):
        raise InvalidInput(f"{problem}.")
    return seconds(value)
