"""What a run has in common on any worker, whether that worker owns it or only runs one of its steps."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fanin.core.facts import Facts
from fanin.errors import UnknownRun
from fanin.runtime.durable import mail, steering
from fanin.runtime.durable.subscriptions import starts_for
from fanin.runtime.execution.attempt import HANDOVER, LARGE_RESULT, Attempt
from fanin.runtime.execution.children import ChildCall, Ending
from fanin.runtime.execution.gates import Gates
from fanin.runtime.execution.host import Host
from fanin.runtime.execution.verdict import Verdict
from fanin.runtime.origin import Origin
from fanin.runtime.program import Program

if TYPE_CHECKING:
    from fanin.definition.workflow import WorkflowRef
    from fanin.runtime.durable.worker import Worker


class Resident(Host):
    durable = True
    gone = False
    """Whether the worker has let it go, so that nothing more of it starts or is stored."""

    def __init__(self, worker: Worker, facts: Facts, program: Program, origin: Origin) -> None:
        self.worker = worker
        self.facts = facts
        self.program = program
        self.origin = origin
        self.dispatcher = worker.dispatcher
        self.variables = worker.link.variables
        self.attempts = {}

    def gates(self) -> Gates:
        return self.worker.gates

    def wants(self, node: int) -> bool:
        return not self.gone and super().wants(node)

    def let_go(self) -> None:
        self.gone = True
        for attempt in list(self.attempts.values()):
            attempt.stop(HANDOVER)
        if self.gated:
            self.worker.gates.forget(self)
        if self.has_had_children:
            self.cancel_children()  # Now that it is gone, this stops only the waiting.

    async def complete(self, attempt: Attempt, verdict: Verdict) -> None:
        client = self.worker.client
        size = len(verdict.result or b"") + sum(map(len, (verdict.writes or {}).values()))
        if attempt.publications:
            for start in await starts_for(client._catalog, list(attempt.publications)):
                start.origin.trace = client._trace_for(self.origin)
                verdict.runs.append(start.new_run())
                size += len(start.origin.input)
        if size > LARGE_RESULT:
            await client._writer.room_for(size)

    async def child(self, call: ChildCall, workflow: WorkflowRef, input: Any) -> Ending:
        client = self.worker.client
        self.worker.parents.add(self)
        try:
            await client._start_child(call, workflow, input)
            return await client._waiters.wait(call.id)
        except asyncio.CancelledError:
            if not (self.gone or client._link.closed):
                with suppress(UnknownRun):
                    await self._cancel_child(call.id)
            raise
        finally:
            self.worker.parents.remove(self)

    async def _cancel_child(self, child: str) -> None:
        worker, client = self.worker, self.worker.client
        await client._writer.flushed()  # It may be on its way to the store.
        if child in worker.runs:
            worker.outbox.messages.append(mail.message(child, mail.Cancel()))
            worker.wake()
        else:
            await steering.cancel(client, child)
        await client._waiters.wait(child)
