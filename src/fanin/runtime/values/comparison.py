"""Finding the place where a value and its restored copy differ."""

import dataclasses
import gc
from collections.abc import Iterable
from datetime import datetime, time
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

MAX_NESTING = 500

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_SEQUENCES = (list, tuple)
_PLAIN = _SCALARS | {dict, *_SEQUENCES}


class Difference(NamedTuple):
    """`...` stands for a part that one side lacks."""

    place: str
    before: Any
    after: Any


def is_plain(value: Any) -> bool:
    """Whether it holds only lists, tuples, dicts and scalars, and no subclass of them. Call it after encoding it."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if not _PLAIN.issuperset(map(type, level)):
            return False
        # The collector lists the contents of containers at the speed of C.
        if not (level := gc.get_referents(*level)):
            return True
    raise RecursionError


@lru_cache(1024)
def field_names(kind: type) -> tuple[str, ...] | None:
    if issubclass(kind, Struct):
        return kind.__struct_fields__
    return tuple(field.name for field in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else None


def parts_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """A container's contents, each with its index, key or field name."""
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, _SEQUENCES):
        return enumerate(value)
    kind: type = type(value)
    if (names := field_names(kind)) is not None:
        return [(name, getattr(value, name, None)) for name in names]
    if hasattr(kind, "__pydantic_private__"):
        return [*vars(value).items(), *(value.model_extra or {}).items(), *(value.__pydantic_private__ or {}).items()]
    return None


def is_payload(value: Any) -> bool:
    """`ctx.payload` stands for a dict, wherever it is passed on."""
    from fanin.runtime.context import PayloadView

    return type(value) is PayloadView


def step_into(container: object, key: object) -> str:
    return f"[{key!r:.60}]" if isinstance(container, dict | list | tuple) else f".{key}"


def first_difference(before: Any, after: Any) -> Difference | None:
    """Equality is not enough: an enum equals its value, and `True` equals 1."""
    if is_plain(before) and is_plain(after) and msgpack.encode(before) == msgpack.encode(after):
        return None
    return _walk(before, after)


def _walk(before: Any, after: Any) -> Difference | None:
    kind: Any = type(before)
    if kind is not type(after) and not (kind in _SEQUENCES and type(after) in _SEQUENCES):
        if kind is int and type(after) is float and before == after:
            return None
        return _walk(dict(before), after) if is_payload(before) else Difference("", before, after)
    if (names := field_names(kind)) is not None:
        for name in names:
            part, copy = getattr(before, name, ...), getattr(after, name, ...)
            alike = type(part) is type(copy) and type(part) in _SCALARS and part == copy
            if not alike and (found := _walk(part, copy)):
                return found._replace(place=f".{name}{found.place}")
        return None
    if (parts := parts_of(before)) is None:
        return None if _equal(before, after) else Difference("", before, after)
    if kind is dict and (changed := _changed_key(before, after)):
        return changed
    restored = dict(parts_of(after) or ())
    for key, part in parts:
        copy = restored.pop(key, ...)
        alike = type(part) is type(copy) and type(part) in _SCALARS and part == copy
        if not alike and (found := _walk(part, copy)):
            return found._replace(place=step_into(before, key) + found.place)
    return next((Difference(step_into(before, key), ..., copy) for key, copy in restored.items()), None)


def _changed_key(before: dict[Any, Any], after: dict[Any, Any]) -> Difference | None:
    restored = {key: key for key in after if type(key) is not str}
    for key in before:
        if type(key) is not str and _walk(key, copy := restored.get(key, str(key))):
            return Difference(f"{step_into(before, key)} (the key)", key, copy)
    return None


def _equal(before: Any, after: Any) -> bool:
    if isinstance(before, datetime | time):
        return bool(before.isoformat() == after.isoformat())
    if isinstance(before, set | frozenset):
        copies = {member: member for member in after}
        return len(before) == len(after) and not any(_walk(member, copies.get(member, ...)) for member in before)
    # A type with no equality, or one that answers element by element, has only its converters to vouch for it.
    kind: Any = type(before)
    if kind.__eq__ is object.__eq__ and kind not in _SCALARS:
        return before is after or not isinstance(before, Enum)
    return (before == after) is not False or (before != before and after != after)  # NaN equals nothing.
