"""Handlers on a user's `concurrent.futures.Executor`, such as a Dask cluster's."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from fanin.errors import FaninError, ResultUnavailable
from fanin.runtime.clock import future_of_real_work
from fanin.runtime.context import Context, Identity
from fanin.runtime.execution.shipping import ShippedError, findable, flattened, refuse_child
from fanin.runtime.execution.threads import to_completion
from fanin.runtime.failures import StepError
from fanin.runtime.origin import new_id

if TYPE_CHECKING:
    from fanin.runtime.execution.attempt import Attempt


class Snapshot:
    """A copy of all that an attempt may read, which collects what the handler does for the way back."""

    def __init__(self, attempt: Attempt) -> None:
        facts = attempt.host.facts
        plan, step = facts.plan, facts.step_of(attempt.node)
        readable = [*(plan.waits[step] if plan.shape.parallel else range(step)), step]
        self._identity = attempt.identity()
        self._key = attempt.idempotency_key()
        self._input = attempt.input()
        self._errors = attempt.errors()
        self._payload = {key: attempt.payload_value(key) for key in attempt.payload_keys()}
        self._results: dict[str, Any] = {}
        self._refusals: dict[str, FaninError] = {}
        for name in (plan.names[other] for other in readable):
            try:
                self._results[name] = attempt.result(name)
            except FaninError as error:
                self._refusals[name] = error.with_traceback(None)
        self.calls: list[tuple[str, tuple[Any, ...]]] = []

    def identity(self) -> Identity:
        return self._identity

    def idempotency_key(self) -> str:
        return self._key

    def input(self) -> Any:
        return self._input

    def result(self, name: str) -> Any:
        if name in self._results:
            return self._results[name]
        unread = f'Step "{self._identity.step}" does not wait for "{name}". Add "{name}" to its depends_on.'
        raise self._refusals.get(name) or ResultUnavailable(unread)

    def errors(self) -> dict[str, StepError]:
        return self._errors

    def payload_keys(self) -> list[str]:
        return list(self._payload)

    def payload_value(self, key: str) -> Any:
        return self._payload[key]

    def set_payload(self, values: dict[str, Any]) -> None:
        self._payload |= values
        self.calls.append(("set_payload", (values,)))

    def is_cancelled(self) -> bool:
        return False

    def log(self, record: logging.LogRecord) -> None:
        self.calls.append(("log", (flattened(record),)))

    def publish(self, *arguments: Any) -> None:
        self.calls.append(("publish", arguments))

    async def run_child(self, *_: object) -> Any:
        refuse_child()


async def run_on_executor(attempt: Attempt, executor: Executor, context: Context, items: tuple[Any, ...]) -> Any:
    binding = attempt.binding
    if isinstance(executor, ThreadPoolExecutor):
        arguments = (context, *items) if binding.arguments else ()
        return await _submit(attempt, executor, partial(copy_context().run, to_completion, binding.handler, *arguments))
    snapshot = Snapshot(attempt) if binding.arguments else None
    # Dask takes two calls with equal arguments for one, and would answer a retry with the old result.
    nonce = new_id(0)
    result, error, calls = await _submit(attempt, executor, _perform, findable(binding.handler), snapshot, items, nonce)
    for method, arguments in calls:
        getattr(attempt, method)(*arguments)
    if error is not None:
        raise error.restored()
    return result


async def _submit(attempt: Attempt, executor: Executor, function: Callable[..., Any], *arguments: Any) -> Any:
    submitted = executor.submit(function, *arguments)
    awaited = future_of_real_work(asyncio.wrap_future(submitted))
    try:
        return await asyncio.shield(awaited)
    except asyncio.CancelledError:
        awaited.add_done_callback(lambda done: done.cancelled() or done.exception())
        if not submitted.cancel():
            attempt.outlived_by, attempt.eventful = awaited, True
        raise


def _perform(handler: Callable[..., Any], snapshot: Any, items: tuple[Any, ...], nonce: str) -> tuple[Any, Any, Any]:
    calls = snapshot.calls if snapshot else []
    try:
        return to_completion(handler, *((Context(snapshot), *items) if snapshot else ())), None, calls
    except BaseException as error:
        return None, ShippedError(error), calls
