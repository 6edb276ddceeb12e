"""A client without the code accepts and refuses what a worker would."""

from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import pytest
from msgspec import Meta, msgpack
from pydantic import BaseModel, Field

from fanin import Codec, InvalidInput
from fanin.runtime.durable.starts import held_as, held_by_schema
from fanin.runtime.values.schemas import schema_of
from tests.values.test_codec import SURVIVORS, Cat, Item, Tree, Wrapper

CODEC = Codec()


@dataclass
class Slot:
    at: datetime | None
    opens: dict[str, list[time]]
    later: Slot | None = None


class Barker(BaseModel):
    bark: int


class Purrer(BaseModel):
    purr: bool


class Pet(BaseModel):
    kind: Barker | Purrer
    age: int = Field(alias="x-age", ge=0)


class Named(BaseModel):
    name: str = Field(pattern=r"^\p{L}+$")


def accepts(hold, value, kind):
    try:
        hold(CODEC, value, kind, "The input")
    except InvalidInput:
        return False
    return True


@pytest.mark.parametrize(
    ("value", "annotation"),
    [case for case in SURVIVORS if schema_of(case[1]) and case[1] is not bytearray],
    ids=lambda part: f"{part!r:.40}",
)
def test_a_value_of_the_type_passes_without_the_type_and_is_restored_by_a_worker(value, annotation):
    held = held_by_schema(CODEC, value, schema_of(annotation), "The input")
    assert CODEC.convert(msgpack.decode(held), annotation, "The input") == value


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (int, 1, 1.0),
        (int, 0, True),
        (float, 1, "1"),
        (date, "2027-01-05", "2027-13-05"),
        (datetime, "2027-01-05T12:00:00", "soon"),
        (Decimal, 1.5, "lots"),
        (UUID, "0" * 32, "0"),
        (set[int], [1, 1], ["1"]),
        (Cat, {"name": "Tom", "unknown": 1}, {"name": "Tom", "colour": "blue"}),
        (Tree, {"children": [{"children": []}]}, {"children": [{}]}),
        (Slot, {"at": None, "opens": {"a": ["09:00:00"]}}, {"at": None, "opens": {"a": ["early"]}}),
        (
            Slot,
            {"at": "2027-01-05T12:00:00Z", "opens": {}},
            {"at": None, "opens": {}, "later": {"at": "", "opens": {}}},
        ),
        (Item, {"colour": "red", "at": "2027-01-05T12:00:00Z"}, {"colour": "red", "at": "soon"}),
        (int | str, "1", 1.5),
        (tuple[int, str], [1, "a"], [1, 2]),
        (dict[int, date], {1: "2027-01-05"}, {1: "soon"}),
        (Annotated[int, Meta(ge=1)], 1, 0),
        (Annotated[str, Meta(pattern="^a")] | None, "ab", "b"),
        (Pet, {"kind": {"bark": 1}, "x-age": 3}, {"kind": {"roar": 1}, "x-age": 3}),
        (Pet, {"kind": {"purr": True}, "x-age": 0}, {"kind": {"purr": True}, "x-age": -1}),
        (Wrapper, {"item": {"colour": "red", "at": "2027-01-05T12:00:00Z"}}, {"item": {"colour": "blue"}}),
    ],
    ids=lambda part: f"{part!r:.30}",
)
def test_client_and_worker_agree(annotation, good, bad):
    for hold, kind in [(held_as, annotation), (held_by_schema, schema_of(annotation))]:
        assert [accepts(hold, good, kind), accepts(hold, bad, kind)] == [True, False], hold


def test_a_refusal_says_where():
    with pytest.raises(InvalidInput, match=r"Expected `array`, got `int` - at `\$.children\[0\].children`"):
        held_by_schema(CODEC, {"children": [{"children": 1}]}, schema_of(Tree), "The input")


def test_what_cannot_be_checked_here_is_left_to_the_worker():
    assert accepts(held_by_schema, {"name": "Zoë"}, schema_of(Named))
