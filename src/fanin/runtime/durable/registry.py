"""Putting workflows in the store, with their subscriptions and schedules, and retiring what a deploy dropped."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from fanin.definition.workflow import Workflow
from fanin.errors import DefinitionError, InvalidInput
from fanin.runtime.durable.catalog import WORKFLOWS, Catalog, Deployment, Registration, entry
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.peers import Profile
from fanin.runtime.durable.schedules import SCHEDULES, Schedule, put_schedule
from fanin.runtime.durable.starts import held_input
from fanin.runtime.durable.subscriptions import SUBSCRIPTIONS, Subscription, subscription_of
from fanin.stores.batch import Batch, Entry

type Role = bool | Literal["own"]

_MOST_SIBLINGS = 100


def with_chained(workflows: Iterable[Workflow]) -> list[Workflow]:
    """These, validated, and every workflow that they chain to as an object."""
    found: dict[str, Workflow] = {}
    pending = list(workflows)
    while pending:
        workflow = pending.pop(0)
        if not isinstance(workflow, Workflow):
            raise DefinitionError(f"workflows= takes Workflow objects, not {workflow!r:.80}.")
        workflow.validate()
        if workflow.name not in found:
            found[workflow.name] = workflow
            pending += (target for target in workflow.chains.values() if isinstance(target, Workflow))
        elif found[workflow.name] is not workflow:
            raise DefinitionError(f'Two workflows are named "{workflow.name}". Give each its own name.')
    return list(found.values())


class Registry:
    """A worker's code replaces what the store says. Anyone else's only fills a gap."""

    def __init__(self, catalog: Catalog, role: Role, queues: Sequence[str]) -> None:
        self._catalog = catalog
        self._link = catalog.link
        self._role = role
        self._queues = tuple(sorted(queues))
        self._lock = asyncio.Lock()

    async def register(self, workflows: Iterable[Workflow], peers: Sequence[Profile]) -> None:
        async with self._lock:
            await self._register([workflow for workflow in with_chained(workflows) if self._is_new(workflow)], peers)

    async def retire_dropped(self, stored: dict[str, Registration], me: Profile, peers: Sequence[Profile]) -> None:
        """Stop the triggers of workflows that an earlier deploy of this worker had, and that nobody now serves."""
        served = {name for profile in (me, *peers) for name in profile.workflows}
        for name, registration in stored.items():
            old = registration.deployment
            replaced = old.queues == self._queues and me.digest not in old.beside
            if name not in served and replaced and not set(old.workflows).isdisjoint(me.workflows):
                await put_schedule(self._link, name, None, only_declared=True)
                retired = entry(WORKFLOWS, name, replace(registration, deployment=Deployment()))
                puts = [retired, Entry(SUBSCRIPTIONS, name, None)]
                await self._link.send(
                    Batch(self._link.clock(), guard=entry(WORKFLOWS, name, registration), puts=puts), Notice()
                )

    async def unsubscribe(self, event: str | None, names: Iterable[str]) -> bool:
        """From one event, or from all. Returns whether any of these workflows was subscribed."""
        puts = []
        for name, subscription in (await self._catalog.read(SUBSCRIPTIONS, Subscription, list(names))).items():
            if event is None or event in subscription.events:
                subscription.events = [other for other in subscription.events if event not in (None, other)]
                puts.append(entry(SUBSCRIPTIONS, name, subscription if subscription.events else None))
        await self._link.send(Batch(self._link.clock(), puts=puts), Notice())
        return bool(puts)

    def _is_new(self, workflow: Workflow) -> bool:
        if (known := self._catalog.current.get(workflow.name)) is None:
            return True
        if known.plan.shape != workflow._compiled().shape:
            raise DefinitionError(f'This engine already has another workflow named "{workflow.name}". Rename one.')
        return False

    async def _register(self, workflows: list[Workflow], peers: Sequence[Profile]) -> None:
        if not workflows:
            return
        catalog, link = self._catalog, self._link
        compiled = [catalog.compile(workflow) for workflow in workflows]
        stored = await catalog.refresh()
        await catalog.check_chains([program for program, _, _ in compiled], stored)
        names = sorted({*catalog.current, *(workflow.name for workflow in workflows)})
        beside = tuple(sorted({peer.digest for peer in peers}))
        deployment = Deployment(tuple(names[:_MOST_SIBLINGS]), self._queues, beside)
        puts: list[Entry] = []
        schedules: dict[str, Schedule | None] = {}
        for workflow, (_, registration, shape) in zip(workflows, compiled, strict=True):
            name = workflow.name
            puts.append(shape)
            if self._role is True:
                registration.deployment = deployment
                schedules[name] = self._declared_schedule(workflow)
            if self._role is True or name not in stored:
                puts.append(entry(WORKFLOWS, name, registration))
                if self._role != "own":
                    puts.append(entry(SUBSCRIPTIONS, name, subscription_of(workflow, registration, catalog)))
        await link.send(Batch(link.clock(), puts=puts), Notice(catalog=True))
        for program, registration, _ in compiled:
            catalog.add(program, registration)
        existing = await link.call(link.store.entries, SCHEDULES, list(schedules)) if schedules else {}
        for name, schedule in schedules.items():
            if schedule or name in existing:
                await put_schedule(link, name, schedule, only_declared=schedule is None)

    def _declared_schedule(self, workflow: Workflow) -> Schedule | None:
        if workflow.schedule is None:
            return None
        if workflow.input is not None:
            try:
                self._catalog.codec.convert(None, workflow.input, "no input")
            except InvalidInput as error:
                raise DefinitionError(
                    f'Workflow "{workflow.name}" has a schedule, whose runs get no input, but {error}. '
                    "Give the fields defaults, or use engine.schedule(workflow, when, input)."
                ) from None
        held, _ = held_input(self._catalog, Registration(workflow.name, ""), None)
        return Schedule.of(workflow.name, workflow.schedule, held, declared=True)
