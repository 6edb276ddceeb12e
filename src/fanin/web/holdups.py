"""What a running run is waiting for, and whether a person has to act."""

from collections.abc import Container
from datetime import UTC, datetime
from typing import Any

from fanin import RunState, StepState, StepStatus

URGENCY = ("worker", "retry", "signal", "slot", "running", "timer")
"""The kinds of hold-up, those most likely to need a person first."""


def holdup_of(state: RunState, silent_workers: Container[str] = ()) -> dict[str, Any] | None:
    """The kind, the step to look at, since when, and a sentence. `None` for a run that has ended."""
    if state.status != "running":
        return None
    steps = list(state.steps.values())
    underway = [step for step in steps if step.status in (StepStatus.RUNNING, StepStatus.WAITING)]
    step = min(underway, key=lambda step: (URGENCY.index(_kind(step)), step.started_at or _NEVER), default=None)
    reason = state.reason
    if state.worker is not None and state.worker in silent_workers:
        kind, reason = "worker", f"its worker {state.worker} has gone silent, and no other has taken over"
    elif reason and reason.startswith(("no worker", "waiting for a worker: none")):
        kind = "worker"
    elif step is None:
        kind = "timer" if reason and reason.startswith("starts at") else "slot"
    else:
        kind = _kind(step)
        if reason != "being cancelled":
            reason = _sentence(step, kind)
    moved = max((step.finished_at for step in steps if step.finished_at), default=state.created_at)
    since = (step and step.started_at) or moved
    return {"kind": kind, "step": step and step.name, "since": since.isoformat(), "reason": reason}


_NEVER = datetime.max.replace(tzinfo=UTC)


def _kind(step: StepState) -> str:
    if step.status is StepStatus.WAITING:
        return {"wait": "signal", "sleep": "timer"}.get(step.kind, "retry")
    return "running"


def _sentence(step: StepState, kind: str) -> str:
    if kind == "retry" and step.error:
        return f'"{step.name}" is {step.reason}, after attempt {step.attempts} raised {step.error!s:.200}'
    return f'"{step.name}" is {step.reason or "running"}'
