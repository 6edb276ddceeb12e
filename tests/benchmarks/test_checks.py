"""A time is believed only if the work was done."""

import sys

import pytest

from benchmarks import engines, graphs, timing
from benchmarks.ledger import WrongWork, verify
from benchmarks.processes import Failed
from benchmarks.timing import time_trial
from benchmarks.trial import Trial

HONEST = [(0, "a", 1, 2), (0, "b", 1, 3), (0, "join", 4, 5), (0, "final", 6, 7)]


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        (HONEST[1:], "step a of run 0 never ran"),
        (HONEST[:-1], "step final of run 0 never ran"),
        ([*HONEST, HONEST[1]], "step b of run 0 ran twice"),
        ([*HONEST, (1, "a", 1, 2)], "step a of run 1 was not asked for"),
        ([*HONEST[:2], (0, "join", 2, 5), HONEST[3]], "step join of run 0 began before b ended"),
        ([(-1, *entry[1:]) for entry in HONEST], "never ran"),
    ],
)
def test_wrong_work_is_caught(entries, problem):
    verify(graphs.DIAMOND, range(1), HONEST)
    with pytest.raises(WrongWork, match=problem):
        verify(graphs.DIAMOND, range(1), entries)


def use_adapter(monkeypatch, execute):
    """Measure an engine that runs graphs with this line."""
    program = f"""
import asyncio, contextlib
from benchmarks.adapters.harness import main
from benchmarks.ledger import record

async def prepare(graph):
    async def execute(runs):
        {execute}
    return execute

main(lambda trial, role: contextlib.nullcontext(prepare))
"""
    monkeypatch.setattr(engines, "command_for", lambda engine: [sys.executable, "-c", program])


def test_an_engine_that_drops_a_step_gets_no_figure(monkeypatch, tmp_path):
    use_adapter(monkeypatch, "[record(run, step) for run in runs for step in graph if step != 's2']")
    with pytest.raises(WrongWork, match="step s2 of run 0 never ran"):
        time_trial("careless", Trial("chain", 5), tmp_path)


def test_an_engine_that_returns_before_its_steps_gets_no_figure(monkeypatch, tmp_path):
    use_adapter(monkeypatch, "[asyncio.get_running_loop().call_soon(record, r, s) for r in runs for s in graph]")
    with pytest.raises(WrongWork, match="a step was not timed"):
        time_trial("hasty", Trial("chain", 5), tmp_path)


def test_an_engine_that_hangs_is_given_up(monkeypatch, tmp_path):
    use_adapter(monkeypatch, "await asyncio.Event().wait()")
    monkeypatch.setattr(timing, "TIMEOUT", 0.1)
    with pytest.raises(Failed, match="did not end"):
        time_trial("stuck", Trial("chain", 5), tmp_path)


@pytest.mark.parametrize("layout", ["together", "apart", "queue"])
def test_fanin_passes_the_check_and_its_commits_are_counted(layout, tmp_path):
    trial = Trial("diamonds", 3, result_bytes=10, layout=layout, url=f"sqlite:///{tmp_path / 'store.db'}")
    assert time_trial("fanin", trial, tmp_path).commits_per_step > 0
