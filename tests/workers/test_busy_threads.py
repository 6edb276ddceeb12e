"""Plain `def` steps that compute compete with the heartbeat for the GIL."""

import sys
import threading
import time

from tests.support.waiting import until
from tests.workers.watching import completed, mapping


async def test_threads_get_short_turns_only_while_heartbeats_are_late(crew):
    usual, everyone, done = sys.getswitchinterval(), threading.Barrier(30), threading.Event()

    def compute(ctx, item):
        everyone.wait()
        gives_up = time.monotonic() + 30
        while not done.is_set() and time.monotonic() < gives_up:
            if sys.getswitchinterval() < usual:
                done.set()

    engine = await crew.worker(mapping(compute, range(everyone.parties)))
    await completed([await engine.start("mapping")])
    assert done.is_set()
    await until(lambda: sys.getswitchinterval() == usual)
