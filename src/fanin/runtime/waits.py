"""What a step or a run is waiting for, or why it is where it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from fanin.core.facts import Facts
from fanin.core.status import DONE, FAILED, PENDING, RUNNING, WAITING
from fanin.definition.names import listed
from fanin.runtime.clock import moment, moment_text
from fanin.runtime.execution.needs import describe_holder, describe_limit

type Holders = Mapping[str, Sequence[str]]


class WaitKind(StrEnum):
    STEPS = "steps"
    SLOT = "slot"
    QUEUE = "queue"
    LIMIT = "limit"
    RETRY = "retry"
    TIMER = "timer"
    SIGNAL = "signal"
    CHILD = "child"
    # The rest hold back a whole run.
    START = "start"
    WORKER = "worker"
    HANDLER = "handler"
    CANCEL = "cancel"


@dataclass(frozen=True, slots=True)
class Wait:
    """`reason` is for people and may be reworded. Programs read the other fields."""

    kind: WaitKind
    reason: str
    step: str | None = None
    """In a run's wait, the step that it is about."""
    until: datetime | None = None

    def to_dict(self) -> dict[str, str | None]:
        return {"kind": self.kind.value, "step": self.step, "until": self.until.isoformat() if self.until else None}


BEING_CANCELLED = Wait(WaitKind.CANCEL, "being cancelled")
_FOR_A_SLOT = Wait(WaitKind.SLOT, "waiting for a slot on a worker")


def step_wait(facts: Facts, node: int, holders: Holders, hindrance: Wait | None = None) -> Wait | None:
    """`hindrance` is what holds back the whole run, if anything does."""
    status = facts.status[node]
    if status == PENDING:
        return _turn_wait(facts, node) or hindrance or _room_wait(facts, node, holders)
    if status == WAITING:
        return _timed_wait(facts, node)
    if status != RUNNING:
        return None
    if node in facts.awaiting:
        return Wait(WaitKind.CHILD, f"waiting for the child run {listed(sorted(facts.awaiting[node]), 3)}")
    return _map_wait(facts, facts.items[node], holders) if node in facts.items else None


def run_wait(facts: Facts, holders: Holders) -> Wait | None:
    """For a running run in which nothing runs: what the first of its steps that could move is waiting for."""
    plan, status = facts.plan, facts.status
    if facts.cancelled:
        return BEING_CANCELLED
    first = None
    for step, name in enumerate(plan.names):
        if status[step] >= DONE or (first and status[step] != RUNNING):
            continue
        if all(status[source] >= DONE for source in plan.waits[step]):
            if (wait := step_wait(facts, step, holders)) is None:
                return None
            first = first or replace(wait, reason=f'"{name}" is {wait.reason}', step=name)
    return first


def end_reason(facts: Facts, node: int) -> str | None:
    """What there is to say of a node that waits for nothing."""
    status = facts.status[node]
    if status == FAILED and (items := facts.items.get(node)):
        statuses = facts.status[items.start : items.stop]
        others = statuses.count(FAILED) - 1
        return f"item {statuses.index(FAILED)} failed" + (f", and {others:,} more" if others else "")
    if status == DONE and node in facts.undos:
        return "its undo failed" if facts.status[facts.undos[node]] == FAILED else "its undo is under way"
    return facts.detail(node).reason


def _turn_wait(facts: Facts, node: int) -> Wait | None:
    """What a pending node waits for before it asks for room on this worker."""
    plan = facts.plan
    if node < plan.size and (unended := [plan.names[step] for step in plan.waits[node] if facts.status[step] < DONE]):
        return Wait(WaitKind.STEPS, f"waiting for {listed(unended)}")
    if node in facts.offers and not facts.detail(node).gates:
        return Wait(WaitKind.QUEUE, f'waiting for a worker on the queue "{facts.offers[node][1]}"')
    if node not in plan.cleanup:
        return None
    if facts.cancelled or facts.blamed or facts.abort:
        return Wait(WaitKind.STEPS, "waiting for other steps to stop or be undone")
    if plan.undoable and any(facts.status[step] < DONE for step in range(plan.size) if step not in plan.cleanup):
        return Wait(WaitKind.STEPS, "waiting for the other steps to end, since undos come before clean-up")
    return None


def _room_wait(facts: Facts, node: int, holders: Holders) -> Wait:
    keys = facts.detail(node).gates
    if not keys and not facts.is_undo(node):
        keys = facts.detail(facts.step_of(node)).gates
    if not keys:
        return _FOR_A_SLOT
    reason = f"waiting for {' and '.join(map(describe_limit, keys))}"
    if held := list(dict.fromkeys(holder for key in keys for holder in holders.get(key, ()))):
        more = f" and {len(held) - 3:,} more" if len(held) > 3 else ""
        reason += f", held by {', '.join(map(describe_holder, held[:3]))}{more}"
    return Wait(WaitKind.LIMIT, reason)


def _timed_wait(facts: Facts, node: int) -> Wait:
    shape, wake_at = facts.plan.shape, facts.detail(node).wake_at
    due = None if wake_at is None else moment_text(wake_at)
    if node in shape.signals:
        kind, reason = WaitKind.SIGNAL, f'waiting for the signal "{facts.label(node)}"'
        reason += f" until {due}" if due else ""
    elif node in shape.sleeps:
        kind, reason = WaitKind.TIMER, f"sleeping until {due}"
    else:
        kind, reason = WaitKind.RETRY, f"waiting to retry at {due}"
    return Wait(kind, reason, until=moment(wake_at))


def _map_wait(facts: Facts, items: range, holders: Holders) -> Wait | None:
    statuses = facts.status[items.start : items.stop]
    if RUNNING in statuses:
        return None
    place = next((statuses.index(status) for status in (PENDING, WAITING) if status in statuses), None)
    return None if place is None else step_wait(facts, items[place], holders)
