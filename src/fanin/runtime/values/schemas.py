"""Types as JSON Schema, so that a client without the code can refuse a wrong input or signal."""

from itertools import product
from typing import Any

import msgspec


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


def _custom_schema(kind: Any) -> dict[str, Any]:
    if hasattr(kind, "model_json_schema"):
        # With an id of its own, the model's references lead to its own definitions.
        return {"$id": f"urn:fanin:{kind.__module__}.{kind.__qualname__}", **kind.model_json_schema()}
    return {"title": kind.__name__}
