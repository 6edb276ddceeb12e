import json
import re

import pytest


def test_the_report_adds_up_each_region(python, examples, tmp_path):
    printed = python(examples / "report.py")
    report = (tmp_path / "out" / "report.txt").read_text()
    assert report in printed
    assert dict(line.split() for line in report.splitlines()[1:]) == {
        "east": "322.75",
        "north": "182.74",
        "south": "159.50",
        "west": "99.00",
        "total": "763.99",
    }


def test_only_the_refused_order_is_refunded_and_released(python, examples):
    assert python(examples / "order_saga.py").splitlines() == [
        "small: completed after reserve, charge, ship",
        "approved: completed after reserve, charge, ship",
        "refused: failed after reserve, charge, refund, release",
    ]


def test_two_workers_share_the_rate_limit_and_come_back_after_429(python, examples):
    printed = python(examples / "rate_limited_api.py")
    assert "Totals in cents: 21000 21000" in printed
    calls, seconds, busy, over_quota = map(
        float, re.findall(r"[\d.]*\d", printed.split("\n", 1)[1].replace("429:", ""))
    )
    assert busy >= 2
    assert calls == 40 + busy + over_quota
    # With no limit, or one for each worker, the first 40 calls would arrive together and half would be refused.
    assert over_quota < 15
    assert seconds >= 1


def test_dask_counts_the_primes(python, examples):
    assert python(examples / "dask_cluster.py") == "There are 17,984 primes below 200,000.\n"


@pytest.mark.parametrize(
    ("file", "step", "result"),
    [
        ("report.py", "upload", "out/report.txt"),
        ("order_saga.py", "ship", "shipped one grinder"),
        ("nightly_etl.py", "revenue_by_day", {"2027-01-03": "54.75", "2027-01-04": "1392.60"}),
        ("rate_limited_api.py", "total", 21000),
    ],
)
def test_the_command_runs_an_example_durably(python, examples, file, step, result):
    state = json.loads(python("-m", "fanin", "run", examples / file, "--json"))
    assert (state["status"], state["steps"][step]["result"]) == ("completed", result)
