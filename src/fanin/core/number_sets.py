"""Immutable sets of whole numbers that share what they have in common, so many similar sets take little room.

A set of small numbers is a bit mask. Any other is `(half, low, high)`: `half` is the greatest power of two that a
member reaches, `low` holds the members below it, and `high` the rest, each less `half`.
"""

from collections.abc import Iterator

type NumberSet = int | tuple[int, NumberSet, NumberSet]

EMPTY: NumberSet = 0
EVERY_NUMBER: NumberSet = -1
_MASK_WIDTH = 1024


def only(number: int) -> NumberSet:
    if number < _MASK_WIDTH:
        return 1 << number
    half = 1 << (number.bit_length() - 1)
    return half, EMPTY, only(number - half)


def union(one: NumberSet, other: NumberSet) -> NumberSet:
    if not other or one == other:
        return one
    if not one:
        return other
    match one, other:
        case (half, low, high), (other_half, other_low, other_high) if half == other_half:
            return half, union(low, other_low), union(high, other_high)
        case (half, low, high), _ if isinstance(other, int) or other[0] < half:
            return half, union(low, other), high
        case int(bits), int(other_bits):
            return bits | other_bits
        case _:
            return union(other, one)


def includes(numbers: NumberSet, number: int) -> bool:
    while isinstance(numbers, tuple):
        half, low, high = numbers
        numbers, number = (low, number) if number < half else (high, number - half)
    return bool(numbers >> number & 1)


def members(numbers: NumberSet, offset: int = 0) -> Iterator[int]:
    """In rising order."""
    if isinstance(numbers, tuple):
        half, low, high = numbers
        yield from members(low, offset)
        yield from members(high, offset + half)
        return
    while numbers:
        lowest = numbers & -numbers
        yield offset + lowest.bit_length() - 1
        numbers ^= lowest
