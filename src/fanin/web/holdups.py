"""What a running run is waiting for, and whether a person has to act."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from fanin import RunState, StepState, StepStatus, Wait, WaitKind

URGENCY = ("worker", "retry", "slow", "signal", "slot", "running", "timer")
"""The kinds of hold-up, those most likely to need a person first."""

_KINDS = {
    WaitKind.WORKER: "worker",
    WaitKind.HANDLER: "worker",
    WaitKind.RETRY: "retry",
    WaitKind.SIGNAL: "signal",
    WaitKind.CHILD: "running",
    WaitKind.TIMER: "timer",
    WaitKind.START: "timer",
}
"""Any other wait is for a turn, which counts as `slot`."""
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(slots=True)
class Holdup:
    kind: str
    step: str | None
    """The step to look at."""
    since: datetime
    reason: str | None
    wait: dict[str, Any] | None = None


def holdup_of(state: RunState, silent_workers: Container[str] = ()) -> Holdup | None:
    """`None` for a run that has ended."""
    if state.status != "running":
        return None
    steps, wait = list(state.steps.values()), state.wait
    suspects = (step for step in steps if _is_underway(step) or (wait and wait.step == step.name))
    step = min(suspects, key=lambda step: (URGENCY.index(_step_kind(step)), step.started_at or _NEVER), default=None)
    if state.worker is not None and state.worker in silent_workers:
        wait = Wait(WaitKind.WORKER, f"its worker {state.worker} has gone silent, and no other has taken over")
    kind, reason = _kind(wait) if wait else "slot", wait.reason if wait else None
    if step and kind != "worker":
        kind = _step_kind(step)
        if not (wait and wait.kind is WaitKind.CANCEL):
            wait, reason = _acting(step).wait, _sentence(step, kind)
    moved = max((step.finished_at for step in steps if step.finished_at), default=state.created_at)
    since = (step and step.started_at) or moved
    return Holdup(kind, step.name if step else None, since, reason, wait.to_dict() if wait else None)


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


def _kind(wait: Wait) -> str:
    return _KINDS.get(wait.kind, "slot")


def _step_kind(step: StepState) -> str:
    return _kind(wait) if (wait := _acting(step).wait) else "running"


def _sentence(step: StepState, kind: str) -> str:
    if kind == "signal":
        return str(step.reason)
    acting = _acting(step)
    subject = f'the undo of "{step.name}"' if acting.kind == "undo" else f'"{acting.name}"'
    cause = (
        f", after attempt {acting.attempts} raised {acting.error!s:.200}" if kind == "retry" and acting.error else ""
    )
    return f"{subject} is {acting.reason or 'running'}{cause}"
