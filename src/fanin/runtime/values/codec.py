"""Values to bytes and back, with a check that they come back the same."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, get_origin

import msgspec
from msgspec import msgpack

from fanin.errors import EncodingError, InvalidInput
from fanin.runtime.values.by_parts import Decode, decoder_by_parts, fields_of
from fanin.runtime.values.comparison import (
    MAX_NESTING,
    Difference,
    field_names,
    first_difference,
    is_payload,
    is_plain,
    parts_of,
    step_into,
)

type Converters = tuple[Callable[[Any], Any], Callable[[Any], Any]]

_EXACT = frozenset({str, int, float, bool, bytes, type(None)})
_BINARY = (bytes, bytearray, memoryview)
_ADD_THE_TYPE = "add the type with Engine(codec=Codec({Type: (to_plain, from_plain)}))"


class Codec:
    """Adds types to those that msgspec and pydantic know: `Codec({Path: (str, Path)})`.

    Each type has a function to plain data and one back from it. A value is restored by the annotation that names
    its type, so nothing that is read from a store is ever imported or unpickled.
    """

    def __init__(self, types: Mapping[type, Converters] | None = None, *, max_bytes: int = 16 * 2**20) -> None:
        if type(max_bytes) is not int or max_bytes < 1:
            raise InvalidInput(f"max_bytes must be a whole number of 1 or more, not {max_bytes!r}.")
        self.max_bytes = max_bytes
        self._types = dict(types or {})
        for kind, pair in self._types.items():
            if not (isinstance(kind, type) and isinstance(pair, tuple) and list(map(callable, pair)) == [True, True]):
                raise InvalidInput(f"A Codec maps each type to (to_plain, from_plain), not {kind!r} to {pair!r}.")
        self.pack = msgpack.Encoder(enc_hook=self._to_plain).encode
        """Encode with no check."""
        self._decoders: dict[Any, Decode] = {}
        self._endless: list[Any] = []
        """Annotations with an alias that names itself, which msgspec follows until its stack is full."""

    def decoder(self, annotation: Any) -> Decode:
        try:
            return self._decoders[annotation]
        except KeyError:
            return self._decoders.setdefault(annotation, self._new_decoder(annotation))
        except TypeError:  # `Annotated` may carry something that has no hash.
            return self._new_decoder(annotation)

    def encode(self, value: Any, annotation: Any, what: str, misfit: type[Exception] = EncodingError) -> bytes:
        """Raises an `EncodingError` about `what` unless decoding by `annotation` gives the value back."""
        try:
            data = self._packed(value, what)
            if (annotation is Any or annotation is type(value)) and (type(value) in _EXACT or is_plain(value)):
                return data
            decode = self.decoder(annotation)
            found = first_difference(value, decode(data))
            if found and isinstance(found.before, datetime) and annotation is not Any:
                # MessagePack's own timestamps drop the UTC offset, which text keeps.
                data = self._packed(self.plain(value), what)
                found = first_difference(value, decode(data))
        except RecursionError:
            raise EncodingError(
                f"{what} contains itself or is nested too deeply (over {MAX_NESTING} levels). Flatten it."
            ) from None
        except EncodingError:
            raise
        except Exception as error:  # Restoring a value runs its class's own checks.
            problem, remedy = str(error) or repr(error), f"Change one to fit the other, or {_ADD_THE_TYPE}"
            raise misfit(f"{what} does not fit its annotation: {problem}. {remedy}.") from None
        if found:
            raise EncodingError(f"{what} would not come back the same: {_explained(found, annotation)}")
        return data

    def convert(self, value: Any, annotation: Any, what: str) -> Any:
        """Check a value from outside against a type, and build that type from it."""
        try:
            try:
                return self._converted(value, annotation)
            except msgspec.ValidationError:
                if value is not None:
                    raise
                # No input at all suits a type whose fields have defaults, and otherwise the error names a field.
                return self._converted({}, annotation)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            name = annotation.__name__ if isinstance(annotation, type) else annotation
            raise InvalidInput(f"{what} is not a valid {name}: {error}") from None

    def plain(self, value: Any) -> Any:
        """The value as lists, dicts and scalars."""
        return msgspec.to_builtins(value, builtin_types=_BINARY, enc_hook=self._to_plain)

    def as_written(self, value: Any) -> Any:
        """The value as a JSON document would give it: with keys and bytes as text, and fields under their aliases."""
        written = msgspec.to_builtins(value, str_keys=True, enc_hook=lambda part: self._to_plain(part, by_alias=True))
        return msgpack.decode(msgpack.encode(written))  # Tuples become lists.

    def _new_decoder(self, annotation: Any) -> Decode:
        try:
            return msgpack.Decoder(annotation, dec_hook=self._from_plain).decode
        except (TypeError, NameError, RecursionError) as error:
            if isinstance(error, RecursionError):
                self._endless.append(annotation)
            return decoder_by_parts(self, annotation)

    def _check_fields(self, instance: Any, kind: Any) -> None:
        """msgspec trusts an instance of the very class, though nothing checked what it was built from."""
        with suppress(NameError):
            for name, hint in fields_of(kind).values():
                try:
                    with suppress(TypeError):  # A type that cannot be checked.
                        self._converted(getattr(instance, name), hint)
                except msgspec.ValidationError as error:
                    raise msgspec.ValidationError(f"{error}, in the field `{name}`") from None

    def _converted(self, value: Any, annotation: Any) -> Any:
        if type(value) is annotation:
            self._check_fields(value, annotation)
        if annotation not in self._endless:
            try:
                return _with_defaults(msgspec.convert(value, annotation, dec_hook=self._from_plain, str_keys=True))
            except TypeError, RecursionError:
                pass
        if type(value) is annotation:
            return value
        restored = self.decoder(annotation)(self.pack(value))
        found = first_difference(value, restored)
        # An instance must not turn into another member of a union that has the same fields.
        return value if found and type(found.before).__module__ != "builtins" else _with_defaults(restored)

    def _packed(self, value: Any, what: str) -> bytes:
        try:
            data = self.pack(value)
        except RecursionError:
            raise
        except Exception as error:
            raise EncodingError(f"{what} cannot be stored: at ${self._place(value)}, {_cause(error)}.") from None
        if len(data) > self.max_bytes:
            limit = f"{self.max_bytes // 2**20} MiB" if self.max_bytes % 2**20 == 0 else f"{self.max_bytes:,} bytes"
            raise EncodingError(
                f"{what} takes {len(data):,} bytes, and the limit is {limit}. "
                "Keep it in a file or bucket and pass its name, or raise Codec(max_bytes=)."
            )
        return data

    def _converters(self, kind: Any) -> Converters | None:
        if not self._types:
            return None
        bases = getattr(get_origin(kind) or kind, "__mro__", ())
        return next((self._types[base] for base in bases if base in self._types), None)

    def _to_plain(self, value: Any, by_alias: bool = False) -> Any:
        if converters := self._converters(type(value)):
            return converters[0](value)
        if hasattr(type(value), "model_dump"):
            try:
                return value.model_dump(mode="json", round_trip=True, by_alias=by_alias, warnings=False)
            except ValueError:  # JSON has no form for bytes that are not text.
                return value.model_dump(round_trip=True, by_alias=by_alias, warnings=False)
        if is_payload(value):
            return dict(value)
        raise TypeError(f"there is no encoding for {type(value).__qualname__}")

    def _from_plain(self, kind: Any, value: Any) -> Any:
        if converters := self._converters(kind):
            try:
                return value if isinstance(value, get_origin(kind) or kind) else converters[1](value)
            except Exception as error:
                raise ValueError(f"its from_plain raised {error!r}") from None
        if hasattr(kind, "model_validate") and type(value) is not kind:
            return kind.model_validate(value, strict=False, by_alias=True, by_name=True)
        return value  # msgspec checks that it is an instance.

    def _place(self, value: Any) -> str:
        """Where in a value that cannot be encoded the fault lies."""
        for key, part in parts_of(value) or ():
            try:
                self.pack(key)
                self.pack(part)
            except Exception:
                return step_into(value, key) + self._place(part)
        return ""


def _cause(error: Exception) -> str:
    if isinstance(error, OverflowError):
        return "an integer is wider than 64 bits. Convert it to text"
    if isinstance(error, UnicodeEncodeError):
        return 'text has a lone surrogate. Pass it as bytes, with text.encode(errors="surrogatepass")'
    problem = str(error) if isinstance(error, TypeError) else repr(error)
    return f"{problem:.300}. Use plain data, a dataclass or a model there, or {_ADD_THE_TYPE}"


def _explained(found: Difference, annotation: Any) -> str:
    before, after = type(found.before).__qualname__, type(found.after).__qualname__
    if found.after is ...:
        change = "would be lost"
    elif found.before is ...:
        change = "would be added"
    elif before == after:
        change = f"would change from {found.before!r:.80} to {found.after!r:.80}"
    else:
        change = f"is of type {before} and would be of type {after}"
    if annotation is Any:
        remedy = "Use plain data there, or, for a result or input, annotate it with a type that its module can see"
    else:
        remedy = "Make the annotation name that type exactly, or convert the value"
    return f"${found.place} {change}. {remedy}."


DEFAULT_CODEC = Codec()


def _with_defaults(whole: Any) -> Any:
    """msgspec leaves a dataclass's defaults on its class, where encoding would miss them."""
    unvisited, seen = [whole], set()
    while unvisited:
        if id(value := unvisited.pop()) in seen:
            continue
        seen.add(id(value))
        parts: Iterable[Any]
        kind: type = type(value)
        if (names := field_names(kind)) and (own := getattr(value, "__dict__", None)) is not None:
            for name in names:
                if name not in own and hasattr(kind, name):
                    own[name] = getattr(value, name)
            parts = [getattr(value, name, None) for name in names]
        else:
            parts = value if isinstance(value, list | set | frozenset) else dict(parts_of(value) or ()).values()
        for part in parts:
            if type(part) not in _EXACT:
                unvisited.append(part)
    return whole
