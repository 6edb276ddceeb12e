"""Values to bytes and back, with a check that they come back the same."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import msgpack

from fanin.errors import EncodingError, InvalidInput
from fanin.runtime.values.comparison import Difference, first_difference, parts_of, step_into

type Converters = tuple[Callable[[Any], Any], Callable[[Any], Any]]

_EXACT = frozenset({str, int, float, bool, bytes, type(None)})
_CANNOT_ENCODE = (TypeError, ValueError, OverflowError, NotImplementedError, msgspec.EncodeError)
_BINARY = (bytes, bytearray, memoryview)


class Codec:
    """Adds types to those that msgspec and pydantic know: `Codec({Path: (str, Path)})`.

    Each type has a function to plain data and one back from it. A value is restored by the annotation that names
    its type, so nothing that is read from a store is ever imported or unpickled.
    """

    def __init__(self, types: Mapping[type, Converters] | None = None, *, max_bytes: int = 16 * 2**20) -> None:
        self.max_bytes = max_bytes
        self._types = dict(types or {})
        for kind, pair in self._types.items():
            if not (isinstance(kind, type) and isinstance(pair, tuple) and list(map(callable, pair)) == [True, True]):
                raise InvalidInput(f"A Codec maps each type to (to_plain, from_plain), not {kind!r} to {pair!r}.")
        self._encode = msgpack.Encoder(enc_hook=self._to_plain).encode
        self._decoders: dict[Any, Callable[[bytes], Any]] = {}

    def decoder(self, annotation: Any) -> Callable[[bytes], Any]:
        if (known := self._decoders.get(annotation)) is None:
            try:
                known = msgpack.Decoder(annotation, dec_hook=self._from_plain).decode
            except TypeError, NameError:
                # Such as a union of two dataclasses. Plain data still passes, and anything else is explained.
                known = msgpack.decode
            self._decoders[annotation] = known
        return known

    def encode(self, value: Any, annotation: Any, what: str) -> bytes:
        """Raises an `EncodingError` about `what` unless decoding by `annotation` gives the value back."""
        try:
            data = self._encode(value)
            if len(data) > self.max_bytes:
                raise EncodingError(
                    f"{what} takes {len(data):,} bytes, and the limit is {self.max_bytes / 2**20:.3g} MiB. "
                    "Keep it in a file or bucket and pass its name, or raise Codec(max_bytes=)."
                )
            if type(value) in _EXACT and (annotation is Any or annotation is type(value)):
                return data
            return self._verified(value, data, annotation, what)
        except RecursionError:
            raise EncodingError(f"{what} contains itself or is nested too deeply. Flatten it.") from None
        except _CANNOT_ENCODE as error:
            raise EncodingError(
                f"{what} cannot be stored: at ${self._unencodable_place(value)}, {error}. Use plain data, a dataclass "
                "or a model there, or add the type with Engine(codec=Codec({Type: (to_plain, from_plain)}))."
            ) from None

    def convert(self, value: Any, annotation: Any, what: str) -> Any:
        """Check a value from outside against a type, and build that type from it."""
        try:
            try:
                return msgspec.convert(value, annotation, dec_hook=self._from_plain, str_keys=True)
            except msgspec.ValidationError:
                if value is not None:
                    raise
                # No input at all suits a type whose fields have defaults, and otherwise the error names a field.
                return msgspec.convert({}, annotation, dec_hook=self._from_plain)
        except (msgspec.ValidationError, TypeError, RecursionError) as error:
            name = annotation.__name__ if isinstance(annotation, type) else annotation
            raise InvalidInput(f"{what} is not a valid {name}: {error}") from None

    def plain(self, value: Any) -> Any:
        """The value as lists, dicts and scalars."""
        return msgspec.to_builtins(value, builtin_types=_BINARY, enc_hook=self._to_plain)

    def _verified(self, value: Any, data: bytes, annotation: Any, what: str) -> bytes:
        decode = self.decoder(annotation)
        try:
            found = first_difference(value, decode(data), self._types.__contains__)
            if found and isinstance(found.before, datetime) and annotation is not Any:
                # MessagePack's own timestamps drop the UTC offset, which text keeps.
                data = self._encode(self.plain(value))
                found = first_difference(value, decode(data), self._types.__contains__)
        except msgspec.DecodeError as error:
            raise EncodingError(f"{what} does not fit its annotation: {error}. Change one to fit the other.") from None
        if found:
            raise EncodingError(f"{what} would not come back the same: {_explained(found, annotation)}")
        return data

    def _to_plain(self, value: Any) -> Any:
        for kind, (to_plain, _) in self._types.items():
            if isinstance(value, kind):
                return to_plain(value)
        if hasattr(type(value), "model_dump"):
            return value.model_dump(mode="json", round_trip=True, by_alias=False, warnings=False)
        raise TypeError(f"there is no encoding for {type(value).__qualname__}")

    def _from_plain(self, kind: Any, value: Any) -> Any:
        if isinstance(kind, type) and type(value) is kind:
            return value
        if kind in self._types:
            return self._types[kind][1](value)
        if hasattr(kind, "model_validate"):
            return kind.model_validate(value, strict=False, by_alias=True, by_name=True)
        return value  # msgspec checks that it is an instance.

    def _unencodable_place(self, value: Any) -> str:
        for key, part in parts_of(value) or ():
            try:
                self._encode(part)
            except _CANNOT_ENCODE:
                return step_into(value, key) + self._unencodable_place(part)
        return ""


def _explained(found: Difference, annotation: Any) -> str:
    before, after = type(found.before).__qualname__, type(found.after).__qualname__
    if found.after is ...:
        change = "would be lost"
    elif before == after:
        change = f"would change from {found.before!r:.80} to {found.after!r:.80}"
    else:
        change = f"is a {before} and would be a {after}"
    if annotation is Any:
        remedy = "Use plain data there, or, for a result or input, annotate its type"
    else:
        remedy = "Make the annotation name that type exactly, or convert the value"
    return f"${found.place} {change}. {remedy}."


DEFAULT_CODEC = Codec()
