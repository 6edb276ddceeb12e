"""The soaks in short. `python -m soak` runs them in full."""

import pytest

from soak.__main__ import trials


@pytest.mark.parametrize(("load", "faulty"), [("diamonds", False), ("diamonds", True), ("triggers", True)])
async def test_nothing_is_lost_stuck_or_wrong(request, durable_url, tmp_path, load, faulty):
    trial = trials(load, request.node.callspec.params["durable_url"], size=400, seed=1)[faulty]
    report = await trial.run(tmp_path)
    assert report.problems == []
    assert report.figures["runs"] >= trial.size
