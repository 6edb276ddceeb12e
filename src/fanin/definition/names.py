"""Rules for names and whole numbers, and the hint that follows an unknown name."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

MAX_NAME_LENGTH = 500
MAX_PRIORITY = 2**31 - 1


def name_problem(what: str, name: object) -> str | None:
    """Names become keys in every store, so they are short text that all of them can hold."""
    if (
        isinstance(name, str)
        and 0 < len(name) <= MAX_NAME_LENGTH
        and (name.isprintable() or not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in name))
    ):
        return None
    return f"{what} must be text of 1 to {MAX_NAME_LENGTH} characters with no NUL or lone surrogate, not {name!r:.80}"


def name_of(named: Any) -> str:
    """Wherever a step or workflow is named, the object or its name will do."""
    # A member of a string enum has a `name` too, but stands for its value.
    return named if isinstance(named, str) else getattr(named, "name", named)


def count_problem(option: str, value: object) -> str | None:
    if type(value) is int and 1 <= value <= MAX_PRIORITY:
        return None
    return f"{option} must be a whole number of 1 or more, not {value!r}"


def priority_problem(value: object) -> str | None:
    if isinstance(value, int) and abs(value) <= MAX_PRIORITY:
        return None
    return f"priority must be a whole number between -{MAX_PRIORITY:,} and {MAX_PRIORITY:,}, not {value!r}"


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, with a leading space, or nothing."""
    from difflib import get_close_matches

    matches = get_close_matches(str(name)[:MAX_NAME_LENGTH], list(islice(known, 5000)), n=1)
    return f' Did you mean "{matches[0]}"?' if matches else ""


def listed(names: Iterable[str], most: int = 5) -> str:
    every = list(names)
    shown = ", ".join(f'"{name}"' for name in every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"
