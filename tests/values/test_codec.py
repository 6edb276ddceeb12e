"""A value comes back the same, or is refused with its place and a remedy."""

import math
from collections import OrderedDict, defaultdict, deque
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID

import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanin import Codec, EncodingError, InvalidInput
from fanin.runtime.values.forms import BY_REFERENCE

CODEC = Codec()


class Colour(Enum):
    RED = "red"


class Size(IntEnum):
    BIG = 3


class Mood(StrEnum):
    CALM = "calm"


@dataclass
class Cat:
    name: str
    colour: Colour = Colour.RED


@dataclass
class Kitten(Cat):
    weeks: int = 1


@dataclass(frozen=True, slots=True)
class Dog:
    tricks: tuple[str, ...]


@dataclass
class Twin:
    name: str
    colour: Colour = Colour.RED


@dataclass
class Home:
    pets: list[Cat | Dog]
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass
class Box[T]:
    item: T


@dataclass
class Tree:
    children: list[Tree]


@dataclass
class Derived:
    n: int
    double: int = field(init=False)

    def __post_init__(self):
        self.double = 2 * self.n


class Point(NamedTuple):
    x: int
    y: int


class Row(TypedDict):
    day: date
    size: Size


class Line(msgspec.Struct, rename="camel"):
    unit_price: Decimal
    mood: Mood


class Item(pydantic.BaseModel):
    colour: Colour
    at: datetime
    blob: bytes = b""


class Order(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)
    order_id: UUID = pydantic.Field(alias="orderId")
    items: list[Item]
    ratio: float = 0.0


class Loose(pydantic.BaseModel):
    anything: Any


class Secretive(pydantic.BaseModel):
    password: pydantic.SecretStr


@dataclass
class Wrapper:
    item: Item


class Ratio(Enum):
    HALF = 0.5
    PAIR = (1, 2)


@dataclass
class Fussy:
    parts: list

    def __post_init__(self):
        assert type(self.parts) is tuple, "no tuple"


type Json = dict[str, Json] | list[Json] | int | str | None
type Litter = Cat | list[Litter]
type Several[T] = list[T]
type Pets = list[Cat | Dog]
UserId = NewType("UserId", int)
NOON = datetime(2027, 1, 5, 12, tzinfo=UTC)
ITEM = Item(colour=Colour.RED, at=NOON)

SURVIVORS = [
    ({"a": [1, 2.5, None, True, "é", b"\xff"], 3: {}}, Any),
    ({(1, 2): "a tuple as a key"}, Any),
    ([2**64 - 1, -(2**63), math.inf, -0.0], Any),
    (NOON, Any),
    ({"a": [1]}, dict),
    ([{"a": 1}], list[dict]),
    (Cat("Tom"), Cat),
    (Cat("Tom"), Cat | None),
    (None, Cat | None),
    (Dog(("sit",)), Cat | Dog),
    ([Cat("Tom"), Dog(())], Pets),
    ({"a": Dog(()), "b": Cat("Tom")}, dict[str, Cat | Dog]),
    ((Cat("Tom"), Dog(())), tuple[Cat | Dog, Dog]),
    (Home([Dog(()), Cat("Tom")], {"k": [1]}), Home),
    (Box(Colour.RED), Box[Colour]),
    (Tree([Tree([])]), Tree),
    (Derived(2), Derived),
    (Point(1, 2), Point),
    ({"day": date(2027, 1, 5), "size": Size.BIG}, Row),
    (Line(Decimal("1.10"), Mood.CALM), Line),
    ({Colour.RED: {Size.BIG}}, dict[Colour, set[Size]]),
    (frozenset({1}), frozenset[int]),
    ("a", Literal["a", "b"]),
    (UserId(1), UserId),
    (3, Annotated[int, msgspec.Meta(gt=0)]),
    (3, Annotated[int, ["no hash"]]),
    ("text", int | str),
    (UUID(int=1), UUID),
    (datetime(2027, 1, 5, 12), datetime),  # noqa: DTZ001
    (NOON.astimezone(timezone(timedelta(hours=2))), datetime),
    ([time(2, 30), time(2, 30, tzinfo=UTC)], list[time]),
    (timedelta(days=1, microseconds=1), timedelta),
    (bytearray(b"a"), bytearray),
    (Order(orderId=UUID(int=1), items=[ITEM]), Order),
    (Order(orderId=UUID(int=1), items=[], ratio=math.inf), Order),
    (Item(colour=Colour.RED, at=NOON, blob=b"\xff"), Item),
    ([ITEM], list[Item]),
    (None, Item | None),
    (ITEM, Item | None),
    (ITEM, Item | Order),
    (Wrapper(ITEM), Wrapper),
    ({"a": [1, None]}, Json),
    (Box({"a": [1]}), Box[Json]),
    ([Cat("Tom"), [[Cat("Tim")]]], Litter),
    ([Cat("Tom"), Dog(())], Several[Cat | Dog]),
    ([Ratio.HALF, Ratio.PAIR], list[Ratio]),
    (Colour.RED, Literal[Colour.RED]),
]

