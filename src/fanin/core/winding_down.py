"""How a run ends: what is under way stops, done steps are undone, clean-up runs, and there is an outcome."""

from typing import TYPE_CHECKING

from fanin.core import records as r
from fanin.core.fanout import drop_items
from fanin.core.readiness import blocked_by
from fanin.core.status import DONE, PENDING, RUNNING
from fanin.core.unwinding import Unwinding

if TYPE_CHECKING:
    from fanin.core.machine import Machine


def stop(machine: Machine, now: float) -> None:
    """Start nothing new, and cancel what is under way, but for clean-up and steps that have an undo."""
    machine.outcome = None
    if machine.stopping:
        return
    machine.stopping, machine.smooth = True, False
    plan, status, reason = machine.plan, machine.status, stop_reason(machine)
    for step, cause in blocked_by(machine, machine.blamed):
        machine.end_with(r.BLOCK, step, now, cause)
    for step in range(plan.size):
        if status[step] >= DONE or step in plan.cleanup:
            continue
        if step in plan.undoable and step in machine.offers and status[step] == PENDING:
            machine.halts.append(step)
            machine.has_news = True
        elif step not in plan.undoable or not _has_begun(machine, step):
            if step in machine.items:
                machine.fanouts.pop(step, None)
                drop_items(machine, step, reason, now)
            else:
                machine.halt(step)
            machine.end_with(r.DROP, step, now, reason)


def stop_reason(machine: Machine) -> str:
    if machine.blamed and machine.plan.shape.fail_fast:
        return f'"{machine.plan.names[machine.blamed[0]]}" failed'
    return machine.abort[1] if machine.abort else "the run was cancelled"


def cleanup_must_wait(machine: Machine) -> bool:
    """Undos come before clean-up, so where there are any, it waits until they are over or cannot be needed."""
    if not machine.smooth and machine.lingering:
        return True
    if not machine.plan.undoable:
        return False
    unwinding = machine.unwinding
    return bool(machine.unfinished or (machine.doomed and (unwinding is None or unwinding.active)))


def wind_down(machine: Machine, now: float) -> bool:
    """All but clean-up has ended. Returns whether that left more to decide."""
    plan = machine.plan
    if plan.undoable and machine.doomed:
        if machine.unwinding is None and not machine.lingering:
            machine.unwinding = Unwinding(machine)
            _undo(machine, machine.unwinding, machine.unwinding.begin(), now)
        if machine.unwinding is None or machine.unwinding.active:
            return False
    if machine.unfinished_cleanup:
        if cleanup_must_wait(machine):
            return False
        machine.undecided += machine.held_cleanup
        machine.held_cleanup.clear()
        return bool(machine.undecided)
    machine.outcome = "cancelled" if machine.cancelled else "failed" if machine.doomed else "completed"
    machine.has_news = True
    return False


def undo_ended(machine: Machine, node: int, now: float) -> None:
    unwinding = machine.unwinding
    assert unwinding is not None
    unwinding.active -= 1
    if machine.status[node] == DONE:
        step = machine.step_of(node)
        machine.record(r.UNDONE, step, now)
        _undo(machine, unwinding, unwinding.after(step), now)


def _undo(machine: Machine, unwinding: Unwinding, steps: list[int], now: float) -> None:
    for step in steps:
        if step not in machine.undos:
            machine.record(r.UNDO, step, now)
        node = machine.undos[step]
        unwinding.active += machine.status[node] < DONE
        if machine.status[node] == PENDING and node not in machine.offers:
            machine.ready.append(node)


def _has_begun(machine: Machine, step: int) -> bool:
    """Whether it is running, or was when its worker was lost."""
    return machine.status[step] == RUNNING or (machine.status[step] == PENDING and machine.detail(step).interrupted)
