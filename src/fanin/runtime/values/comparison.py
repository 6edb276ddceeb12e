"""Finding the place where a value and its restored copy differ."""

import dataclasses
import marshal
from collections.abc import Callable, Iterable
from datetime import datetime, time
from typing import Any, NamedTuple

from msgspec import Struct

_SCALARS = frozenset({str, int, bool, bytes, type(None)})
_SEQUENCES = (list, tuple)


class Difference(NamedTuple):
    place: str
    before: Any
    after: Any


def parts_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """A container's contents, each with its index, key or field name."""
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, _SEQUENCES):
        return enumerate(value)
    if isinstance(value, Struct):
        return [(name, getattr(value, name)) for name in value.__struct_fields__]
    if hasattr(type(value), "__dataclass_fields__"):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    if hasattr(type(value), "model_fields"):
        return [*value, *(value.__pydantic_private__ or {}).items()]
    return None


def step_into(container: object, key: object) -> str:
    return f"[{key!r:.60}]" if isinstance(container, dict | list | tuple) else f".{key}"


def first_difference(before: Any, after: Any, opaque: Callable[[type], bool]) -> Difference | None:
    """Equality is not enough: an enum equals its value. Types that are `opaque` answer for their own contents."""
    try:
        # marshal takes only exact built-in types, and compares them far faster than a walk.
        if marshal.dumps(before, 2) == marshal.dumps(after, 2) and type(before) is type(after):
            return None
    except ValueError:
        pass
    return _walk(before, after, opaque)


def _walk(before: Any, after: Any, opaque: Callable[[type], bool]) -> Difference | None:
    kind = type(before)
    if kind is not type(after):
        if not (kind in _SEQUENCES and type(after) in _SEQUENCES):
            widened = kind is int and type(after) is float and before == after
            return None if widened else Difference("", before, after)
    elif opaque(kind):
        return None
    if (parts := parts_of(before)) is None:
        return None if _equal(before, after) else Difference("", before, after)
    restored = dict(parts_of(after) or ())
    if kind is dict and (changed := _changed_key(before, after, opaque)):
        return changed
    for key, part in parts:
        if key not in restored:
            return Difference(step_into(before, key), part, ...)
        copy = restored[key]
        if type(part) in _SCALARS and type(part) is type(copy) and part == copy:
            continue
        if found := _walk(part, copy, opaque):
            return found._replace(place=step_into(before, key) + found.place)
    return None


def _changed_key(before: dict[Any, Any], after: dict[Any, Any], opaque: Callable[[type], bool]) -> Difference | None:
    restored = {key: key for key in after if type(key) is not str}
    for key in before:
        if type(key) is not str and _walk(key, copy := restored.get(key, str(key)), opaque):
            return Difference(f"{step_into(before, key)} (the key)", key, copy)
    return None


def _equal(before: Any, after: Any) -> bool:
    if isinstance(before, datetime | time):
        return bool(before.isoformat() == after.isoformat())
    if isinstance(before, set | frozenset):
        return bool(before == after) and set(map(type, before)) == set(map(type, after))
    return bool(before == after or (before != before and after != after))  # NaN equals nothing.
