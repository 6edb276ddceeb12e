"""A run that is about to be created."""

from contextlib import suppress
from hashlib import blake2b
from typing import Any

from msgspec import Struct, msgpack

from fanin.errors import FaninError, InvalidInput
from fanin.runtime.durable.catalog import Catalog, Registration
from fanin.runtime.durable.journal import encode_chunk, origin_record
from fanin.runtime.durable.lanes import run_lane
from fanin.runtime.origin import Origin
from fanin.runtime.values.codec import Codec
from fanin.runtime.values.comparison import first_difference
from fanin.runtime.values.schema_types import check_against
from fanin.runtime.view import View
from fanin.stores.batch import NOW, NewRun


class Start(Struct):
    target: Registration
    origin: Origin
    place: int | None = None
    """For a child: where it goes in its parent's worker's queue."""
    existed: bool = False
    """Set by the writer if the id was taken."""

    def new_run(self, chunk: bytes | None = None) -> NewRun:
        """Given a `chunk`, the run is owned from its first commit."""
        origin, name = self.origin, self.target.name
        return NewRun(
            origin.id,
            name,
            self.target.fingerprint,
            run_lane(name, origin.family),
            origin.priority,
            origin.created_at,
            chunk or encode_chunk([origin_record(origin)]),
            chunk is not None,
            origin.starts_at or NOW,
            origin.family,
        )


def held_input(catalog: Catalog, target: Registration, value: Any) -> tuple[bytes, bool]:
    """An input as it is stored, and whether it could be converted here."""
    what = f'The input of workflow "{target.name}"'
    if not target.typed:
        return catalog.codec.encode(value, Any, what), True
    if (program := catalog.current.get(target.name)) and program.workflow:
        return held_as(catalog.codec, value, program.workflow.input, what), True
    return held_by_schema(catalog.codec, value, target.input_schema, what), False


def given_digest(codec: Codec, value: Any) -> str | None:
    """Converting fills in defaults, which may differ each time, so a repeated start is told by what was given."""
    try:
        return blake2b(msgpack.encode(codec.plain(value), order="sorted"), digest_size=16).hexdigest()
    except TypeError, ValueError, OverflowError, RecursionError:
        return None


def is_repeat(stored: View, asked: Origin, codec: Codec) -> bool:
    """Equal inputs may differ as bytes: in the order of keys, or because only one of them was converted."""
    first = stored.origin
    if asked.input in (first.input, stored.held_input):
        return True
    given = [o.given if o.checked else given_digest(codec, msgpack.decode(o.input)) for o in (first, asked)]
    if given[0] and given[0] == given[1]:
        return True
    try:
        return not first_difference(*map(stored.program.values.input, (stored.held_input, asked.input)))
    except FaninError:
        return False


def held_as(codec: Codec, value: Any, annotation: Any, what: str) -> bytes:
    return codec.encode(codec.convert(value, annotation, what), annotation, what, misfit=InvalidInput)


def held_by_schema(codec: Codec, value: Any, schema: bytes | None, what: str) -> bytes:
    """For a value whose type only the workers have."""
    plain = value
    with suppress(TypeError, ValueError, RecursionError):  # Encoding will say where and why.
        plain = codec.plain(value)
    held = codec.encode(plain, Any, what)
    if schema:
        check_against(schema, codec.as_written(value), what)
    return held
