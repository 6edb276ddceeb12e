"""`python -m benchmarks`: choose cases, measure them, print the tables and save the results."""

import sys
from time import monotonic
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from benchmarks import comparisons, page, probes, tables
from benchmarks.ledger import WrongWork
from benchmarks.processes import Failed, Unavailable
from benchmarks.results import RESULTS, Result, Session, latest_results, saved_sessions
from benchmarks.stores import Stores

Suite = Literal["headline", "real", "scale", "features"]
Store = Literal["none", "sqlite", "redis", "postgres"]

CASES: list[comparisons.Case | probes.Probe] = [*comparisons.CASES, *probes.PROBES]

app = App(
    name="python -m benchmarks", version_flags=[], default_parameter=Parameter(negative=(), consume_multiple=True)
)


@app.default
def measure(
    *suites: Suite,
    store: list[Store] | None = None,
    case: list[str] | None = None,
    fanin_only: bool = False,
    scale: Annotated[float, Parameter(validator=validators.Number(gt=0))] = 1.0,
    rounds: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 3,
    profile: bool = False,
) -> None:
    """Measure fanin, alone and beside its peers. The exit status is 1 if a case failed to do its work.

    Parameters
    ----------
    suites
        All of them by default.
    store
        By default, each case runs on the stores that `list` shows first.
    case
        Names, as `list` shows them.
    fanin_only
        Run no peer. Ratios are then against the peers' last saved figures.
    scale
        Multiply every size by this. Only results at 1 are published.
    rounds
        How many times each engine runs a comparison.
    profile
        Print where fanin's time goes, and save nothing.
    """
    if unknown := set(case or ()) - {known.name for known in CASES}:
        sys.exit(f"There is no case named {', '.join(sorted(unknown))}. `python -m benchmarks list` shows them.")
    chosen = [
        (one, kind)
        for one in CASES
        if (not suites or one.suite in suites) and (not case or one.name in case)
        for kind in one.stores
        if kind in (store or one.default_stores)
    ]
    if not chosen:
        sys.exit("No case fits these options. `python -m benchmarks list` shows the cases and their stores.")

    session, earlier = Session(scale, fanin_only), latest_results(saved_sessions(scale))
    began, problems, failed = monotonic(), [], False
    with Stores() as stores:
        for one, kind in chosen:
            result, started = Result(one.suite, one.name, kind), monotonic()
            label = f"{one.suite} {one.name} on {kind}"
            try:
                if isinstance(one, probes.Probe):
                    result.figures = probes.measure(one, kind, stores, scale=scale, profile=profile)
                else:
                    result.comparison = comparisons.compare(
                        one, kind, stores, scale=scale, rounds=rounds, fanin_only=fanin_only, profile=profile
                    )
            except (Unavailable, Failed, WrongWork) as error:
                skipped = isinstance(error, Unavailable)
                failed |= not skipped
                problems.append(f"{'Skipped' if skipped else 'FAILED'} {label}: {error}")
                print(problems[-1], file=sys.stderr)
                continue
            before = earlier.get((one.suite, one.name, kind))
            if fanin_only and result.comparison and before and before.comparison:
                result.comparison.peers = before.comparison.peers
            session.results.append(result)
            if not profile:
                session.save()
            print(f"{label}, {monotonic() - started:.1f} s", file=sys.stderr)
            for row in tables.rows_of(result):
                print("   ", *filter(None, row), sep="  ", file=sys.stderr)

    for suite in dict.fromkeys(result.suite for result in session.results):
        print(f"\n## {suite}\n\n{tables.suite_table(suite, session.results)}")
    print("", *problems, f"Took {monotonic() - began:.0f} s. Results are kept in {RESULTS}.", sep="\n")
    sys.exit(int(failed))


@app.command(name="list")
def list_cases() -> None:
    """Show the cases, and the stores that each runs on."""
    rows = [
        [one.suite, one.name, " ".join(one.default_stores), " ".join(sorted({*one.stores} - {*one.default_stores}))]
        for one in CASES
    ]
    print(tables.table(["Suite", "Case", "Stores", "On request"], rows))


@app.command
def publish() -> None:
    """Rewrite the tables and the chart of docs/performance.md from the latest saved result of each case."""
    sessions = saved_sessions(1.0)
    latest = latest_results(sessions)
    keys = [(one.suite, one.name, kind) for one in CASES for kind in one.stores]
    if not (results := [latest[key] for key in keys if key in latest]):
        sys.exit("There are no results at full size to publish. Run `make bench` first.")
    page.rewrite(results, sessions[-1])


if __name__ == "__main__":
    app()
