"""The sets that say which payload writers a step can see, against Python's own."""

from random import Random

import pytest

from fanin.core.number_sets import EMPTY, EVERY_NUMBER, includes, members, only, union


@pytest.mark.parametrize("bound", [50, 1100, 5000, 10**7])
def test_unions_hold_what_sets_would(bound):
    rng = Random(bound)
    numbers = [0, 1023, 1024, 2047, 2048, *(rng.randrange(bound) for _ in range(100))]
    pairs = [(EMPTY, set()), *((only(number), {number}) for number in numbers)]
    for _ in range(500):
        (one, one_expected), (other, other_expected) = rng.sample(pairs, 2)
        pairs.append((union(one, other), one_expected | other_expected))
    probes = [*numbers, *(number + 1024 for number in numbers)]
    for found, expected in pairs:
        assert list(members(found)) == sorted(expected)
        assert {number for number in probes if includes(found, number)} == expected.intersection(probes)
    assert all(includes(EVERY_NUMBER, number) for number in probes)
