"""Putting workflows in the store, with their subscriptions and schedules, and retiring what a deploy dropped."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, Literal

from msgspec.structs import replace

from fanin.definition.step import Step
from fanin.definition.workflow import Workflow
from fanin.errors import DefinitionError, InvalidInput
from fanin.runtime.durable.catalog import SUBSCRIPTIONS, WORKFLOWS, Catalog, Registration, Subscription, entry
from fanin.runtime.durable.deployments import Deployment
from fanin.runtime.durable.link import log
from fanin.runtime.durable.notices import Notice
from fanin.runtime.durable.peers import Profile, read_profile
from fanin.runtime.durable.schedules import SCHEDULES, Schedule, put_schedule
from fanin.runtime.durable.starts import held_input
from fanin.runtime.durable.subscriptions import subscription_of
from fanin.stores.batch import Batch, Entry

type Role = bool | Literal["own"]


def with_chained(workflows: Iterable[Workflow]) -> list[Workflow]:
    """These, validated, and every workflow that they chain to as an object."""
    found: dict[str, Workflow] = {}
    pending: list[Any] = [workflows] if isinstance(workflows, Workflow | str) else list(workflows)
    for workflow in pending:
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

    def __init__(self, catalog: Catalog, role: Role, queues: Sequence[str], service: str | None) -> None:
        self._catalog = catalog
        self._link = catalog.link
        self._role = role
        self._queues = queues
        self._service = service
        self._lock = asyncio.Lock()
        self.worker_id: Callable[[], str | None] = lambda: None

    async def register(self, workflows: Iterable[Workflow], *, late: bool) -> None:
        async with self._lock:
            await self._register([workflow for workflow in with_chained(workflows) if self._is_new(workflow)], late)

    async def reconcile(self, stored: dict[str, Registration], me: Profile) -> None:
        """Retire the triggers that a deploy dropped, and restore this worker's own if the store no longer has them."""
        if self._role is not True:
            return
        current, now = self._catalog.current, self._link.clock()
        async with self._lock:
            if self._unclaimed(stored):
                # A second look, since the first may have come just before a registration here.
                await self._register(self._unclaimed(await self._catalog.refresh()), late=False)
            dropped = {
                name
                for name, registration in stored.items()
                if name not in current and registration.deployment.is_replaced_by(me, self._service, now)
            }
            if dropped:
                for name in dropped.difference(*(peer.workflows for peer in await self._peers())):
                    await self._retire(stored[name])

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
        if known.workflow and known.workflow._stands_in:
            return False
        if known.workflow is not workflow and (
            known.plan.shape != workflow._compiled().shape
            or (self._role and known.workflow and _code_of(known.workflow) != _code_of(workflow))
        ):
            raise DefinitionError(
                f'This engine already has another workflow named "{workflow.name}". '
                "Give each its own name, or define it once and pass what differs as its input."
            )
        return False

    def _unclaimed(self, stored: dict[str, Registration]) -> list[Workflow]:
        """This worker's workflows that a peer has retired, or that a volatile store has forgotten."""
        claimed = {name for name, registration in stored.items() if registration.deployment.workflows}
        return [mine.workflow for name, mine in self._catalog.current.items() if mine.workflow and name not in claimed]

    async def _peers(self) -> list[Profile]:
        rows = await self._link.call(self._link.store.workers)
        return [read_profile(row.info) for row in rows if not row.gone and row.id != self.worker_id()]

    async def _retire(self, registration: Registration) -> None:
        link, name = self._link, registration.name
        puts = [
            entry(WORKFLOWS, name, replace(registration, deployment=Deployment())),
            Entry(SUBSCRIPTIONS, name, None),
        ]
        batch = Batch(link.clock(), guard=entry(WORKFLOWS, name, registration), puts=puts)
        if (await link.send(batch, Notice(catalog=True))).applied:
            await put_schedule(link, name, None, only_declared=True)
            log.info("The workflow %r is no longer deployed, so no event or declared schedule starts it.", name)

    async def _register(self, workflows: list[Workflow], late: bool) -> None:
        if not workflows:
            return
        catalog, link = self._catalog, self._link
        compiled = [catalog.compile(workflow) for workflow in workflows]
        stored = await catalog.refresh()
        await catalog.check_chains([program for program, _, _ in compiled], stored)
        names = {*catalog.current, *(workflow.name for workflow in workflows)}
        deployment = Deployment.of(names, self._queues, self._service, await self._peers(), late=late)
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


def _code_of(workflow: Workflow) -> list[Any]:
    """Equal for two workflows that one function built from the same values, so that either may stand for both."""
    parts: list[Any] = []
    for handler in (step.handler for step in workflow.steps):
        if isinstance(handler, FunctionType):
            captured = [*(handler.__defaults__ or ()), *(cell.cell_contents for cell in handler.__closure__ or ())]
            parts += handler.__code__, *map(_identity, captured)
        else:
            parts.append(handler)
    return parts


def _identity(value: Any) -> object:
    if isinstance(value, Step | Workflow):
        return value.name
    return value if isinstance(value, str | bytes | int | float) else id(getattr(value, "__code__", value))
