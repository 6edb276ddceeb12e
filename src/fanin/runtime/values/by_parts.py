"""Decoding for annotations that msgspec refuses, such as `list[Cat | Dog]` or an alias that names itself.

The annotation is taken apart down to what is refused, and each part goes back to the codec.
"""

import dataclasses
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from enum import EnumType
from functools import lru_cache, partial
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec
from msgspec import Raw, Struct, ValidationError, msgpack

if TYPE_CHECKING:
    from fanin.runtime.values.codec import Codec

type Decode = Callable[[Any], Any]

_PLAIN = (Union, Any, None, type(None), str, int, float, bool, bytes, list, dict, abc.Sequence, abc.Mapping)
_decode_items = msgpack.Decoder(list[Raw]).decode
_decode_fields = msgpack.Decoder(dict[str, Raw]).decode


def decoder_by_parts(codec: Codec, annotation: Any) -> Decode:
    """What cannot be taken apart is read as plain data, which the codec's check then passes or explains."""
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if hasattr(kind, "__value__"):
        if _names_only_plain_data(kind, set()):
            return msgpack.decode
        return lambda data: codec.decoder(kind.__value__[arguments] if arguments else kind.__value__)(data)
    if kind is Literal or isinstance(kind, EnumType):
        return partial(_choice, {codec.pack(choice): choice for choice in arguments or annotation})
    if kind is Annotated:
        return codec.decoder(arguments[0])
    if kind is Union:
        # `A | B` equals `B | A`, so the order written cannot be relied on to be the same in every process.
        members = sorted(arguments, key=lambda member: (getattr(member, "__module__", "") != "builtins", repr(member)))
        return partial(_member, codec, members)
    if kind in (list, set, frozenset, abc.Sequence) or (kind is tuple and arguments[-1] is ...):
        collect = list if kind is abc.Sequence else kind
        return lambda data: collect(map(codec.decoder(arguments[0]), _decode_items(data)))
    if kind is tuple:
        return lambda data: tuple(
            codec.decoder(t)(part) for t, part in zip(arguments, _decode_items(data), strict=True)
        )
    if kind in (dict, abc.Mapping) and arguments[1] is not Raw:
        entries = codec.decoder(dict[arguments[0], Raw])  # type: ignore[valid-type]
        return lambda data: {key: codec.decoder(arguments[1])(part) for key, part in entries(data).items()}
    with suppress(NameError):
        if fields := fields_of(kind):
            return partial(_record, codec, kind, fields)
    return msgpack.decode


def _names_only_plain_data(annotation: Any, seen: set[Any]) -> bool:
    if isinstance(annotation, TypeAliasType):
        return annotation in seen or _names_only_plain_data(annotation.__value__, seen | {annotation})
    kind = get_origin(annotation) or annotation
    return kind in _PLAIN and all(_names_only_plain_data(argument, seen) for argument in get_args(annotation))


def _choice(choices: dict[bytes, Any], data: Any) -> Any:
    try:
        return choices[bytes(data)]
    except KeyError:
        raise ValidationError(f"Invalid value {msgpack.decode(data)!r:.80}") from None


def _member(codec: Codec, members: list[Any], data: Any) -> Any:
    """The member that encodes to these very bytes, or else the only one that accepts them."""
    accepted, refusals = [], []
    for member in members:
        try:
            value = codec.decoder(member)(data)
        except ValidationError as error:
            refusals.append(f"as {getattr(member, '__name__', member)}: {error}")
            continue
        if codec.pack(value) == bytes(data) or codec.pack(codec.plain(value)) == bytes(data):
            return value
        accepted.append(value)
    if len(accepted) == 1:
        return accepted[0]
    names = " and ".join(type(value).__name__ for value in accepted)
    raise ValidationError(f"It fits both {names}, so give each a Literal field" if accepted else "; ".join(refusals))


@lru_cache(1024)
def fields_of(kind: Any) -> dict[str, tuple[str, Any]]:
    """Each field's name and type, under the key that it is stored with."""
    if isinstance(kind, type) and issubclass(kind, Struct):
        return {field.encode_name: (field.name, field.type) for field in msgspec.structs.fields(kind)}
    if dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        return {field.name: (field.name, hints[field.name]) for field in dataclasses.fields(kind) if field.init}
    return {name: (name, hint) for name, hint in get_type_hints(kind).items()} if is_typeddict(kind) else {}


def _record(codec: Codec, kind: Any, fields: dict[str, tuple[str, Any]], data: Any) -> Any:
    stored = _decode_fields(data)
    values = {name: codec.decoder(hint)(stored[key]) for key, (name, hint) in fields.items() if key in stored}
    if missing := sorted(getattr(kind, "__required_keys__", set()) - values.keys()):
        raise ValidationError(f"Object missing required field `{missing[0]}`")
    try:
        return kind(**values)
    except (TypeError, ValueError) as error:
        raise ValidationError(str(error)) from None