CHANGED = [
    ({"a": [Cat("Tom")]}, Any, "$['a'][0] is of type Cat and would be of type dict"),
    ([{1}], Any, "$[0] is of type set and would be of type list"),
    ([frozenset()], list, "$[0] is of type frozenset"),
    ({"c": Colour.RED}, dict, "$['c'] is of type Colour and would be of type str"),
    ([Size.BIG], Any, "$[0] is of type Size and would be of type int"),
    (Mood.CALM, str, "$ is of type Mood"),
    ({"a": 1, Mood.CALM: 1}, dict, "(the key) is of type Mood"),
    ({Mood.CALM: 1}, Any, "(the key) is of type Mood"),
    ([Decimal(1)], Any, "$[0] is of type Decimal"),
    ([UUID(int=1)], Any, "$[0] is of type UUID"),
    ([bytearray(b"a")], Any, "$[0] is of type bytearray"),
    ([datetime(2027, 1, 5)], Any, "$[0] is of type datetime and would be of type str"),  # noqa: DTZ001
    ([NOON.astimezone(timezone(timedelta(hours=2)))], Any, "$[0] would change"),
    (Point(1, 2), Any, "$ is of type Point"),
    (OrderedDict(a=1), Any, "$ is of type OrderedDict"),
    (defaultdict(list), dict, "$ is of type defaultdict"),
    (ITEM, Any, "$ is of type Item"),
    (Kitten("Tom"), Cat, "$ is of type Kitten and would be of type Cat"),
    ({"name": "Tom"}, Cat, "$ is of type dict and would be of type Cat"),
    ([Cat("Tom"), Twin("Tom")], list[Cat | Twin], "$[1] is of type Twin"),
    (Home([], {"k": {1}}), Home, "$.notes['k'] is of type set"),
    ({"day": date(2027, 1, 5), "size": Size.BIG, "more": 1}, Row, "$['more'] would be lost"),
    (Loose(anything={1}), Loose, "$.anything is of type set"),
]


def restored(value, annotation, codec=CODEC):
    return codec.decoder(annotation)(codec.encode(value, annotation, "The value"))


def refusal(value, annotation=Any, codec=CODEC):
    with pytest.raises(EncodingError) as caught:
        codec.encode(value, annotation, "The value")
    str(caught.value).encode()
    return str(caught.value)


@pytest.mark.parametrize(("value", "annotation"), SURVIVORS, ids=lambda part: f"{part!r:.40}")
def test_a_value_comes_back_the_same(value, annotation):
    copy = restored(value, annotation)
    assert copy == value
    assert repr(copy).replace("TzInfo(0)", "datetime.timezone.utc") == repr(value)


@pytest.mark.parametrize(("value", "annotation", "told"), CHANGED, ids=lambda part: f"{part!r:.40}")
def test_a_value_that_would_change_is_refused_with_its_place_and_a_remedy(value, annotation, told):
    message = refusal(value, annotation)
    assert told in message
    assert "annotat" in message


def test_tuples_may_come_back_as_lists():
    assert restored({"a": (1, (2,))}, Any) == {"a": [1, [2]]}


@pytest.mark.parametrize("annotation", [Any, list[float]])
def test_nan_survives(annotation):
    assert math.isnan(restored([math.nan], annotation)[0])


def test_nan_survives_in_a_model():
    assert math.isnan(restored(Order(orderId=UUID(int=1), items=[], ratio=math.nan), Order).ratio)


def test_a_secret_is_neither_masked_in_silence_nor_shown():
    message = refusal(Secretive(password="hunter2"), Secretive)
    assert "$.password" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("value", "annotation", "told"),
    [
        ("1", int, "Expected `int`, got `str`"),
        (None, Cat, "Expected `object`"),
        (Fussy(()), Fussy, "no tuple"),
        (1, None, "Expected `null`"),
        ([Cat(1)], list[Cat], "$[0].name"),
        (0, Annotated[int, msgspec.Meta(gt=0)], ">= 1"),
    ],
)
def test_a_value_that_breaks_its_annotation_is_refused(value, annotation, told):
    assert told in refusal(value, annotation)


