"""Results as Markdown tables, which read well enough in a terminal too."""

from collections.abc import Sequence
from math import floor, log10

from benchmarks import engines, stores
from benchmarks.results import Figure, Result

type Row = list[str]

MISS = "missed"
COMPARISON_HEAD = ["Case", "Store", "fanin", "Commits a step", "Peer", "Its figure", "Ratio", "Target", ""]
FIGURE_HEAD = ["Case", "Store", "Measured", "Needed", "Distance", ""]


def number(value: float) -> str:
    """To three significant figures, unless it is a small count."""
    if float(value).is_integer() and abs(value) < 1000:
        return f"{value:,.0f}"
    places = 2 - floor(log10(abs(float(f"{value:.3g}"))))
    return f"{round(value, places):,.{max(places, 0)}f}"


def rows_of(result: Result) -> list[Row]:
    store = stores.TITLES[result.store]
    if not (comparison := result.comparison):
        return [_figure_row(figure, store) for figure in result.figures]
    commits = number(comparison.commits_per_step) if comparison.commits_per_step else ""
    start = [comparison.title, store, _amount(comparison.fanin.median, comparison.unit), commits]
    rows: list[Row] = []
    for peer in comparison.peers:
        ratio, target = comparison.ratio(peer), None if rows else comparison.target
        figure = _amount(peer.median, comparison.unit)
        verdict = [f"{target:g}x", "met" if ratio >= target else MISS] if target else ["", ""]
        rows.append([*start, engines.TITLES[peer.engine], figure, f"{number(ratio)}x", *verdict])
    return rows or [[*start, *[""] * 5]]


def of(results: Sequence[Result]) -> str:
    """The comparisons, then the figures of fanin alone. Features are listed farthest from their need first."""
    compared = [row for result in results if result.comparison for row in rows_of(result)]
    figures = [(figure, stores.TITLES[result.store]) for result in results for figure in result.figures]
    if all(result.suite == "features" for result in results):
        figures.sort(key=lambda pair: pair[0].distance or 0, reverse=True)
    parts = (
        table(COMPARISON_HEAD, compared),
        table(FIGURE_HEAD, [_figure_row(*pair) for pair in figures]),
        "\n".join(f"- `{result.case}` on {result.store} {result.problem}" for result in results if result.problem),
    )
    return "\n\n".join(filter(None, parts))


def table(head: Row, rows: list[Row]) -> str:
    """Columns that are empty in every row are left out."""
    if not rows:
        return ""
    columns = [column for column in zip(head, *rows, strict=True) if any(column[1:])]
    padded = []
    for title, *cells in columns:
        width = max(3, len(title), *map(len, cells))
        padded.append([cell.ljust(width) for cell in (title, "-" * width, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def _amount(value: float, unit: str) -> str:
    return f"{number(value)}{'' if unit in ('x', '%') else ' '}{unit}".strip()


def _figure_row(figure: Figure, store: str) -> Row:
    row = [figure.title, store, _amount(figure.value, figure.unit)]
    if (distance := figure.distance) is None:
        return [*row, "", "", ""]
    sign, bound = ("≤", figure.at_most) if figure.at_least is None else ("≥", figure.at_least)
    return [*row, f"{sign} {_amount(bound or 0, figure.unit)}", f"{distance:.2f}", MISS if distance > 1 else "met"]
