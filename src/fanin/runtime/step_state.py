"""One step of a run, as of one moment."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, overload

import msgspec

from fanin.core import status as core
from fanin.runtime.clock import moment
from fanin.runtime.failures import StepError, storable
from fanin.runtime.values.comparison import MAX_NESTING, parts_of
from fanin.runtime.waits import Wait, end_reason, step_wait

if TYPE_CHECKING:
    from fanin.runtime.state import RunState


class StepStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    BLOCKED = "blocked"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"
    UNDONE = "undone"


STATUSES = tuple(map(StepStatus, core.NAMES))


@dataclass(frozen=True, slots=True)
class AttemptState:
    started_at: datetime
    finished_at: datetime | None
    error: StepError | None


@dataclass(frozen=True, slots=True)
class LogLine:
    at: datetime
    level: str
    message: str


class StepState:
    """An item of a map and an undo have the same members as a step."""

    def __init__(self, run: RunState, node: int) -> None:
        self._run = run
        self._facts = run._view.facts
        self._node = node
        self._detail = self._facts.detail(node)

    def __repr__(self) -> str:
        return f"<step {self.name!r} {self.status}>"

    @property
    def name(self) -> str:
        return self._facts.label(self._node)

    @property
    def kind(self) -> str:
        """`step`, `map`, `sleep`, `wait`, `item` or `undo`."""
        if self._node < self._facts.plan.size:
            return self._facts.plan.shape.kind(self._node)
        return "undo" if self._facts.is_undo(self._node) else "item"

    @property
    def status(self) -> StepStatus:
        return STATUSES[self._facts.status[self._node]]

    @property
    def attempts(self) -> int:
        detail = self._detail
        return max(detail.spent + bool(self._facts.started[self._node]), bool(detail.first_start))

    @property
    def crashes(self) -> int:
        return self._detail.crashes

    @property
    def started_at(self) -> datetime | None:
        """When its first attempt began."""
        return moment(self._detail.first_start or self._facts.started[self._node])

    @property
    def finished_at(self) -> datetime | None:
        return moment(self._facts.finished[self._node])

    @property
    def duration(self) -> float | None:
        """Seconds from its first start to its end."""
        start = self._detail.first_start or self._facts.started[self._node]
        end = self._facts.finished[self._node]
        return end - start if start and end else None

    @property
    def wake_at(self) -> datetime | None:
        """When a waiting step's retry, timer or timeout is due."""
        return moment(self._detail.wake_at) if self.status is StepStatus.WAITING else None

    @property
    def error(self) -> StepError | None:
        """Why it failed, or why it is being retried. A done step has one only if its undo failed."""
        if self.status in (StepStatus.DONE, StepStatus.UNDONE):
            return undo.error if (undo := self.undo) and undo.status is StepStatus.FAILED else None
        return StepError(*self._detail.failure) if self._detail.failure else None

    @property
    def wait(self) -> Wait | None:
        """What it waits for, unless it is at work or has ended."""
        return step_wait(self._facts, self._node, self._run._holders, self._run._hindrance)

    @property
    def reason(self) -> str | None:
        """Why it waits, or did not run."""
        return wait.reason if (wait := self.wait) else end_reason(self._facts, self._node)

    @property
    def result(self) -> Any:
        """What it returned, or `None` if it has not."""
        return self._result(plain=False)

    @property
    def history(self) -> list[AttemptState]:
        """Its latest attempts, including those before a crash or a resume."""
        facts, node = self._facts, self._node
        attempts = list(self._detail.history)
        if facts.started[node]:
            failure = self._detail.failure if self.status is StepStatus.FAILED else None
            attempts.append((facts.started[node], facts.finished[node], failure))
        return [
            AttemptState(datetime.fromtimestamp(start, UTC), moment(end), StepError(*failure) if failure else None)
            for start, end, failure in attempts
        ]

    @property
    def logs(self) -> list[LogLine]:
        return [
            LogLine(datetime.fromtimestamp(at, UTC), logging.getLevelName(level), text)
            for at, level, text in self._detail.logs
        ]

    @property
    def children(self) -> list[str]:
        """The ids of the runs that it, or its items, started with `ctx.run`."""
        facts = self._facts
        details = (facts.details[item] for item in facts.items.get(self._node, ()) if item in facts.details)
        return [child for detail in (self._detail, *details) for child in detail.children]

    @property
    def items(self) -> Sequence[StepState]:
        return Items(self._run, self._facts.items.get(self._node, range(0)))

    @property
    def item_counts(self) -> dict[StepStatus, int]:
        nodes = self._facts.items.get(self._node, range(0))
        counts = Counter(self._facts.status[nodes.start : nodes.stop])
        return {STATUSES[status]: count for status, count in sorted(counts.items())}

    def items_with(self, status: StepStatus | str) -> Sequence[StepState]:
        wanted, statuses = STATUSES.index(StepStatus(status)), self._facts.status
        return Items(self._run, [item for item in self._facts.items.get(self._node, ()) if statuses[item] == wanted])

    @property
    def undo(self) -> StepState | None:
        """Its undo, once that has been called for."""
        node = self._facts.undos.get(self._node)
        return None if node is None else StepState(self._run, node)

    def to_dict(self, *, results: bool = True) -> dict[str, Any]:
        """Plain JSON data. What only some steps have is left out of the others."""
        started, finished, error = self.started_at, self.finished_at, self.error
        data: dict[str, Any] = {
            "status": self.status.value,
            "kind": self.kind,
            "attempts": self.attempts,
            "started_at": started and started.isoformat(),
            "finished_at": finished and finished.isoformat(),
            "error": error and as_json(error),
            "reason": self.reason,
            "wait": self.wait.to_dict() if self.wait else None,
        }
        if results:
            data["result"] = as_json(self._result(plain=True))
        if self._node in self._facts.items:
            data["items"] = {status.value: count for status, count in self.item_counts.items()}
        if self._node in self._facts.details or "items" in data:
            history = self.history if self._detail.history else None
            extras = {"crashes": self.crashes, "wake_at": self.wake_at, "history": history, "logs": self.logs}
            data |= as_json({key: value for key, value in (extras | {"children": self.children}).items() if value})
        if undo := self.undo:
            data["undo"] = undo.to_dict(results=False)
        return data

    def _result(self, *, plain: bool) -> Any:
        view, node = self._run._view, self._node
        if self._facts.status[node] not in (core.DONE, core.UNDONE):
            return None
        if node < self._facts.plan.size:
            return view.result(node, undone=True, plain=plain)
        values, held = view.program.values, self._facts.results[node]
        return values.plain(held) if plain else values.result(self._facts.step_of(node), held)


class Items(Sequence[StepState]):
    """A map may have a million, so each is made when it is asked for."""

    def __init__(self, run: RunState, nodes: Sequence[int]) -> None:
        self._run = run
        self._nodes = nodes

    def __len__(self) -> int:
        return len(self._nodes)

    @overload
    def __getitem__(self, index: int) -> StepState: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[StepState]: ...
    def __getitem__(self, index: int | slice) -> StepState | Sequence[StepState]:
        if isinstance(index, slice):
            return Items(self._run, self._nodes[index])
        return StepState(self._run, self._nodes[index])


def as_json(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Any value as what `json.dumps` takes strictly. What has no such form is shown as text."""
    if value is None or type(value) in (int, bool):
        return value
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if len(within) > MAX_NESTING or id(value) in within:
        return "..."
    within = (*within, id(value))
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(part, within) for part in value]
    if (parts := value.items() if isinstance(value, Mapping) else parts_of(value)) is not None:
        return {str(as_json(key)): as_json(part, within) for key, part in parts if part is not value}
    try:
        return msgspec.to_builtins(value)
    except TypeError:
        return storable(repr(value), 2000)
