"""Putting results into docs/performance.md."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks import tables
from benchmarks.chart import draw
from benchmarks.processes import ROOT
from benchmarks.results import Result, Session

SUITES = ("headline", "real", "scale", "features")
CHART = "images/performance.svg"
_BLOCK = re.compile(r"(?s)(<!-- results: (\w+) -->\n).*?(<!-- end -->)")


def rewrite(results: Sequence[Result], session: Session, docs: Path = ROOT / "docs") -> None:
    blocks = {suite: tables.suite_table(suite, results) or "Not measured." for suite in SUITES}
    blocks["machine"] = f"Measured on {session.began:%Y-%m-%d} with `make bench`: {session.machine}."
    blocks["losses"] = _losses(results)
    blocks["chart"] = ""
    if headline := [result for result in results if result.suite == "headline"]:
        (docs / CHART).parent.mkdir(exist_ok=True)
        (docs / CHART).write_text(draw(headline), encoding="utf-8")
        blocks["chart"] = f"![Bars of the headline figures, which the next table lists]({CHART})"
    page = docs / "performance.md"
    text = _BLOCK.sub(lambda match: f"{match[1]}{blocks[match[2]]}\n{match[3]}", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def _losses(results: Sequence[Result]) -> str:
    rows = [
        row[:7]
        for result in results
        if (comparison := result.comparison)
        for peer, row in zip(comparison.peers, tables.rows_of(result), strict=True)
        if comparison.ratio(peer) < 1
    ]
    return tables.table(tables.COMPARISON_HEAD[:7], rows) or "No peer is faster in any case measured."
