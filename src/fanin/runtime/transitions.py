"""A journal read as a story: each change of status, in order."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from fanin.core import records
from fanin.core.facts import Facts
from fanin.core.records import Record
from fanin.runtime.failures import StepError
from fanin.runtime.json_form import as_json
from fanin.runtime.state import RunState, RunStatus
from fanin.runtime.step_state import STATUSES, StepStatus


class Transition(Struct, frozen=True):
    """A step, one item of it or its undo has a new status. With no `step`, the run has."""

    run_id: str
    step: str | None
    status: StepStatus | RunStatus
    at: datetime
    item: int | None = None
    undo: bool = False
    attempt: int = 0
    error: StepError | None = None
    reason: str | None = None
    items: int | None = None
    """For a map that has started: how many it has."""

    def to_dict(self) -> dict[str, Any]:
        return as_json(self)  # type: ignore[no-any-return]


def transitions(run_id: str, facts: Facts, news: Iterable[Record]) -> Iterator[Transition]:
    """Apply records to the facts, and tell what each changed."""
    for kind, node, time, data in news:
        before = None if node == records.RUN else facts.status[node]
        facts.apply(kind, node, time, data)
        if kind == records.RESUME:
            at = datetime.fromtimestamp(time, UTC)
            yield Transition(run_id, None, RunStatus.RUNNING, at, reason="resumed")
            yield from (_of_node(run_id, facts, step, time) for step in (*data[1], *data[2]))
        elif before is not None and facts.status[node] != before:
            yield _of_node(run_id, facts, node, time)


def final_transition(state: RunState) -> Transition:
    return Transition(state.id, None, state.status, state.ended_at or state.created_at, error=state.error)


def _of_node(run_id: str, facts: Facts, node: int, time: float) -> Transition:
    detail, status = facts.detail(node), STATUSES[facts.status[node]]
    failure = detail.failure if status in (StepStatus.FAILED, StepStatus.WAITING) else None
    items = facts.items.get(node)
    return Transition(
        run_id,
        facts.plan.names[facts.step_of(node)],
        status,
        datetime.fromtimestamp(time, UTC),
        facts.item_index(node),
        facts.is_undo(node),
        detail.spent + bool(facts.started[node]),
        StepError(*failure) if failure else None,
        detail.reason,
        None if items is None else len(items),
    )
