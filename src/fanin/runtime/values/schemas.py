"""Types as JSON Schema, so that a client without the code can refuse a wrong input or signal."""

from functools import lru_cache
from typing import Any

import msgspec

from fanin.errors import InvalidInput


def schema_of(annotation: Any) -> bytes | None:
    """`None` where there is nothing to check, or where only a worker can."""
    if annotation is None or annotation is Any:
        return None
    try:
        if hasattr(annotation, "model_json_schema"):
            return msgspec.json.encode(annotation.model_json_schema())
        return msgspec.json.encode(msgspec.json.schema(annotation, schema_hook=_custom_schema))
    except TypeError, NameError, RuntimeError:
        return None


def check_against(schema: bytes, instance: Any, what: str) -> None:
    from jsonschema.exceptions import best_match

    validator = _validator(schema)
    if instance is None and not validator.is_valid(None):
        instance = {}  # As on a worker, no input at all suits a type whose fields have defaults.
    if error := best_match(validator.iter_errors(instance)):
        raise InvalidInput(f"{what} is not valid: {error.message:.300} - at `{error.json_path}`")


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

    # A worker takes a number for a Decimal and repeats for a set, so a client does too.
    lenient = validators.extend(Draft202012Validator, {"type": check_type, "uniqueItems": lambda *_: ()})  # type: ignore[no-untyped-call]
    # An empty registry keeps a stored schema from making this process fetch a URL.
    return lenient(msgspec.json.decode(schema), format_checker=FormatChecker(["date", "uuid"]), registry=Registry())
