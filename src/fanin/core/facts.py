"""What is known about a run. Applying its records builds this, and makes no decision."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from fanin.core import records as r
from fanin.core.payload import Payload
from fanin.core.records import Failure, Record
from fanin.core.status import (
    BLOCKED,
    CANCELLED,
    DONE,
    FAILED,
    MAY_FOLLOW,
    NAMES,
    PENDING,
    RUNNING,
    SKIPPED,
    UNDONE,
    WAITING,
)
from fanin.definition.plan import Plan

MAX_HISTORY = 100


class Detail:
    """What sets a node apart from one that simply ran. Most nodes have none."""

    failure: Failure | None = None
    reason: str | None = None
    declined = False
    """Whether it was skipped by its own `when`."""
    wake_at: float | None = None
    first_start = 0.0
    spent = 0
    """Failed attempts before the current one."""
    retries = 0
    """Like `spent`, but with those that `RetryAfter` ended."""
    crashes = 0
    interrupted = False
    generation = 0
    """How many times it has been reset after a success."""
    gates: Sequence[str] = ()

    def __init__(self) -> None:
        self.history: list[tuple[float, float, Failure | None]] = []
        """The latest attempts before the current one, as (start, end, failure)."""
        self.logs: list[tuple[float, int, str]] = []
        self.children: dict[str, None] = {}


NO_DETAIL = Detail()


class Facts:
    __slots__ = ("__dict__", "details", "finished", "plan", "results", "started", "status")

    cancelled = False
    filtered = False
    abort: Failure | None = None
    deadline: float | None = None
    input: Sequence[Any] = ()
    """Holds the input once a worker has converted it."""
    resumes = 0
    resume_token: str | None = None
    has_writes = False

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        size = plan.size
        self.status = [PENDING] * size
        self.results: list[Any] = [None] * size
        self.started = [0.0] * size
        self.finished = [0.0] * size
        self.details: dict[int, Detail] = {}

    # Few runs need the rest, so each is made on first use.

    @cached_property
    def blamed(self) -> list[int]:
        return []

    @cached_property
    def parents(self) -> list[int]:
        """The step of each node that is not one."""
        return []

    @cached_property
    def items(self) -> dict[int, range]:
        return {}

    @cached_property
    def undos(self) -> dict[int, int]:
        return {}

    @cached_property
    def signals(self) -> dict[int, Any]:
        return {}

    @cached_property
    def offers(self) -> dict[int, Sequence[str]]:
        return {}

    @cached_property
    def awaiting(self) -> dict[int, set[str]]:
        """The child runs that each node waits for."""
        return {}

    @cached_property
    def payload(self) -> Payload:
        return Payload(self.plan)

    def step_of(self, node: int) -> int:
        return node if node < self.plan.size else self.parents[node - self.plan.size]

    def is_undo(self, node: int) -> bool:
        return node >= self.plan.size and self.undos.get(self.step_of(node)) == node

    def item_index(self, node: int) -> int | None:
        if node < self.plan.size or node not in (items := self.items.get(self.step_of(node), range(0))):
            return None
        return node - items.start

    def label(self, node: int) -> str:
        name = self.plan.names[self.step_of(node)]
        if node < self.plan.size:
            return name
        return f"{name} (undo)" if self.is_undo(node) else f"{name}[{self.item_index(node)}]"

    def detail(self, node: int) -> Detail:
        return self.details.get(node, NO_DETAIL)

    def replay(self, records: Iterable[Record]) -> None:
        status = self.status
        for kind, node, time, data in records:
            if kind == r.START and status[node] == PENDING:
                status[node] = RUNNING
                self.started[node] = time
            elif kind == r.DONE and status[node] == RUNNING:
                status[node] = DONE
                self.results[node] = data
                self.finished[node] = time
            else:
                self.apply(kind, node, time, data)

    def apply(self, kind: int, node: int, time: float, data: Any) -> None:
        match kind:
            case r.START:
                self._begin(node, RUNNING, time)
            case r.DONE:
                self._move(node, DONE)
                self.results[node], self.finished[node] = data, time
            case r.WRITES:
                self.has_writes = True
                self.payload.add(node, self.step_of(node), data)
            case r.FAIL:
                self._end(node, FAILED, time).failure = data
            case r.RETRY:
                detail = self._shelve(node, WAITING, time, data[0])
                detail.failure, detail.wake_at = data[:2]
                detail.spent += data[2]
                detail.retries += 1
            case r.WAIT:
                self._begin(node, WAITING, time)
                self._own_detail(node).wake_at = data
            case r.WAKE:
                self._move(node, PENDING)
            case r.SKIP:
                detail = self._end(node, SKIPPED, time)
                detail.reason, detail.declined = data
            case r.BLOCK | r.DROP:
                self._end(node, BLOCKED if kind == r.BLOCK else CANCELLED, time).reason = data
            case r.INTERRUPT:
                self._interrupt(node, time, data)
            case r.EXPAND:
                self._begin(node, RUNNING, time)
                self.items[node] = self._add_nodes(node, data)
            case r.UNDO:
                self.undos[node] = self._add_nodes(node, 1).start
            case r.UNDONE:
                self._move(node, UNDONE)
            case r.BLAME:
                self.blamed.append(node)
            case r.SIGNAL:
                self.signals[node] = data
            case r.OFFER if data is None:
                del self.offers[node]
                if node in self.details:
                    self.details[node].gates = ()
            case r.OFFER:
                self.offers[node] = data
            case r.GATE:
                self._own_detail(node).gates = data
            case r.CHILD:
                self._child(node, *data)
            case r.LOG:
                self._own_detail(node).logs.append((time, data[0], data[1]))
            case r.CANCEL:
                self.cancelled = True
            case r.DEADLINE:
                self.deadline = data
            case r.ABORT:
                self.abort = data
            case r.INPUT:
                self.input = (data,)
            case r.FILTER:
                self.filtered = True
            case r.RESUME:
                self._resume(*data)
            case _ if kind != r.ORIGIN:
                raise ValueError(f"unknown record kind {kind}")

    def _own_detail(self, node: int) -> Detail:
        return self.details.get(node) or self.details.setdefault(node, Detail())

    def _move(self, node: int, status: int) -> None:
        if status not in MAY_FOLLOW.get(self.status[node], ()):
            raise ValueError(f'"{self.label(node)}" cannot go from {NAMES[self.status[node]]} to {NAMES[status]}')
        self.status[node] = status

    def _begin(self, node: int, status: int, time: float) -> None:
        self._move(node, status)
        self.started[node] = time

    def _end(self, node: int, status: int, time: float) -> Detail:
        self._move(node, status)
        self.finished[node] = time
        return self._own_detail(node)

    def _shelve(self, node: int, status: int, time: float, failure: Failure | None) -> Detail:
        """Move the current attempt into the node's history."""
        self._move(node, status)
        detail = self._own_detail(node)
        detail.first_start = detail.first_start or self.started[node]
        detail.history.append((self.started[node], time, failure))
        del detail.history[:-MAX_HISTORY]
        self.started[node] = 0.0
        return detail

    def _interrupt(self, node: int, time: float, cause: str) -> None:
        if cause == r.UNLAUNCHED:
            self.started[node] = 0.0
            if self.status[node] == RUNNING:
                self.status[node] = PENDING
            return
        lost = ("WorkerLost", "its worker died" if cause == r.CRASH else "its worker stopped", "")
        detail = self._shelve(node, PENDING, time, lost)
        detail.interrupted = True
        detail.crashes += cause == r.CRASH

    def _add_nodes(self, step: int, count: int) -> range:
        first = len(self.status)
        self.parents += [step] * count
        self.status += [PENDING] * count
        self.results += [None] * count
        self.started += [0.0] * count
        self.finished += [0.0] * count
        return range(first, first + count)

    def _child(self, node: int, child: str, waits: bool) -> None:
        self._own_detail(node).children[child] = None
        awaited = self.awaiting.setdefault(node, set())
        (awaited.add if waits else awaited.discard)(child)
        if not awaited:
            del self.awaiting[node]

    def _resume(self, token: str | None, steps: Sequence[int], kept_maps: Sequence[int]) -> None:
        self.resumes += 1
        self.resume_token = token
        self.cancelled = self.filtered = False
        self.abort = self.deadline = None
        for forgotten in (self.blamed, self.undos, self.offers, self.awaiting):
            forgotten.clear()
        for step in steps:
            if self.status[step] in (DONE, UNDONE):
                self.signals.pop(step, None)
            items = self.items.pop(step, None)
            self._reset(step, succeeded=bool(items) or self.status[step] in (DONE, UNDONE))
        for step in kept_maps:
            self.status[step], self.finished[step] = RUNNING, 0.0
            self._own_detail(step).failure = self._own_detail(step).reason = None
            for item in self.items[step]:
                if self.status[item] != DONE:
                    self._reset(item, succeeded=False)
        if self.has_writes:
            self.payload = self.payload.without(set(steps))

    def _reset(self, node: int, *, succeeded: bool) -> None:
        old = self.detail(node)
        self.details[node] = new = Detail()
        new.generation = old.generation + succeeded
        new.history, new.logs, new.children = old.history.copy(), old.logs.copy(), old.children.copy()
        if self.started[node]:
            failure = old.failure if self.status[node] == FAILED else None
            new.history.append((self.started[node], self.finished[node], failure))
        self.status[node], self.results[node] = PENDING, None
        self.started[node] = self.finished[node] = 0.0
