"""What a running run is waiting for, and whether a person has to act."""

from collections.abc import Container
from datetime import UTC, datetime
from typing import Any

from fanin import RunState, StepState, StepStatus

URGENCY = ("worker", "retry", "slow", "signal", "slot", "running", "timer")
"""The kinds of hold-up, those most likely to need a person first."""

_NEVER = datetime.max.replace(tzinfo=UTC)


def holdup_of(state: RunState, silent_workers: Container[str] = ()) -> dict[str, Any] | None:
    """The kind, the step to look at, since when, and a sentence. `None` for a run that has ended."""
    if state.status != "running":
        return None
    steps, reason = list(state.steps.values()), state.reason or ""
    suspects = (step for step in steps if _is_underway(step) or reason.startswith(f'"{step.name}" is '))
    step = min(suspects, key=lambda step: (URGENCY.index(_kind(step)), step.started_at or _NEVER), default=None)
    if state.worker is not None and state.worker in silent_workers:
        kind, reason = "worker", f"its worker {state.worker} has gone silent, and no other has taken over"
    elif reason.startswith(("no worker", "waiting for a worker: none")):
        kind = "worker"
    elif step is None:
        kind = "timer" if reason.startswith("starts at") else "slot"
    else:
        kind = _kind(step)
        if reason != "being cancelled":
            reason = _sentence(step, kind)
    moved = max((step.finished_at for step in steps if step.finished_at), default=state.created_at)
    since = (step and step.started_at) or moved
    return {"kind": kind, "step": step and step.name, "since": since.isoformat(), "reason": reason or None}


def _is_underway(step: StepState) -> bool:
    return _acting(step).status in (StepStatus.RUNNING, StepStatus.WAITING)


def _acting(step: StepState) -> StepState:
    """The step, unless its undo has taken over, or it is a map with nothing to do but wait for an item's retry."""
    if undo := step.undo:
        return undo
    if step.kind == "map" and step.status is StepStatus.RUNNING:
        counts = step.item_counts
        if StepStatus.WAITING in counts and StepStatus.RUNNING not in counts:
            return step.items_with(StepStatus.WAITING)[0]
    return step


def _kind(step: StepState) -> str:
    step = _acting(step)
    if step.status is StepStatus.WAITING:
        return {"wait": "signal", "sleep": "timer"}.get(step.kind, "retry")
    return "slot" if step.status is StepStatus.PENDING else "running"


def _sentence(step: StepState, kind: str) -> str:
    if kind == "signal":
        return str(step.reason)
    acting = _acting(step)
    subject = f'the undo of "{step.name}"' if acting.kind == "undo" else f'"{acting.name}"'
    cause = (
        f", after attempt {acting.attempts} raised {acting.error!s:.200}" if kind == "retry" and acting.error else ""
    )
    return f"{subject} is {acting.reason or 'running'}{cause}"
