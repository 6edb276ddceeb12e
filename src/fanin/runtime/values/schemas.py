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


def check_against(schema: bytes, value: Any, what: str) -> None:
    from jsonschema.exceptions import best_match

    validator = _validator(schema)
    instance = msgspec.json.decode(msgspec.json.encode(value))
    if instance is None and not validator.is_valid(None):
        instance = {}
    if error := best_match(validator.iter_errors(instance)):
        raise InvalidInput(f"{what} is not valid: {error.message:.300} - at `{error.json_path}`")


def _custom_schema(kind: type) -> dict[str, Any]:
    return {"title": kind.__name__}


@lru_cache(256)
def _validator(schema: bytes) -> Any:
    from jsonschema import Draft202012Validator, FormatChecker
    from referencing import Registry

    # An empty registry keeps a stored schema from making this process fetch a URL.
    checker = FormatChecker(["date", "uuid"])
    return Draft202012Validator(msgspec.json.decode(schema), format_checker=checker, registry=Registry())
