"""The workflows that an engine has the code of, and those that it knows only from the store."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

from msgspec import Struct, msgpack

from fanin.definition.names import listed, name_problem, nearest
from fanin.definition.plan import Plan
from fanin.definition.shape import Shape
from fanin.definition.step import WaitStep
from fanin.definition.workflow import Workflow
from fanin.errors import DefinitionError, StoreError, UnknownWorkflow
from fanin.runtime.durable.deployments import Deployment
from fanin.runtime.durable.journal import DAMAGE, UnreadableRun
from fanin.runtime.durable.link import Link
from fanin.runtime.durable.together import Together, shared_read
from fanin.runtime.program import Program
from fanin.runtime.values.codec import Codec
from fanin.runtime.values.schemas import schema_of
from fanin.stores.batch import Entry, RunRow

WORKFLOWS = "workflows"
SHAPES = "shapes"
SUBSCRIPTIONS = "subscriptions"


class Subscription(Struct, omit_defaults=True):
    """Kept under its workflow's name."""

    events: list[str]
    fingerprint: str
    match: bytes | None = None
    """A filter that is a mapping, which any publisher can apply."""
    coded_filter: bool = False


class Registration(Struct, omit_defaults=True):
    """What a client needs in order to start or signal a workflow by name."""

    name: str
    fingerprint: str
    typed: bool = False
    input_schema: bytes | None = None
    signals: dict[str, bytes | None] = {}
    deployment: Deployment = Deployment()


class Catalog:
    def __init__(self, link: Link, codec: Codec) -> None:
        self.link = link
        self.codec = codec
        self.current: dict[str, Program] = {}
        """Today's code, by workflow name, once its shape is in the store."""
        self.known: dict[str, Registration] = {}
        self._programs: dict[str, Program] = {}
        self._registration = Together(link, self._read_registrations)
        self.subscriptions = shared_read(link, self._read_subscriptions)

    async def read[T](self, space: str, kind: type[T], keys: Sequence[str] | None = None) -> dict[str, T]:
        entries = await self.link.call(self.link.store.entries, space, keys)
        try:
            return {key: msgpack.decode(value, type=kind) for key, value in entries.items()}
        except DAMAGE as error:
            raise StoreError(f"The store's {space} cannot be read ({error}). Upgrade fanin.") from None

    def compile(self, workflow: Workflow) -> tuple[Program, Registration, Entry]:
        plan = workflow._compiled()
        shape = msgpack.encode(plan.shape)
        fingerprint = blake2b(shape, digest_size=10).hexdigest()
        waits = (step for step in workflow.steps if isinstance(step, WaitStep))
        signals = {step.name: schema_of(step.value_type) for step in waits}
        typed = workflow.input is not None
        registration = Registration(workflow.name, fingerprint, typed, schema_of(workflow.input), signals)
        return Program(plan, workflow, self.codec, fingerprint), registration, Entry(SHAPES, fingerprint, shape)

    def add(self, program: Program, registration: Registration) -> None:
        # Graphs that were loaded before this code was at hand have no handlers.
        self._programs = {key: other for key, other in self._programs.items() if other.name != program.name}
        self.current[program.name] = self._programs[program.fingerprint] = program
        self.known[program.name] = registration

    async def look_up(self, name: str) -> Registration:
        """Read afresh each time, so that a client follows deploys."""
        if name_problem("", name):
            raise UnknownWorkflow(f"{name!r:.80} is neither a workflow nor a workflow's name.")
        if name in self.current:
            return self.known[name]
        if found := await self._registration(name):
            return found
        names = sorted({*self.current, *await self.read(WORKFLOWS, Registration)})
        hint = nearest(name, names) or (f" It has {listed(names)}." if names else " Start its worker first.")
        raise UnknownWorkflow(f'No worker has registered a workflow "{name}" in {self.link.shown_url}.{hint}')

    def loaded(self, fingerprint: str) -> Program | None:
        return self._programs.get(fingerprint)

    async def program(self, row: RunRow) -> Program:
        """The graph that a run started with, and today's handlers if this engine has them."""
        return await self.program_of(row.fingerprint, row.id)

    async def program_of(self, fingerprint: str, run: str) -> Program:
        if fingerprint not in self._programs:
            entries = await self.link.call(self.link.store.entries, SHAPES, [fingerprint])
            try:
                plan = Plan(msgpack.decode(entries[fingerprint], type=Shape))
            except DAMAGE as error:
                raise UnreadableRun(run, f"its graph is damaged: {error}") from None
            if chained := [name for name in plan.shape.chains.values() if name not in self.known]:
                found = await self.read(WORKFLOWS, Registration, chained)
                self.known = found | self.known
            today = self.current.get(plan.shape.name)
            self._programs[fingerprint] = Program(plan, today.workflow if today else None, self.codec, fingerprint)
        return self._programs[fingerprint]

    async def refresh(self) -> dict[str, Registration]:
        stored = await self.read(WORKFLOWS, Registration)
        self.known = self.known | stored | {name: self.known[name] for name in self.current}
        return stored

    async def check_chains(self, new: Iterable[Program], stored: dict[str, Registration]) -> None:
        """Refuse a chain to an unknown workflow, and one that comes back round."""
        programs = self.current | {program.name: program for program in new}
        cleared: set[str] = set()
        paths = [[program.name] for program in new]
        while paths:
            *before, name = path = paths.pop()
            if name in before:
                raise DefinitionError(f"These workflows chain in a loop, which would never end: {' -> '.join(path)}.")
            if name not in programs and name not in stored:
                hint = nearest(name, [*programs, *stored]) or " Add it to workflows=, or start its worker first."
                raise DefinitionError(f'Workflow "{before[-1]}" chains to "{name}", which does not exist.{hint}')
            if (edge := f"{path[0]}\0{name}") not in cleared:
                cleared.add(edge)
                program = programs.get(name) or await self.program_of(stored[name].fingerprint, name)
                paths += ([*path, target] for target in program.plan.shape.chains.values())

    async def _read_registrations(self, names: list[str]) -> list[Registration | None]:
        found = await self.read(WORKFLOWS, Registration, list(set(names)))
        return [found.get(name) for name in names]

    async def _read_subscriptions(self) -> list[tuple[str, Subscription]]:
        return sorted((await self.read(SUBSCRIPTIONS, Subscription)).items())


def entry(space: str, key: str, value: Any) -> Entry:
    return Entry(space, key, None if value is None else msgpack.encode(value))
