"""A stored JSON Schema as a type that msgspec can check, as quickly and in the same words as a worker does.

What a type cannot say, such as `not` or `if`, is left to the worker, which has the real type.
"""

from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from re import PatternError
from types import GenericAlias
from typing import Annotated, Any, ClassVar, Literal
from uuid import UUID

import msgspec

from fanin.errors import InvalidInput

type Schema = dict[str, Any]

_SCALARS = {"null": None, "boolean": bool, "integer": int, "number": float, "string": str}
_FORMATS = {"date": date, "date-time": datetime, "time": time, "decimal": Decimal, "uuid": UUID}
_RANGE = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_CONSTRAINTS = {
    "integer": _RANGE | {"multipleOf": "multiple_of"},
    "number": _RANGE,
    "string": {"minLength": "min_length", "maxLength": "max_length", "pattern": "pattern"},
    "array": {"minItems": "min_length", "maxItems": "max_length"},
    "object": {"minProperties": "min_length", "maxProperties": "max_length"},
}
_UNCHECKABLE = (TypeError, ValueError, RecursionError, PatternError)
"""How msgspec says that it has no such type."""


def check_against(schema: bytes, instance: Any, what: str) -> None:
    try:
        kind = _type_of_document(schema)
    except _UNCHECKABLE:
        return
    if instance is None and _misfit(None, kind):
        instance = {}  # As on a worker, no input at all suits a type whose fields have defaults.
    if misfit := _misfit(instance, kind):
        raise InvalidInput(f"{what} is not valid: {misfit:.300}")


def _misfit(instance: Any, kind: Any) -> str | None:
    try:
        msgspec.convert(instance, kind, dec_hook=_check_union)
    except msgspec.ValidationError as error:
        return str(error)
    except _UNCHECKABLE:
        pass
    return None


class _Union:
    """msgspec refuses many unions, such as one of two objects, so their members are tried in turn."""

    members: ClassVar[list[Any]]


def _check_union(kind: type[_Union], instance: Any) -> _Union:
    misfits = []
    for member in kind.members:
        if (misfit := _misfit(instance, member)) is None:
            return kind()
        misfits.append(misfit)
    raise ValueError(f"No member of the union fits ({'; '.join(misfits):.200})")


@lru_cache(256)
def _type_of_document(schema: bytes) -> Any:
    return _Document(msgspec.json.decode(schema)).root


class _Document:
    """A schema with its own definitions, which its references lead to."""

    def __init__(self, schema: Schema) -> None:
        self._defined = {f"#/$defs/{name}": self._deferred(part) for name, part in schema.get("$defs", {}).items()}
        self.root = self._type({key: part for key, part in schema.items() if key != "$id"})

    def _deferred(self, schema: Schema) -> Any:
        """An alias is worked out when it is first used, so a definition may refer to itself."""
        type Defined = self._type(schema)  # type: ignore[valid-type]
        return Defined

    def _type(self, schema: Schema | bool) -> Any:
        if isinstance(schema, bool):
            return Any
        match schema:
            case {"$id": _}:
                return _Document(schema).root
            case {"$ref": reference}:
                return self._defined.get(reference, Any)
            case {"anyOf": options} | {"oneOf": options}:
                return self._union(options)
            case {"const": value} if _are_literals([value]):
                return Literal[value]
            case {"enum": values} if _are_literals(values):
                return Literal[*values]
            case {"type": list(names)}:
                return self._union([schema | {"type": name} for name in names])
            case {"type": "string", "format": name} if name in _FORMATS:
                return _FORMATS[name]
            case {"type": "array", "prefixItems": items, "minItems": least, "maxItems": most} if (
                len(items) == least == most
            ):
                return GenericAlias(tuple, tuple(map(self._type, items)))
            case {"type": "object", "properties": _}:
                return self._record(schema)
            case {"type": name}:
                limits = {ours: schema[its] for its, ours in _CONSTRAINTS.get(name, {}).items() if its in schema}
                kind = self._unconstrained(name, schema)
                return Annotated[kind, msgspec.Meta(**limits)] if limits else kind
        return Any

    def _unconstrained(self, name: str, schema: Schema) -> Any:
        if name == "array":
            item = Any if "prefixItems" in schema else self._type(schema.get("items", True))
            return GenericAlias(list, item)
        if name == "object":
            return GenericAlias(dict, (str, self._type(schema.get("additionalProperties", True))))
        return _SCALARS.get(name, Any)

    def _record(self, schema: Schema) -> Any:
        """The fields are numbered, since a property's name need not be an identifier."""
        properties, required = schema["properties"], set(schema.get("required", ()))
        names = {f"field_{number}": name for number, name in enumerate(properties)}
        fields: list[Any] = [
            (field, self._type(properties[name]), msgspec.NODEFAULT if name in required else None)
            for field, name in names.items()
        ]
        closed = schema.get("additionalProperties") is False
        return msgspec.defstruct("Record", fields, rename=names, kw_only=True, forbid_unknown_fields=closed)

    def _union(self, options: list[Schema]) -> Any:
        members = [self._type(option) for option in options if option != {"type": "null"}]
        kind = members[0] if len(members) == 1 else type("Union", (_Union,), {"members": members})
        return kind if len(members) == len(options) else kind | None


def _are_literals(values: list[Any]) -> bool:
    return bool(values) and all(type(value) in (str, int, type(None)) for value in values)
