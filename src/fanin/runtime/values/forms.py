"""The two forms that a run's values take: the objects themselves, or their bytes in a store."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Raw, msgpack

from fanin.errors import EncodingError, InvalidInput
from fanin.runtime.values.codec import Codec
from fanin.runtime.values.comparison import is_plain, parts_of

_decode_fields = msgpack.Decoder(dict[str, Raw]).decode
_decode_items = msgpack.Decoder(list[Raw]).decode


class ByReference:
    """With no store, a value is kept as it is. `held` stands for a value in the form in which it is kept."""

    def hold_result(self, step: int, value: Any) -> Any:
        return value

    def result(self, step: int, held: Any) -> Any:
        return held

    def hold_plain(self, value: Any, what: str) -> Any:
        return value

    def plain(self, held: Any) -> Any:
        return held

    def input(self, held: Any) -> Any:
        return held

    def fields(self, held: Any) -> Mapping[str, Any]:
        """What an input adds to the payload."""
        if isinstance(held, Mapping):
            return held
        return {} if isinstance(held, list | tuple) else dict(parts_of(held) or ())

    def items(self, step: int, held: Any) -> Sequence[Any] | None:
        """The items of a result that is a list."""
        return tuple(held) if isinstance(held, list | tuple) else None

    def item(self, step: int, held: Any) -> Any:
        return held

    def same(self, one: Any, other: Any) -> bool:
        if one is other:
            return True
        if type(one) is type(other):
            # Any of these tests may raise. Pickles tell for the copies that come back from a process.
            with suppress(Exception):
                encodings = {msgpack.encode(one), msgpack.encode(other)}
                if is_plain(one) and is_plain(other):
                    return len(encodings) == 1
            with suppress(Exception):
                if one == other:
                    return True
            with suppress(Exception):
                return pickle.dumps(one) == pickle.dumps(other)
        return False


class Encoded(ByReference):
    """With a store, a value is kept as bytes, and every reader decodes its own copy."""

    def __init__(self, codec: Codec, names: Sequence[str], result_type: Callable[[int], Any], input_type: Any) -> None:
        self.codec = codec
        self._names = names
        self._find_type = result_type
        self._input_type = Any if input_type is None else input_type

    @cached_property
    def result_type(self) -> Callable[[int], Any]:
        return cache(self._find_type)

    def hold_result(self, step: int, value: Any) -> bytes | None:
        annotation = self.result_type(step)
        if value is None and annotation in (Any, type(None)):
            return None
        return self.codec.encode(value, annotation, f'The result of step "{self._names[step]}"')

    def result(self, step: int, held: bytes | None) -> Any:
        return self._restore(held, self.result_type(step), step)

    def hold_plain(self, value: Any, what: str) -> bytes:
        return self.codec.encode(value, Any, what)

    def plain(self, held: bytes | Raw | None) -> Any:
        return None if held is None else msgpack.decode(held)

    def input(self, held: bytes) -> Any:
        return self._restore(held, self._input_type, None)

    def fields(self, held: bytes) -> Mapping[str, Any]:
        try:
            return _decode_fields(held)
        except msgspec.ValidationError:
            return {}

    def items(self, step: int, held: bytes | None) -> Sequence[Raw] | None:
        annotation = self.result_type(step)
        if (get_origin(annotation) or annotation) in (set, frozenset):
            return None
        try:
            return _decode_items(held or b"\xc0")
        except msgspec.ValidationError:
            return None

    def item(self, step: int, held: Raw) -> Any:
        return self._restore(held, _item_type(self.result_type(step)), step)

    def same(self, one: Any, other: Any) -> bool:
        return bytes(one) == bytes(other)

    def _restore(self, held: Any, annotation: Any, step: int | None) -> Any:
        try:
            return None if held is None else self.codec.decoder(annotation)(held)
        except msgspec.DecodeError as error:
            with suppress(InvalidInput):  # A client with no definitions stores a value as JSON would give it.
                return self.codec.convert(msgpack.decode(held), annotation, "")
            what = "input" if step is None else f'result of step "{self._names[step]}"'
            remedy = "Make the type accept what older runs stored, such as by giving new fields a default"
            raise EncodingError(f"The stored {what} does not fit today's annotation: {error}. {remedy}.") from None


@cache
def _item_type(annotation: Any) -> Any:
    """`T` from `list[T]`, `tuple[T, ...]` and the like, through aliases, `Annotated` and `| None`."""
    annotation = getattr(annotation, "__value__", annotation)
    if hasattr(annotation, "__metadata__"):
        return _item_type(annotation.__origin__)
    arguments = {argument for argument in get_args(annotation) if argument is not ...}
    if isinstance(annotation, type(int | None)):
        arguments.discard(type(None))
        return _item_type(arguments.pop()) if len(arguments) == 1 else Any
    return arguments.pop() if len(arguments) == 1 else Any


BY_REFERENCE = ByReference()
