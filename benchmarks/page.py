"""Putting results into docs/performance.md, between its `<!-- results: NAME -->` and `<!-- end -->` marks."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks import tables
from benchmarks.chart import draw
from benchmarks.processes import ROOT
from benchmarks.results import Result, Session

SUITES = ("headline", "real", "scale", "features")
CHART = "images/performance.svg"
_LOAD = "load"
"""This case has a heading of its own."""
_BLOCK = re.compile(r"(?s)(<!-- results: (\w+) -->\n).*?(<!-- end -->)")


def rewrite(results: Sequence[Result], sessions: Sequence[Session], docs: Path = ROOT / "docs") -> None:
    groups: dict[str, list[Result]] = {name: [] for name in (*SUITES, _LOAD)}
    for result in results:
        groups[_LOAD if result.case == _LOAD else result.suite].append(result)
    blocks = {name: tables.of(group) or "Not measured." for name, group in groups.items()}
    blocks |= {"machine": _machine(sessions), "losses": _losses(results), "chart": ""}
    if headline := [result for result in groups["headline"] if result.comparison]:
        (docs / CHART).parent.mkdir(exist_ok=True)
        (docs / CHART).write_text(draw(headline), encoding="utf-8")
        blocks["chart"] = f"![Bars of the headline figures, which the next table lists]({CHART})"
    page = docs / "performance.md"
    text = _BLOCK.sub(lambda match: f"{match[1]}\n{blocks[match[2]]}\n\n{match[3]}", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def _machine(sessions: Sequence[Session]) -> str:
    versions = {name: version for session in sessions for name, version in session.versions.items()}
    software = ", ".join(map(" ".join, versions.items()))
    return f"Measured on {sessions[-1].began:%Y-%m-%d} with `make bench`, on {sessions[-1].cores}: {software}."


def _losses(results: Sequence[Result]) -> str:
    """Names only, so that each figure stands once on the page."""
    beaten, missed = [], []
    for result in results:
        rows = tables.rows_of(result)
        missed += [_name(row) for row in rows if row[-1] == tables.MISS]
        if comparison := result.comparison:
            pairs = zip(comparison.peers, rows, strict=True)
            beaten += [f"{_name(row)}: {row[4]}" for peer, row in pairs if comparison.ratio(peer) < 1]
    return "\n\n".join(
        [
            _listed("A peer is faster at:", beaten) or "No peer is faster in any case measured.",
            _listed("fanin misses its target at:", missed) or "Every target is met.",
        ]
    )


def _name(row: tables.Row) -> str:
    title, store, *_ = row
    return f"{title} ({'no store' if store == 'None' else store})"


def _listed(lead: str, items: list[str]) -> str:
    return "\n".join([f"{lead}\n", *(f"- {item}" for item in items)]) if items else ""
