import json

import pytest

from examples.wfcommons import SAMPLE, lower_bound, read_jobs, replay_of, seconds_taken
from fanin.testing import virtual_time


def saved(tmp_path, workflow):
    (file := tmp_path / "graph.json").write_text(json.dumps({"workflow": workflow}))
    return file


def task(name, seconds=1, **more):
    return {"name": name, "runtimeInSeconds": seconds, **more}


def test_the_script_reports_a_multiple_of_the_lower_bound(python, examples):
    first, second = python(examples / "wfcommons.py", "--slots", 1, "--seconds", 0.1).splitlines()
    assert first == "9 steps on 1 slots. Lower bound: 36.0 s, scaled to 0.1 s."
    assert float(second.split()[4]) >= 1


@virtual_time
async def test_the_longest_path_goes_first_though_it_is_written_last():
    jobs = read_jobs(SAMPLE)
    assert (lower_bound(jobs, 2), lower_bound(jobs, 8)) == (18, 17)
    # In the order written, the long branch would wait for all four alignments, and the run would take 25.
    assert await seconds_taken(replay_of(jobs, 1), 2) == pytest.approx(22, abs=0.1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (file := tmp_path / "graph.json").write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert read_jobs(file) == read_jobs(SAMPLE)


def test_the_older_layout_and_edges_given_only_as_children_are_read(tmp_path):
    tasks = [task("a", 2, children=["b"]), {"name": "b", "runtime": 3}]
    assert lower_bound(read_jobs(saved(tmp_path, {"tasks": tasks})), 8) == 5


@pytest.mark.parametrize(
    ("workflow", "cause"),
    [
        ([], "Expected `object`, got `array` - at `$.workflow`"),
        ({}, "no task that takes any time"),
        ({"tasks": [task("a", -1)]}, "$.workflow.tasks[0].runtimeInSeconds"),
        ({"tasks": [task("a"), task("a")]}, "task number 2 needs a unique name"),
        ({"tasks": [task("a", parents=["b"]), task("b", parents=["a"])]}, "cycle"),
        ({"tasks": [task("a", parents=["ghost"])]}, '"ghost"'),
        ({"specification": {"tasks": [{"id": "a"}]}}, "'a' has no runtimeInSeconds"),
    ],
)
def test_a_bad_file_gets_its_cause_and_no_traceback(python, examples, tmp_path, workflow, cause):
    message = python(examples / "wfcommons.py", saved(tmp_path, workflow), status=2)
    assert cause in message
    assert "Traceback" not in message
