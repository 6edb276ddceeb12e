"""Why a step or a run is where it is, in words."""

from collections.abc import Mapping, Sequence

from fanin.core.facts import Facts
from fanin.core.status import DONE, FAILED, PENDING, RUNNING, WAITING
from fanin.definition.names import listed
from fanin.runtime.clock import moment_text
from fanin.runtime.execution.needs import describe_holder, describe_limit

type Holders = Mapping[str, Sequence[str]]


def step_reason(facts: Facts, node: int, holders: Holders, hindrance: str | None = None) -> str | None:
    """`hindrance` is what holds back the whole run, if anything does."""
    status, detail, shape = facts.status[node], facts.detail(node), facts.plan.shape
    if status == PENDING:
        return _pending_reason(facts, node, holders, hindrance)
    if status == WAITING:
        due = None if detail.wake_at is None else moment_text(detail.wake_at)
        if node in shape.signals:
            return f'waiting for the signal "{facts.label(node)}"' + (f" until {due}" if due else "")
        return f"sleeping until {due}" if node in shape.sleeps else f"waiting to retry at {due}"
    if status == RUNNING and node in facts.awaiting:
        return f"waiting for the child run {listed(sorted(facts.awaiting[node]), 3)}"
    if node in facts.items and status in (RUNNING, FAILED):
        return _map_reason(facts, node, holders)
    if status == DONE and node in facts.undos:
        return "its undo failed" if facts.status[facts.undos[node]] == FAILED else "its undo is under way"
    return detail.reason


def run_reason(facts: Facts, holders: Holders) -> str | None:
    """For a running run in which nothing runs: what the first of its steps that could move is waiting for."""
    plan, status = facts.plan, facts.status
    if facts.cancelled:
        return "being cancelled"
    first = None
    for step in range(plan.size):
        if status[step] < DONE and all(status[source] >= DONE for source in plan.waits[step]):
            if status[step] == RUNNING and not step_reason(facts, step, holders):
                return None
            first = step if first is None else first
    return None if first is None else f'"{plan.names[first]}" is {step_reason(facts, first, holders)}'


def _pending_reason(facts: Facts, node: int, holders: Holders, hindrance: str | None) -> str:
    plan = facts.plan
    if node < plan.size and (unended := [plan.names[step] for step in plan.waits[node] if facts.status[step] < DONE]):
        return f"waiting for {listed(unended)}"
    keys = facts.detail(node).gates
    if node in facts.offers and not keys:
        return f'waiting for a worker on the queue "{facts.offers[node][1]}"'
    if node in plan.cleanup and (facts.cancelled or facts.blamed or facts.abort):
        return "waiting for other steps to stop or be undone"
    if node in plan.cleanup and plan.undoable and _work_remains(facts):
        return "waiting for the other steps to end, since undos come before clean-up"
    if hindrance:
        return hindrance
    if not keys and not facts.is_undo(node):
        keys = facts.detail(facts.step_of(node)).gates
    if not keys:
        return "waiting for a slot on a worker"
    reason = f"waiting for {' and '.join(map(describe_limit, keys))}"
    if held := list(dict.fromkeys(holder for key in keys for holder in holders.get(key, ()))):
        more = f" and {len(held) - 3:,} more" if len(held) > 3 else ""
        reason += f", held by {', '.join(map(describe_holder, held[:3]))}{more}"
    return reason


def _work_remains(facts: Facts) -> bool:
    return any(facts.status[step] < DONE for step in range(facts.plan.size) if step not in facts.plan.cleanup)


def _map_reason(facts: Facts, step: int, holders: Holders) -> str | None:
    nodes = facts.items[step]
    statuses = facts.status[nodes.start : nodes.stop]
    if facts.status[step] == FAILED:
        failed = statuses.count(FAILED)
        return f"item {statuses.index(FAILED)} failed" + (f", and {failed - 1:,} more" if failed > 1 else "")
    if RUNNING in statuses:
        return None
    waiting = next((statuses.index(status) for status in (PENDING, WAITING) if status in statuses), None)
    return None if waiting is None else step_reason(facts, nodes[waiting], holders)
