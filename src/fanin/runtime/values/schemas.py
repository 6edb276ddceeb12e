"""Types as JSON Schema, so that a client without the code can refuse a wrong input or signal."""

from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from itertools import product
from typing import Any
from uuid import UUID

import msgspec

from fanin.errors import InvalidInput

_FORMATS = {"date": date, "date-time": datetime, "time": time, "decimal": Decimal, "uuid": UUID}


def schema_of(annotation: Any) -> bytes | None:
    """`None` where there is nothing to check, or where only a worker can."""
    if annotation is None or annotation is Any:
        return None
    try:
        if hasattr(annotation, "model_json_schema"):
            return msgspec.json.encode(annotation.model_json_schema())
        schema = msgspec.json.schema(annotation, schema_hook=_custom_schema)
        _mark_times(msgspec.inspect.type_info(annotation), schema, dict(schema.get("$defs", {})))
        return msgspec.json.encode(schema)
    except TypeError, NameError, RuntimeError:
        return None


def check_against(schema: bytes, instance: Any, what: str) -> None:
    from jsonschema.exceptions import best_match

    validator = _validator(schema)
    if instance is None and not validator.is_valid(None):
        instance = {}  # As on a worker, no input at all suits a type whose fields have defaults.
    if error := best_match(validator.iter_errors(instance)):
        raise InvalidInput(f"{what} is not valid: {error.message:.300} - at `{error.json_path}`")


def _mark_times(kind: Any, schema: Any, unvisited: dict[str, Any]) -> None:
    """msgspec describes a datetime or time that need not have a zone as any text at all."""
    types = msgspec.inspect
    if not isinstance(schema, dict):
        return
    match kind:
        case types.Metadata():
            _mark_times(kind.type, schema, unvisited)
        case types.UnionType():
            for member, option in product(kind.types, schema.get("anyOf", ())):
                _mark_times(member, option, unvisited)
        case types.DateTimeType() | types.TimeType() if schema.get("type") == "string":
            schema["format"] = "time" if isinstance(kind, types.TimeType) else "date-time"
        case types.CollectionType():
            _mark_times(kind.item_type, schema.get("items"), unvisited)
        case types.DictType():
            _mark_times(kind.value_type, schema.get("additionalProperties"), unvisited)
        case types.DataclassType() | types.StructType() | types.TypedDictType():
            if (name := schema.get("$ref", "").rpartition("/")[2]) == kind.cls.__name__:
                properties = unvisited.pop(name, {}).get("properties", {})
                for field in kind.fields:
                    _mark_times(field.type, properties.get(field.encode_name), unvisited)


def _has_format(kind: type, instance: Any) -> bool:
    return not isinstance(instance, str) or msgspec.convert(instance, kind) is not None


def _custom_schema(kind: Any) -> dict[str, Any]:
    if hasattr(kind, "model_json_schema"):
        # With an id of its own, the model's references lead to its own definitions.
        return {"$id": f"urn:fanin:{kind.__module__}.{kind.__qualname__}", **kind.model_json_schema()}
    return {"title": kind.__name__}


@lru_cache(256)
def _validator(schema: bytes) -> Any:
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    def check_type(validator: Any, types: Any, instance: Any, part: dict[str, Any]) -> Any:
        allowed = ["string", "number"] if part.get("format") == "decimal" else types
        return Draft202012Validator.VALIDATORS["type"](validator, allowed, instance, part)

    # As a worker does, it takes a number for a Decimal and repeats for a set, and no 1.0 for an integer.
    lenient = validators.extend(  # type: ignore[no-untyped-call]
        Draft202012Validator,
        {"type": check_type, "uniqueItems": lambda *_: ()},
        type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, instance: type(instance) is int),
    )
    formats = FormatChecker(())
    for name, kind in _FORMATS.items():
        formats.checks(name, raises=msgspec.ValidationError)(partial(_has_format, kind))
    # An empty registry keeps a stored schema from making this process fetch a URL.
    return lenient(msgspec.json.decode(schema), format_checker=formats, registry=Registry())
