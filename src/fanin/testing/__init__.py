"""For testing workflows: virtual time, replaced handlers, and a run on `memory://` in one call."""

from fanin.testing.loop import VirtualLoop, virtual_time
from fanin.testing.replacing import replace
from fanin.testing.running import later, run, run_sync

__all__ = ["VirtualLoop", "later", "replace", "run", "run_sync", "virtual_time"]
