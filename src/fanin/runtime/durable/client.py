"""Starting runs and reading them: what every engine can do, whether or not it has a worker."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched, pairwise
from typing import TYPE_CHECKING, Any

from fanin.core.facts import Facts
from fanin.definition.durations import Duration, checked_seconds
from fanin.definition.names import name_of, name_problem, priority_problem
from fanin.definition.workflow import Workflow, WorkflowRef
from fanin.errors import FaninError, InvalidInput, RunConflict
from fanin.runtime.durable.catalog import Catalog, Registration
from fanin.runtime.durable.journal import records_in, restore
from fanin.runtime.durable.link import Link, log
from fanin.runtime.durable.observer import Observer
from fanin.runtime.durable.orders import Order, Receipt
from fanin.runtime.durable.registry import Registry
from fanin.runtime.durable.run import Run
from fanin.runtime.durable.starts import Start, given_digest, held_input, is_repeat
from fanin.runtime.durable.steering import resume
from fanin.runtime.durable.subscriptions import starts_for
from fanin.runtime.durable.together import Together
from fanin.runtime.durable.waiters import Waiters, unknown_run
from fanin.runtime.durable.writer import MAX_BATCH_BYTES, MAX_STARTS, JournalWriter
from fanin.runtime.execution.children import ChildCall, restart_points
from fanin.runtime.execution.effects import publication
from fanin.runtime.origin import Origin, new_id
from fanin.runtime.state import RunState, run_failed
from fanin.runtime.view import View
from fanin.stores.batch import RUNNING, StoredRun
from fanin.stores.protocol import WorkerRow

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

NO_CHUNKS = 2**27
"""A position past the end of any journal."""
_PARTS = frozenset({"_link", "_catalog", "_registry", "_writer", "_waiters", "_reads", "_roster"})


class Client:
    _link: Link
    _catalog: Catalog
    _registry: Registry
    _writer: JournalWriter
    _waiters: Waiters
    _reads: Together[tuple[str, int], StoredRun | None]
    _roster: Callable[[], Awaitable[list[WorkerRow]]]
    _orders: Together[Order, Receipt]
    _worker: Worker | None = None
    _observers: Sequence[Observer] = ()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in _PARTS:
                raise FaninError("This engine is not open. Use it inside `async with Engine(...) as engine:`.")
            return object.__getattribute__(self, name)

    async def start(
        self,
        workflow: WorkflowRef,
        input: Any = None,
        *,
        id: str | None = None,
        priority: int = 0,
        delay: Duration | None = None,
    ) -> Run:
        """Store a run, which some worker will then run. The same `id` again gives the same run."""
        start = self._prepare(self._at_hand(workflow) or await self._target(workflow), input, id, priority, delay)
        await self._writer.create((start,))
        return (await self._handles([start]))[0] if start.existed else self._handle(start)

    async def start_many(
        self,
        workflow: WorkflowRef,
        inputs: Iterable[Any],
        *,
        ids: Iterable[str] | None = None,
        priority: int = 0,
        delay: Duration | None = None,
    ) -> list[Run]:
        """`start` for each input. All are checked before any is stored."""
        target, inputs = await self._target(workflow), _listed("inputs", inputs)
        names: Sequence[str | None] = [None] * len(inputs) if ids is None else _listed("ids", ids)
        if len(names) != len(inputs):
            raise InvalidInput(f"start_many got {len(inputs):,} inputs and {len(names):,} ids. Give one id for each.")
        starts = [self._prepare(target, input, id, priority, delay) for input, id in zip(inputs, names, strict=True)]
        for group in _groups(starts):
            await self._writer.create(group)
        return await self._handles(starts)

    async def run(
        self,
        workflow: WorkflowRef,
        input: Any = None,
        *,
        id: str | None = None,
        priority: int = 0,
        delay: Duration | None = None,
    ) -> RunState:
        """Start a run and wait for it. Returns the state of a completed run, or raises `RunFailed`."""
        run = await self.start(workflow, input, id=id, priority=priority, delay=delay)
        state, cause = await run._ending()
        if state._status != "completed":
            raise run_failed(state) from cause
        return state

    async def get(self, id: str) -> Run:
        await self._read(id, NO_CHUNKS)
        return Run(self, id)

    async def publish(
        self, event: str, payload: Any = None, *, id: str | None = None, delay: Duration | None = None
    ) -> list[Run]:
        """Start one run for each subscriber. The same `id` again gives the same runs."""
        await self._settled()
        held = self._catalog.codec.encode(payload, Any, f'The payload of the event "{event}"')
        starts = await starts_for(self._catalog, [publication(event, held, id, delay)])
        for start in starts:
            start.origin.trace = self._trace_for(None)
        for group in _groups(starts):
            await self._writer.create(group)
        return list(map(self._handle, starts))

    async def _settled(self) -> None:
        """Wait for changes that were asked for without `await`."""

    async def _register(self, workflows: Iterable[Workflow]) -> None:
        raise NotImplementedError

    def _at_hand(self, workflow: WorkflowRef) -> Registration | None:
        name = name_of(workflow)
        program = self._catalog.current.get(name) if isinstance(name, str) else None
        if program and (program.workflow is workflow or isinstance(workflow, str)):
            return self._catalog.known[program.name]
        return None

    async def _target(self, workflow: WorkflowRef) -> Registration:
        if isinstance(workflow, Workflow):
            if not self._at_hand(workflow):
                await self._register([workflow])
            return self._catalog.known[workflow.name]
        return await self._catalog.look_up(workflow)

    def _prepare(
        self, target: Registration, input: Any, id: str | None, priority: int, delay: Duration | None
    ) -> Start:
        if problem := (id is not None and name_problem("A run's id", id)) or (
            priority != 0 and priority_problem(priority)
        ):
            raise InvalidInput(f"{problem}.")
        now = self._link.clock()
        origin = Origin(id or new_id(now), now, *held_input(self._catalog, target, input), priority=int(priority))
        if delay is not None and (seconds := checked_seconds("delay", delay, zero=True)):
            origin.starts_at = now + seconds
        if id and target.typed and origin.checked:
            origin.given = given_digest(self._catalog.codec, input)
        if self._observers:
            origin.trace = self._trace_for(None)
        return Start(target, origin)

    def _handle(self, start: Start) -> Run:
        return Run(self, start.origin.id, None if start.existed else start.origin.created_at)

    async def _handles(self, starts: Sequence[Start]) -> list[Run]:
        """A start whose id was taken must be a repeat of the one that took it."""
        link = self._link
        for group in batched((start for start in starts if start.existed), 200, strict=False):
            found = await link.call(link.store.read, [(start.origin.id, 0) for start in group])
            for start, stored in zip(group, found, strict=True):
                run = start.origin.id
                if stored is None:
                    raise RunConflict(f'Run "{run}" was pruned just as it was started again. Start it once more.')
                if stored.row.workflow != start.target.name:
                    raise RunConflict(f'The id "{run}" belongs to a run of "{stored.row.workflow}". Choose another id.')
                if not is_repeat(await self._view(stored), start.origin, self._catalog.codec):
                    raise RunConflict(
                        f'Run "{run}" was started with other input. Give the same input, or choose another id.'
                    )
        runs = list(map(self._handle, starts))
        for earlier, later in pairwise(runs):
            earlier._next = later
        return runs

    async def _start_child(self, call: ChildCall, workflow: WorkflowRef, input: Any) -> None:
        start = self._prepare(self._at_hand(workflow) or await self._target(workflow), input, call.id, 0, None)
        call.describe(start.origin).trace = self._trace_for(call.attempt.host.origin)
        start.place = call.place
        await self._writer.create((start,))
        if start.existed:
            view = await self._view(stored := await self._read(call.id))
            if not is_repeat(view, start.origin, self._catalog.codec):
                raise call.conflict()
            if stored.row.status not in (RUNNING, "completed") and call.is_new_try(view.facts, view.origin):
                await resume(self, call.id, lambda child: restart_points(child.facts), token=call.token)

    async def _read(self, run: str, position: int = 0) -> StoredRun:
        if name_problem("", run) or (stored := await self._reads((run, position))) is None:
            raise unknown_run(run, self._link)
        return stored

    async def _view(self, stored: StoredRun) -> View:
        run, program = stored.row.id, await self._catalog.program(stored.row)
        facts = Facts(program.plan)
        return View(facts, program, restore(run, facts, records_in(run, stored.chunks)))

    async def _state_of(self, stored: StoredRun) -> RunState:
        return RunState(await self._view(stored), stored.row.status, stored.row.ended_at)

    def _trace_for(self, parent: Origin | None) -> dict[str, str] | None:
        inherited = (parent and parent.trace) or {}
        return {
            key: text for observer in self._observers for key, text in observer.trace_for(inherited).items()
        } or None

    def _observe_end(self, state: RunState) -> None:
        for observer in self._observers:
            try:
                observer.run_ended(state)
            except Exception:
                log.exception("An observer failed at the end of run %r.", state.id)


def _groups(starts: Sequence[Start]) -> Iterator[list[Start]]:
    group: list[Start] = []
    size = 0
    for start in starts:
        group.append(start)
        size += len(start.origin.input)
        if len(group) == MAX_STARTS or size > MAX_BATCH_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _listed[T](option: str, values: Iterable[T]) -> list[T]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidInput(f"start_many takes a list of {option}, one for each run, not {values!r:.80}.")
    return list(values)
