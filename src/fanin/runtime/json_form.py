"""Any value as what `json.dumps` takes strictly."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from enum import Enum
from typing import Any

import msgspec

from fanin.runtime.failures import storable
from fanin.runtime.values.comparison import parts_of

type _Parts = Iterator[tuple[Any, Any]]

_UNCHANGED = frozenset({type(None), int, bool})
_SCALARS = _UNCHANGED | {str, float}


def as_json(value: Any) -> Any:
    """What has no JSON form is shown as text. It does not recurse, so no depth is too great."""
    if type(value) in _SCALARS:
        return _leaf(value)
    whole = [None]
    path: list[tuple[object, Any, _Parts]] = [(None, whole, enumerate([value]))]
    entered: set[int] = set()
    while path:
        container, copy, parts = path[-1]
        for key, part in parts:
            if type(part) in _UNCHANGED:
                copy[key] = part
            elif id(part) in entered:
                copy[key] = "<contains itself>"
            elif type(part) in _SCALARS or (opened := _opened(part)) is None:
                copy[key] = _leaf(part)
            else:
                copy[key] = opened[0]
                entered.add(id(part))
                path.append((part, *opened))
                break
        else:
            entered.discard(id(container))
            path.pop()
    return whole[0]


def _opened(value: Any) -> tuple[Any, _Parts] | None:
    """For a container: the copy to fill, and what goes where."""
    if isinstance(value, list | tuple | set | frozenset):
        return [None] * len(value), enumerate(value)
    if (parts := value.items() if isinstance(value, Mapping) else parts_of(value)) is None:
        return None
    named = dict(parts)
    return {}, ((_leaf(key) if type(key) is str else _key_text(key, named), part) for key, part in named.items())


def _key_text(key: object, siblings: Mapping[Any, Any]) -> str:
    """`1` must not take the place of `"1"`."""
    text = str(as_json(key))
    return f"{text} ({type(key).__name__})" if text != key and text in siblings else text


def _leaf(value: Any) -> Any:
    if type(value) in _UNCHANGED:
        return value
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Enum):
        return as_json(value.value)
    if isinstance(value, str | int):
        return _leaf(str.__str__(value) if isinstance(value, str) else int(value))
    try:
        return msgspec.to_builtins(value)
    except TypeError:
        return storable(repr(value), 2000)
