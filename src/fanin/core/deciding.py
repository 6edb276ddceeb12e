"""What becomes of a step once everything that it waits for has ended."""

from typing import TYPE_CHECKING, Any

from fanin.core import records as r
from fanin.core.fanout import fan_out
from fanin.core.readiness import refusal
from fanin.core.status import FAILED
from fanin.core.winding_down import cleanup_must_wait
from fanin.definition.plan import ON_FAILURE

if TYPE_CHECKING:
    from fanin.core.machine import Machine


def decide(machine: Machine, step: int, now: float) -> None:
    plan = machine.plan
    if step in plan.cleanup and cleanup_must_wait(machine):
        machine.held_cleanup.append(step)
    elif machine.detail(step).first_start:  # It was decided before a crash or a retry.
        machine.ready.append(step)
    elif refused := refusal(machine, step):
        kind, reason = refused
        _pass_over(machine, step, kind, reason if kind == r.BLOCK else (reason, False), now)
    elif step not in plan.conditional or (answer := machine.oracle.condition(step)) is True:
        _admit(machine, step, now)
    elif answer is False:
        _pass_over(machine, step, r.SKIP, ("its when= was false", True), now)
    else:
        _pass_over(machine, step, r.FAIL, answer, now)


def _pass_over(machine: Machine, step: int, kind: int, data: Any, now: float) -> None:
    """The step will not run, so it handles none of the failures that were routed to it."""
    plan = machine.plan
    machine.end_with(kind, step, now, data)
    for source, label in plan.routes.get(step, ()):
        if label == ON_FAILURE and machine.status[source] == FAILED and source not in plan.tolerated:
            machine.blame(source, now)


def _admit(machine: Machine, step: int, now: float) -> None:
    shape = machine.plan.shape
    if step in shape.maps:
        _expand(machine, step, now)
    elif step in shape.sleeps:
        _wait(machine, step, shape.sleeps[step], now)
    elif step in shape.signals:
        _wait(machine, step, shape.signals[step], now)
    else:
        machine.ready.append(step)


def _expand(machine: Machine, step: int, now: float) -> None:
    count = machine.oracle.item_count(step)
    if isinstance(count, int):
        machine.record(r.EXPAND, step, now, count)
        fan_out(machine, step, now)
    else:
        machine.end_with(r.FAIL, step, now, count)


def _wait(machine: Machine, step: int, duration: float | None, now: float) -> None:
    due = None if duration is None else now + duration
    machine.record(r.WAIT, step, now, due)
    if step in machine.signals:  # Its signal came early.
        machine.end_with(r.DONE, step, now, machine.signals[step])
    elif due is not None:
        machine.set_timer(due, step)
