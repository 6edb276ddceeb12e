"""One step of a run, as of one moment."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, overload

from fanin.core import status as core
from fanin.runtime.clock import iso_text, moment
from fanin.runtime.failures import StepError
from fanin.runtime.json_form import as_json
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
        attempts = detail.spent + (1 if self._facts.started[self._node] else 0)
        return attempts or (1 if detail.first_start else 0)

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
        facts, node, detail, wait = self._facts, self._node, self._detail, self.wait
        is_special = node in facts.details or node in facts.items or node in facts.undos
        data: dict[str, Any] = {
            "status": core.NAMES[facts.status[node]],
            "kind": self.kind,
            "attempts": self.attempts,
            "started_at": iso_text(detail.first_start or facts.started[node]),
            "finished_at": iso_text(facts.finished[node]),
            "error": as_json(self.error) if is_special else None,
            "reason": wait.reason if wait else end_reason(facts, node),
            "wait": wait.to_dict() if wait else None,
        }
        if results:
            data["result"] = as_json(self._result(plain=True))
        return data | self._extras() if is_special else data

    def _extras(self) -> dict[str, Any]:
        optional = {
            "crashes": self.crashes,
            "wake_at": self.wake_at,
            "history": self.history if self._detail.history else None,
            "logs": self.logs,
            "children": self.children,
        }
        extras = {key: as_json(value) for key, value in optional.items() if value}
        if self._node in self._facts.items:
            extras["items"] = {status.value: count for status, count in self.item_counts.items()}
        if undo := self.undo:
            extras["undo"] = undo.to_dict(results=False)
        return extras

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
