"""`python -m benchmarks`: choose cases, measure them, print the tables and save the results."""

import signal
import sys
import traceback
from itertools import groupby
from time import monotonic
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from benchmarks import comparisons, engines, page, probes, tables
from benchmarks.ledger import WrongWork
from benchmarks.processes import Failed, Unavailable
from benchmarks.results import RESULTS, Result, Session, latest_results, saved_sessions
from benchmarks.stores import Stores

Suite = Literal["headline", "real", "scale", "features"]
Store = Literal["none", "sqlite", "redis", "postgres"]
type Case = comparisons.Case | probes.Probe

CASES: list[Case] = sorted([*comparisons.CASES, *probes.PROBES], key=lambda case: page.SUITES.index(case.suite))
FAILED = "FAILED"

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
        Run fanin alone, once, print where its time goes, and save nothing.
    """
    chosen = _choose(suites, case, store)
    session, earlier = Session(scale, fanin_only or profile), latest_results(saved_sessions(scale))
    began = monotonic()
    with Stores() as stores:
        for one, kind in chosen:
            started = monotonic()
            result = _result_of(one, kind, stores, session, rounds=1 if profile else rounds, profile=profile)
            before = earlier.get((one.name, kind))
            if fanin_only and result.comparison and before and before.comparison:
                result.comparison.peers = before.comparison.peers
            session.results.append(result)
            if not profile:
                session.versions = engines.versions() | stores.versions
                session.save()
            print(f"{one.name} on {kind}, {monotonic() - started:.1f} s", result.problem, file=sys.stderr)
            for row in tables.rows_of(result):
                print("  ", *filter(None, row), sep="  ", file=sys.stderr)

    for suite, results in groupby(session.results, lambda result: result.suite):
        print(f"\n## {suite}\n\n{tables.of(list(results))}")
    print(f"\nTook {monotonic() - began:.0f} s.", "" if profile else f"Results are kept in {RESULTS}.")
    sys.exit(int(any(result.problem.startswith(FAILED) for result in session.results)))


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
    keys = [(one.name, kind) for one in CASES for kind in one.default_stores]
    if not (results := [latest[key] for key in keys if key in latest]):
        sys.exit("There are no results at full size to publish. Run `make bench` first.")
    page.rewrite(results, sessions)


def _choose(suites: tuple[Suite, ...], names: list[str] | None, kinds: list[Store] | None) -> list[tuple[Case, str]]:
    if unknown := set(names or ()) - {known.name for known in CASES}:
        sys.exit(f"There is no case named {', '.join(sorted(unknown))}. `python -m benchmarks list` shows them.")
    chosen = [
        (one, kind)
        for one in CASES
        if (not suites or one.suite in suites) and (not names or one.name in names)
        for kind in one.stores
        if kind in (kinds or one.default_stores)
    ]
    return chosen or sys.exit("No case fits these options. `python -m benchmarks list` shows the cases and stores.")


def _result_of(case: Case, store: str, stores: Stores, session: Session, *, rounds: int, profile: bool) -> Result:
    """Whatever goes wrong becomes the result's problem, so that the other cases still run."""
    result = Result(case.suite, case.name, store)
    try:
        if isinstance(case, probes.Probe):
            for figure in probes.measure(case, store, stores, scale=session.scale, profile=profile):
                result.figures.append(figure)
        else:
            result.comparison = comparisons.compare(
                case, store, stores, scale=session.scale, rounds=rounds, fanin_only=session.fanin_only, profile=profile
            )
    except Unavailable as error:
        result.problem = f"was skipped: {error}"
    except Exception as error:
        if not isinstance(error, Failed | WrongWork):
            traceback.print_exc()
        result.problem = f"{FAILED}: {error}"
    return result


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped then too.
    app()
