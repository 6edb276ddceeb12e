"""The soaks in short. `python -m soak` runs them in full."""

import pytest

from soak.__main__ import STORES, trials

LOADS = [("diamonds", False), ("diamonds", True), ("triggers", True)]


@pytest.mark.parametrize(
    ("store", "load", "faulty"), [*((store, *load) for store in STORES for load in LOADS), ("sqlite", "sagas", True)]
)
async def test_nothing_is_lost_stuck_or_wrong(request, tmp_path, store, load, faulty):
    if store != "sqlite":
        request.getfixturevalue(f"{store}_server")  # A trial starts its own, but this says if none is installed.
    trial = trials(load, store, size=300, seed=1)[faulty]
    report = await trial.run(tmp_path)
    assert report.problems == []
    assert report.figures["runs"] >= trial.size