@pytest.mark.parametrize(
    ("value", "told"),
    [
        ({"a": [object()]}, "at $['a'][0], there is no encoding for object"),
        ([deque()], "at $[0], there is no encoding for deque"),
        (Box(lambda: 1), "at $.item"),
        ({"n": 2**64}, "at $['n'], an integer is wider than 64 bits"),
        (["\ud800"], "at $[0], text has a lone surrogate"),
        ({"\ud800": 1}, "lone surrogate"),
    ],
)
def test_a_value_with_no_encoding_is_refused_with_its_place(value, told):
    assert told in refusal(value)


def nested(levels):
    value = 1
    for _ in range(levels):
        value = [value]
    return value


def test_500_levels_of_nesting_survive():
    assert restored(nested(500), Any) == nested(500)


@pytest.mark.parametrize("levels", [501, 30_000, 500_000])
@pytest.mark.parametrize("annotation", [Any, list[Any]])
def test_deeper_nesting_is_refused(levels, annotation):
    assert "nested too deeply" in refusal(nested(levels), annotation)


def test_a_cycle_is_refused():
    cycle = []
    cycle.append(cycle)
    assert "contains itself" in refusal(cycle)


def test_the_size_limit_is_16_mib_and_an_option():
    assert len(restored(b"x" * (2**24 - 5), bytes)) == 2**24 - 5
    assert "the limit is 16 MiB" in refusal(b"x" * 2**24)
    assert len(restored(b"x" * 2**24, bytes, Codec(max_bytes=2**25))) == 2**24
    assert "the limit is 10 bytes" in refusal("x" * 10, str, Codec(max_bytes=10))


def test_a_codec_adds_types_wherever_an_annotation_names_them():
    codec = Codec({Path: (str, Path), complex: (lambda z: [z.real, z.imag], lambda pair: complex(*pair))})
    assert restored({"a": Box(Path("/a"))}, dict[str, Box[Path]], codec) == {"a": Box(Path("/a"))}
    assert restored(1j, complex | None, codec) == 1j
    assert "would be of type str" in refusal(Path("/a"), Any, codec)
    assert "Codec(" in refusal(Path("/a"), Path)


def test_a_codec_that_loses_something_is_found_out():
    codec = Codec({PurePosixPath: (lambda path: path.name, PurePosixPath)})
    assert "would change from PurePosixPath('/a/b')" in refusal(PurePosixPath("/a/b"), PurePosixPath, codec)


@pytest.mark.parametrize("arguments", [{"types": {Path: str}}, {"types": {"Path": (str, Path)}}, {"max_bytes": 0}])
def test_a_wrong_codec_is_refused(arguments):
    with pytest.raises(InvalidInput):
        Codec(**arguments)


def _exactly(value):
    """Tells apart all that equality does not, and takes a tuple for a list."""
    if type(value) in (list, tuple):
        return [*map(_exactly, value)]
    if type(value) is dict:
        return {repr(key): _exactly(part) for key, part in value.items()}
    return type(value), repr(value)


_PLAIN = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary()
_ODD = st.sampled_from([Size.BIG, Mood.CALM, Point(1, 2), {1}, bytearray(1), Decimal(1), Cat("Tom"), 2**64, ITEM])


def _nested(leaves):
    keys = st.text() | st.integers(0, 9)
    return st.recursive(
        leaves, lambda part: st.lists(part) | st.tuples(part) | st.dictionaries(keys, part), max_leaves=8
    )


@settings(derandomize=True, deadline=None, database=None)
@given(_nested(_PLAIN))
def test_any_plain_data_survives(value):
    assert _exactly(restored(value, Any)) == _exactly(value)


@settings(derandomize=True, deadline=None, database=None)
@given(_nested(_PLAIN | _ODD))
def test_nothing_changes_in_silence(value):
    try:
        copy = restored(value, Any)
    except EncodingError:
        return
    assert _exactly(copy) == _exactly(value)


@pytest.mark.parametrize(("one", "other"), [([1], [True]), (0.0, -0.0), ({"a": 1, "b": 2}, {"b": 2, "a": 1})])
def test_with_no_store_equal_values_that_encode_differently_are_not_the_same(one, other):
    assert BY_REFERENCE.same(one, deepcopy(one))
    assert not BY_REFERENCE.same(one, other)
