"""An input is checked against its type, and becomes that type."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from threading import Lock
from typing import Protocol

import pytest
from msgspec import msgpack

from fanin import Codec, InvalidInput
from tests.values.test_codec import ITEM, Cat, Colour, Dog, Home, Item, Litter, Row, Size

convert = Codec().convert


class Sender(Protocol):
    def send(self): ...


@dataclass
class Job:
    day: date
    cat: Cat


@dataclass
class Live:
    lock: Lock
    callback: Callable[[], None]
    sender: Sender
    either: Callable[[], None] | Sender | None


@pytest.mark.parametrize(
    ("given", "annotation", "expected"),
    [
        ({"day": "2027-01-05", "cat": {"name": "Tom"}}, Job, Job(date(2027, 1, 5), Cat("Tom"))),
        ({"day": "2027-01-05", "size": 3}, Row, {"day": date(2027, 1, 5), "size": Size.BIG}),
        ({"colour": "red", "at": "2027-01-05T12:00:00Z"}, Item, ITEM),
        ({"pets": [{"tricks": []}, {"name": "Tom"}]}, Home, Home([Dog(()), Cat("Tom", Colour.RED)])),
        ([[{"name": "Tom"}]], Litter, [[Cat("Tom")]]),
        ({"1": 2}, dict[int, int], {1: 2}),
    ],
)
def test_what_json_would_give_becomes_the_type(given, annotation, expected):
    assert convert(given, annotation, "The input") == expected


@pytest.mark.parametrize(
    ("given", "annotation", "told"),
    [
        (None, Job, "`day`"),
        ({"day": "soon", "cat": {"name": "Tom"}}, Job, "day"),
        (Job(5, Cat("Tom")), Job, "`day`"),
        (Job(date(2027, 1, 5), Cat(5)), Job, "`name`.*`cat`"),
        ({"colour": "blue", "at": 0}, Item, "colour"),
        ({"pets": [{}]}, Home, "tricks"),
    ],
)
def test_a_misfit_is_refused_by_its_field(given, annotation, told):
    with pytest.raises(InvalidInput, match=told):
        convert(given, annotation, "The input")


def test_an_instance_may_hold_what_has_no_encoding():
    live = Live(Lock(), print, object(), print)
    assert convert(live, Live, "The input") is live


@dataclass(frozen=True)
class Retention:
    days: int = 30


@dataclass
class Policy:
    rules: dict[str, list[Retention]]
    strict: bool = True


def test_defaults_that_converting_fills_in_are_stored_too():
    stored = Codec().encode(convert({"rules": {"logs": [{}]}}, Policy, "The input"), Policy, "The input")
    assert msgpack.decode(stored) == {"rules": {"logs": [{"days": 30}]}, "strict": True}
