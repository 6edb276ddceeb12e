"""Where the time of a block goes."""

import cProfile
import pstats
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def profiled(wanted: bool) -> Iterator[None]:
    if not wanted:
        yield
        return
    with cProfile.Profile() as profile:
        yield
    pstats.Stats(profile, stream=sys.stderr).strip_dirs().sort_stats("tottime").print_stats(35)
