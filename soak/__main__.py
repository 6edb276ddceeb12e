"""`python -m soak`: run the soaks, each on a store of its own, and print what they found."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from soak.faults import CUT, DRAIN, KILL, PAUSE, RESTART
from soak.trial import LOADS, Trial

STORES = ["sqlite", "redis", "postgres"]


def trials(load, store, size, seed):
    """Without faults and then with them. The faults grow with the size: these counts are for 10,000."""
    of_a_server = {} if store == "sqlite" else {RESTART: 5, CUT: 20}
    faults = {
        "diamonds": {KILL: 20, PAUSE: 5, **of_a_server} if of_a_server else {KILL: 200},
        "triggers": {KILL: 20},
        "sagas": {KILL: 20, DRAIN: 10, PAUSE: 5, **of_a_server},
    }[load]
    rounds = [fault for fault, count in faults.items() for _ in range(max(count * size // 10_000, 1))]
    size = size if load == "diamonds" else size // 5
    return Trial(load, store, size, [], seed), Trial(load, store, size, rounds, seed)


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--store", choices=STORES, action="append", help="may be repeated (default: all)")
    parser.add_argument("--load", choices=LOADS, action="append", help="may be repeated (default: all)")
    parser.add_argument("--faults", action=argparse.BooleanOptionalAction, help="only with, or only without")
    parser.add_argument(
        "--size", type=int, default=10_000, help="diamonds to run; there are a fifth as many events and sagas"
    )
    parser.add_argument("--seed", type=int, default=1, help="chooses the order of the faults and when each strikes")
    options = parser.parse_args()
    if options.size < 100:
        parser.error("--size must be 100 or more")
    failed = False
    for load in options.load or LOADS:
        for store in options.store or STORES:
            for trial in trials(load, store, options.size, options.seed):
                if options.faults in (None, bool(trial.faults)):
                    directory = Path(tempfile.mkdtemp(prefix="fanin-soak-"))
                    report = asyncio.run(trial.run(directory))
                    print(report, flush=True)
                    if report.problems:
                        failed = True
                        print(f"  The ledger and the logs are kept in {directory}", flush=True)
                    else:
                        shutil.rmtree(directory)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
