"""A journal in the store: one MessagePack chunk of records for each commit."""

from collections.abc import Sequence
from itertools import chain

from msgspec import convert, msgpack

from fanin.core import records
from fanin.core.facts import Facts
from fanin.core.records import Record
from fanin.errors import StoreError
from fanin.runtime.origin import Origin

encode_chunk = msgpack.Encoder().encode
_decode_chunk = msgpack.Decoder(list[tuple[int, int, float, object]]).decode


class UnreadableRun(StoreError):
    def __init__(self, run: str, cause: object) -> None:
        super().__init__(f'The journal of run "{run}" cannot be read ({cause}). Upgrade fanin, or cancel the run.')


DAMAGE = (ValueError, TypeError, LookupError, AttributeError)
"""What decoding or applying a journal raises if it is damaged, or is from a later release."""


def origin_record(origin: Origin) -> Record:
    return records.ORIGIN, records.RUN, origin.created_at, origin


def records_in(run: str, chunks: Sequence[bytes]) -> list[Record]:
    """The records since the last origin among these chunks, or all of them if there is none."""
    decoded = []
    try:
        for chunk in reversed(chunks):
            decoded.append(part := _decode_chunk(chunk))
            if part[0][0] == records.ORIGIN:
                break
    except DAMAGE as error:
        raise UnreadableRun(run, error) from None
    return decoded[0] if len(decoded) == 1 else list(chain.from_iterable(reversed(decoded)))


def starts_afresh(news: Sequence[Record]) -> bool:
    return bool(news) and news[0][0] == records.ORIGIN


def restore(run: str, facts: Facts, journal: Sequence[Record]) -> Origin:
    """Apply a whole journal to blank facts."""
    try:
        if len(journal) > 1:
            facts.replay(journal)
        origin = convert(journal[0][3], Origin)
        if origin.id != run:
            raise ValueError(f"it begins as that of {origin.id!r:.80}")
        return origin
    except DAMAGE as error:
        raise UnreadableRun(run, error) from None
