"""Whether a run with no attempt on its worker should wait in the store instead, and in which lane."""

from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.execution.needs import describe_limit
from fanin.runtime.failures import storable
from fanin.runtime.state import RunState
from fanin.runtime.view import View
from fanin.stores.batch import NOW, RUNNING, Leave

PARK_AFTER = 2.0
"""A run with nothing to do for longer than this leaves its worker's memory."""
_LARGE_RUN = 2**18
"""Bytes of journal that are too many to read again for each short wait."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


def parking_of(run: OwnedRun, now: float) -> Leave | None:
    """`None` if the run stays."""
    worker, fingerprint = run.worker, run.program.fingerprint
    if run.queued and worker.draining:
        return Leave(RUNNING, run.lane, fingerprint, NOW)
    if run.queued:
        return _behind_limits(run, now) if run.gated and run.waits_at else None
    wake_at = run.next_wake()
    soon = run.facts.offers or (wake_at is not None and wake_at - now <= PARK_AFTER)
    stays = worker.own_only or (soon and (worker.load <= worker.most_runs or run.size > _LARGE_RUN))
    if stays and not worker.draining:
        return None
    note = RunState(View(run.facts, run.program, run.origin), RUNNING, None).reason or ""
    return Leave(RUNNING, run.lane, fingerprint, wake_at, note=storable(note, 300))


def _behind_limits(run: OwnedRun, now: float) -> Leave | None:
    """A run that waits only for limits does so in the store, if too many wait here."""
    worker, program, gates = run.worker, run.program, run.waits_at
    if worker.own_only or run.size > _LARGE_RUN or sum(gate.runs[run] for gate in gates) < run.queued:
        return None
    gate, wake_at = next(iter(gates)), run.next_wake()
    note = f"waiting for {describe_limit(gate.need.key)}"
    # A run in a side lane is not woken by a timer or by mail.
    needs_waking = wake_at is not None or run.facts.offers or program.plan.shape.signals
    if len(gates) == 1 and not needs_waking and (lane := worker.intake.lanes.for_overflow(gate, run)):
        return Leave(RUNNING, lane, program.fingerprint, NOW, note=note)
    # The tail of one long line goes first, which leaves room for urgent runs and for those that wait at other gates.
    urgent = run.origin.priority > next(iter(gate.runs)).origin.priority
    in_long_line = len(gate.runs) > worker.most_runs and not urgent
    if worker.load <= (4 if in_long_line else 5) * worker.most_runs:
        return None
    # With no lane to wait in, the run looks again, ever less often.
    pause = min(max((now - run.origin.created_at) / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)
    expiry = min(gate.timer.when() - worker.link.loop.time() if gate.timer else 0.0 for gate in gates)
    again = now + max(pause, expiry)
    return Leave(RUNNING, run.lane, program.fingerprint, min(again, wake_at or again), note=note)
