"""Stand-ins for names that are too long for an index entry, which holds about 2,700 bytes and up to two names.

An alias is a digest, padded to be longer than any name that is stored as it is, so the two cannot be confused.
"""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from asyncpg import Record

_MOST_BYTES = 1024
_ALWAYS_FITS = _MOST_BYTES // 4
_ALIAS_LENGTH = _MOST_BYTES + 1
_CONTAINERS = frozenset((list, tuple, Record))


class Prose(str):
    """Text that is not indexed, and so needs no alias."""

    __slots__ = ()


def needed(arguments: Iterable[Any]) -> dict[str, str]:
    """The alias of each name in these arguments that needs one."""
    encoded = {text: text.encode(errors="surrogatepass") for text in _longer(arguments, _ALWAYS_FITS, [])}
    return {
        text: sha256(data).hexdigest().ljust(_ALIAS_LENGTH) for text, data in encoded.items() if len(data) > _MOST_BYTES
    }


def found(rows: Iterable[Any]) -> list[str]:
    return list({text for text in _longer(rows, _MOST_BYTES, []) if len(text) == _ALIAS_LENGTH})


def swap(value: Any, replacements: Mapping[str, str]) -> Any:
    kind = type(value)
    if kind in _CONTAINERS:
        items = [swap(item, replacements) for item in value]
        return items if kind is list else tuple(items)
    return replacements.get(value, value) if kind is str else value


def _longer(values: Iterable[Any], length: int, texts: list[str]) -> list[str]:
    for value in values:
        kind = type(value)
        if kind is str:
            if len(value) > length:
                texts.append(value)
        elif kind in _CONTAINERS:
            _longer(value, length, texts)
    return texts
