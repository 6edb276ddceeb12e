"""From results to tables, the chart and the page."""

import re
import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import __main__ as command
from benchmarks import comparisons, page, results, tables
from benchmarks.processes import ROOT, Failed
from benchmarks.results import Comparison, Figure, Result, Samples, Session


def comparison(title, unit, fanin, peer, target):
    return Comparison(title, unit, Samples("fanin", 1, fanin), [Samples("dbos", 1, peer)], 1.0, target)


RESULTS = [
    Result("headline", "chain", "sqlite", comparison("Chain", "steps/s", [900, 1000, 5000], [100], 8)),
    Result("headline", "latency", "sqlite", comparison("Latency", "ms", [4], [2], 8)),
    Result("headline", "fan", "sqlite", problem="FAILED: step s1 of run 0 never ran"),
    Result("headline", "load", "redis", figures=[Figure("Server CPU", 13.26, "µs")]),
    Result("features", "maps", "sqlite", figures=[Figure("Near", 1, "ms", 10), Figure("Far", 1, "x", at_least=4)]),
]


def test_ratios_use_medians_and_know_that_less_latency_is_better():
    assert [tables.rows_of(result)[0][-3:] for result in RESULTS[:2]] == [
        ["10x", "8x", "met"],
        ["0.500x", "8x", "missed"],
    ]


def test_features_are_listed_farthest_from_their_need_first():
    assert re.findall("Near|Far", tables.of(RESULTS[-1:])) == ["Far", "Near"]


def test_publishing_fills_the_marked_places_and_keeps_the_rest(tmp_path):
    document = tmp_path / "performance.md"
    shutil.copy(ROOT / "docs" / "performance.md", document)
    before = document.read_text()
    page.rewrite(RESULTS, [Session(1.0, False, versions={"DBOS": "9.9"})], tmp_path)
    after = document.read_text()

    marked = re.compile(r"(?s)<!-- results: (\w+) -->(.*?)<!-- end -->")
    blocks = dict(marked.findall(after))
    assert marked.sub("", after) == marked.sub("", before)
    assert "DBOS 9.9" in blocks["machine"]
    assert "1,000 steps/s" in blocks["headline"]
    assert "`fan` on sqlite FAILED" in blocks["headline"]
    assert "13.3 µs" in blocks["load"]
    assert re.findall("(?m)^- (.*)", blocks["losses"]) == ["Latency (SQLite): DBOS", "Latency (SQLite)", "Far (SQLite)"]
    assert blocks["real"].strip() == "Not measured."
    assert "1,000" in ElementTree.parse(tmp_path / page.CHART).getroot().itertext()


def test_a_failing_case_is_reported_and_the_rest_still_run(monkeypatch, tmp_path, capsys):
    time_trial = comparisons.time_trial

    def break_on_chains(engine, trial, *rest):
        if trial.shape == "chain":
            raise Failed("a process ended with status 1")
        return time_trial(engine, trial, *rest)

    monkeypatch.setattr(comparisons, "time_trial", break_on_chains)
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    with pytest.raises(SystemExit, match="1"):
        command.measure(store=["none"], case=["chain", "fan"], fanin_only=True, scale=0.001, rounds=1)

    [session] = results.saved_sessions(0.001)
    assert [(result.case, bool(result.comparison)) for result in session.results] == [("chain", False), ("fan", True)]
    assert "`chain` on none FAILED: a process ended with status 1" in capsys.readouterr().out
    assert results.latest_results([session]) == {}, "what was measured with no peer must not be published"
