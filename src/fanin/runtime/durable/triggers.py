"""Subscribing and scheduling on an engine. Each call works before the engine opens, and with or without `await`."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Unpack

from fanin.definition.names import name_of, name_problem
from fanin.definition.step import Step, StepOptions
from fanin.definition.timetable import Cron, Every, timetable_problem
from fanin.definition.workflow import EventFilter, Workflow, WorkflowRef
from fanin.errors import DefinitionError, FaninError, InvalidInput
from fanin.runtime.durable.catalog import SUBSCRIPTIONS, entry
from fanin.runtime.durable.link import log
from fanin.runtime.durable.listings import Listings
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.schedules import Schedule, put_schedule
from fanin.runtime.durable.starts import held_input
from fanin.runtime.durable.subscriptions import subscription_of
from fanin.stores.batch import Batch


class Change[T]:
    """A change to the store that is made whether or not anyone waits for it."""

    def __init__(self, make: Callable[[], Awaitable[T]]) -> None:
        self.make = make
        self.task: asyncio.Task[T] | None = None
        self.awaited = False

    def __await__(self) -> Generator[Any, None, T]:
        if self.task is None:
            raise FaninError("The engine is not open, so this will be stored when it opens. Call it without await.")
        self.awaited = True
        return asyncio.shield(self.task).__await__()


class Triggers(Listings):
    def __init__(self) -> None:
        self._declared: list[Workflow] = []
        self._handlers: dict[str, Workflow] = {}
        self._early_changes: list[Change[Any]] | None = []
        """Those asked for while the engine is not open."""
        self._last_change: asyncio.Task[Any] | None = None

    def on[F: Callable[..., object]](
        self,
        event: str,
        *,
        filter: EventFilter | None = None,
        input: Any = None,
        name: str | None = None,
        **options: Unpack[StepOptions],
    ) -> Callable[[F], F]:
        """Decorate a handler to run durably for each such event, as a one-step workflow whose input is the payload."""

        def subscribe(handler: F) -> F:
            step = Step(getattr(handler, "__name__", "handler"), handler, **options)
            workflow = Workflow(name or f"{event}/{step.name}", [step], input=input, on=event, filter=filter)
            workflow.validate()
            known = self._handlers.setdefault(workflow.name, workflow)
            if known.steps[0].handler is not handler:
                raise DefinitionError(
                    f'Two handlers of "{event}" are named "{step.name}". Give one a name= of its own.'
                )
            if known is not workflow:
                self._change(lambda: self._subscribe_again(known))
            elif self._early_changes is None:
                self._change(lambda: self._register([workflow]))
            if known is workflow:
                self._declared.append(workflow)
            return handler

        return subscribe

    def off(
        self, event: str | Callable[..., object], handler: WorkflowRef | Callable[..., object] | None = None
    ) -> Awaitable[bool]:
        """Unsubscribe one handler or workflow from an event, or all of this engine's. Runs already started go on."""
        name, subscriber = (event, handler) if isinstance(event, str) else (None, event)

        async def unsubscribe() -> bool:
            if subscriber is None:
                names = list(self._catalog.current)
            elif isinstance(subscriber, Workflow | str):
                names = [name_of(subscriber)]
            else:
                names = [key for key, workflow in self._handlers.items() if workflow.steps[0].handler == subscriber]
            return await self._registry.unsubscribe(name, names)

        return self._change(unsubscribe)

    def schedule(
        self, workflow: WorkflowRef, when: Cron | Every, input: Any = None, *, name: str | None = None
    ) -> Awaitable[str]:
        """Store a schedule, or replace the one of that name. It lasts until `unschedule`. Gives its name."""
        chosen = name_of(workflow) if name is None else name
        if problem := timetable_problem(when) or name_problem("its name", chosen):
            raise DefinitionError(f"This schedule is not valid: {problem.removesuffix('.')}.".replace("?.", "?"))

        async def store() -> str:
            target = await self._target(workflow)
            held, _ = held_input(self._catalog, target, input)
            await put_schedule(self._link, chosen, Schedule.of(target.name, when, held, declared=False))
            return chosen

        return self._change(store)

    def unschedule(self, name: WorkflowRef) -> Awaitable[bool]:
        """Remove a schedule. Gives whether there was one."""
        if problem := name_problem("A schedule's name", name_of(name)):
            raise InvalidInput(f"{problem}.")
        return self._change(lambda: put_schedule(self._link, name_of(name), None))

    async def _settled(self) -> None:
        if self._last_change and not self._last_change.done():
            await asyncio.wait([self._last_change])

    async def _make_early_changes(self) -> None:
        changes, self._early_changes = self._early_changes or [], None
        for change in changes:
            change.task = asyncio.ensure_future(change.make())
            await change.task

    def _change[T](self, make: Callable[[], Awaitable[T]]) -> Change[T]:
        change = Change(make)
        if self._early_changes is not None:
            self._early_changes.append(change)
        else:
            change.task = self._last_change = self._link.loop.create_task(_in_turn(self._last_change, change))
            change.task.add_done_callback(lambda task: task.cancelled() or task.exception())  # It is logged already.
        return change

    async def _subscribe_again(self, workflow: Workflow) -> None:
        subscription = subscription_of(workflow, await self._target(workflow), self._catalog)
        await self._link.send(
            Batch(self._link.clock(), puts=[entry(SUBSCRIPTIONS, workflow.name, subscription)]), Notice()
        )


async def _in_turn[T](previous: asyncio.Task[Any] | None, change: Change[T]) -> T:
    if previous and not previous.done():
        await asyncio.wait([previous])
    try:
        return await change.make()
    except FaninError as error:
        if not change.awaited:
            log.error("A subscription or schedule could not be stored: %s", error)
        raise
