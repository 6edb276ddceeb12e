"""One node's window on its run."""

import logging
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from fanin.core.payload import Writers
from fanin.core.status import DONE, FAILED
from fanin.definition.durations import Duration
from fanin.errors import Fatal, ResultUnavailable
from fanin.runtime.context import STEP_LOGGER, Identity
from fanin.runtime.failures import StepError
from fanin.runtime.origin import digest

if TYPE_CHECKING:
    from fanin.definition.workflow import WorkflowRef
    from fanin.runtime.execution.host import Host
    from fanin.runtime.state import RunState


class ReadOnlyScope:
    """All that a `when` or a limit's key may do. A handler's thread may call any of it."""

    def __init__(self, host: Host, node: int) -> None:
        self.host = host
        self.node = node

    @cached_property
    def number(self) -> int:
        """Which attempt this is. Once read it stays, whatever retries follow."""
        return self.host.facts.detail(self.node).spent + 1

    def identity(self) -> Identity:
        facts, origin, node = self.host.facts, self.host.origin, self.node
        return Identity(
            origin.id,
            origin.root_id or origin.id,
            facts.plan.shape.name,
            facts.plan.names[facts.step_of(node)],
            facts.item_index(node),
            facts.is_undo(node),
            self.number,
            origin.event,
            origin.trace or {},
        )

    def idempotency_key(self) -> str:
        facts, origin, node = self.host.facts, self.host.origin, self.node
        step = facts.step_of(node)
        place = facts.plan.names[step], facts.item_index(node), facts.is_undo(node)
        return digest(origin.id, origin.created_at, place, facts.detail(step).generation)

    def input(self) -> Any:
        host = self.host
        return host.program.values.input(host.held_input) if host.durable else host.origin.input

    def result(self, name: str) -> Any:
        host, node = self.host, self.node
        facts = host.facts
        plan = facts.plan
        step = plan.index.get(name)
        if step is None:
            step = host.program.number(name, ResultUnavailable)
        reader = node if node < plan.size else facts.step_of(node)
        if step not in plan.readable[reader] and not (step == reader and facts.is_undo(node)):
            raise unread(plan.names[reader], name, plan.shape.parallel)
        if host.durable or facts.status[step] != DONE or step in plan.shape.maps:
            return host.result(step)
        return facts.results[step]

    def errors(self) -> dict[str, StepError]:
        facts = self.host.facts
        plan, reader = facts.plan, facts.step_of(self.node)
        steps: Iterable[int] = plan.waits[reader]
        if facts.is_undo(self.node):
            steps = facts.blamed
        elif reader in plan.cleanup and not plan.shape.parallel:
            steps = range(reader)
        return {
            plan.names[step]: StepError(*failure)
            for step in steps
            if facts.status[step] == FAILED and (failure := facts.detail(step).failure)
        }

    @cached_property
    def seen(self) -> Writers:
        return self.host.writers_seen_by(self.node)

    def payload_keys(self) -> list[str]:
        return self.host.payload_keys(self.seen)

    def payload_value(self, key: str) -> Any:
        return self.host.program.values.plain(self.host.held_value(self.seen, key))

    def is_cancelled(self) -> bool:
        return False

    def log(self, record: logging.LogRecord) -> None:
        vars(record).update(self.host.log_fields(self.node))
        if STEP_LOGGER.isEnabledFor(record.levelno):
            STEP_LOGGER.handle(record)

    def set_payload(self, values: dict[str, Any]) -> None:
        _refuse("set_payload")

    def publish(self, event: str, payload: Any, id: str | None, delay: Duration | None) -> None:
        _refuse("publish")

    async def run_child(self, workflow: WorkflowRef, input: Any, key: object) -> RunState:
        _refuse("run")


def unread(reader: str, name: str, parallel: bool) -> ResultUnavailable:
    remedy = f'Add "{name}" to its depends_on' if parallel else f'Write it after "{name}", or use depends_on'
    return ResultUnavailable(f'Step "{reader}" does not wait for "{name}". {remedy}.')


def _refuse(method: str) -> NoReturn:
    raise Fatal(f"ctx.{method} can be called only from a handler, not from when= or a limit's key.")
