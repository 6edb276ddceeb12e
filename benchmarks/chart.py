"""The headline results as an SVG: a row for each store, and a pair of bars for each case."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks import engines, stores
from benchmarks.results import Comparison, Result
from benchmarks.tables import number

# A page's theme need not be the system's, so these are mid-tones that read on white and on near-black alike.
INK, FANIN, PEER = "#737c87", "#2f7de1", "#9aa3ad"
LEFT, TOP, COLUMN, ROW, BAR = 148, 52, 190, 58, 118


def draw(results: Sequence[Result]) -> str:
    cells = {(result.store, result.case): result.comparison for result in results if result.comparison}
    rows = list(dict.fromkeys(store for store, _ in cells))
    columns = list(dict.fromkeys(case for _, case in cells))
    width, height = LEFT + COLUMN * len(columns), TOP + ROW * len(rows) + 20
    parts: list[str] = []
    for (store, case), comparison in cells.items():
        x, y = LEFT + COLUMN * columns.index(case), TOP + ROW * rows.index(store)
        parts += [
            _text(x, 18, comparison.title, bold=True),
            _text(x, 35, "ms, shorter is better" if comparison.unit == "ms" else "steps a second"),
            _text(4, y + 14, "fanin, no store" if store == "none" else f"fanin, {stores.TITLES[store]}", FANIN, True),
            _text(4, y + 35, engines.TITLES[comparison.peers[0].engine]),
            *_bars(comparison, x, y),
        ]
    parts.append(_text(4, height - 8, "Each pair of bars has its own scale."))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img"'
            ' font-family="system-ui, sans-serif" font-size="13">',
            "<title>fanin beside a peer on each store</title>",
            *dict.fromkeys(parts),
            "</svg>\n",
        ]
    )


def _bars(comparison: Comparison, x: int, y: int) -> Iterator[str]:
    values = comparison.fanin.median, comparison.peers[0].median
    for value, colour, ink, top in zip(values, (FANIN, PEER), (FANIN, INK), (y, y + 21), strict=True):
        length = max(1, round(BAR * value / max(values)))
        yield f'<rect x="{x}" y="{top}" width="{length}" height="18" rx="2" fill="{colour}"/>'
        yield _text(x + length + 6, top + 14, number(value), ink)


def _text(x: int, y: int, text: str, colour: str = INK, bold: bool = False) -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" font-weight="{600 if bold else 400}">{escape(text)}</text>'
