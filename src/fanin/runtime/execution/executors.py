"""Handlers on a user's `concurrent.futures.Executor`, such as a Dask cluster's."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextvars import copy_context
from functools import partial
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from fanin.errors import FaninError
from fanin.runtime.clock import future_of_real_work
from fanin.runtime.context import Context, Identity
from fanin.runtime.execution.scope import unread
from fanin.runtime.execution.shipping import Home, ShippedError, findable, flattened, refuse_child
from fanin.runtime.execution.threads import to_completion
from fanin.runtime.failures import StepError
from fanin.runtime.origin import new_id

if TYPE_CHECKING:
    from fanin.runtime.execution.attempt import Attempt

type Calls = Sequence[tuple[str, tuple[Any, ...]]]
type Outcome = tuple[Any, BaseException | ShippedError | None, Calls]
"""The result or the error, and the calls to the context that are still to be made."""


class Snapshot:
    """A copy of all that an attempt may read, which collects what the handler does for the way back."""

    def __init__(self, attempt: Attempt) -> None:
        facts = attempt.host.facts
        plan, step = facts.plan, facts.step_of(attempt.node)
        self._parallel = plan.shape.parallel
        self._deadline = self._timeout = attempt.binding.timeout or inf
        self._identity = attempt.identity()
        self._key = attempt.idempotency_key()
        self._input = attempt.input()
        self._errors = attempt.errors()
        self._payload = {key: attempt.payload_value(key) for key in attempt.payload_keys()}
        self._results: dict[str, Any] = {}
        self._refusals: dict[str, FaninError] = {}
        for name in (plan.names[other] for other in (*plan.readable[step], step)):
            try:
                self._results[name] = attempt.result(name)
            except FaninError as error:
                self._refusals[name] = error.with_traceback(None)
        self.calls: list[tuple[str, tuple[Any, ...]]] = []

    def begin(self) -> Calls:
        """No word of a cancel can reach the handler where it is, but it can tell when its time is up."""
        self._deadline = monotonic() + self._timeout
        return self.calls

    def identity(self) -> Identity:
        return self._identity

    def idempotency_key(self) -> str:
        return self._key

    def input(self) -> Any:
        return self._input

    def result(self, name: str) -> Any:
        if name in self._results:
            return self._results[name]
        raise self._refusals.get(name) or unread(self._identity.step, name, self._parallel)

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
        return monotonic() > self._deadline

    def log(self, record: logging.LogRecord) -> None:
        self.calls.append(("log", (flattened(record),)))

    def publish(self, *arguments: Any) -> None:
        self.calls.append(("publish", arguments))

    async def run_child(self, *_: object) -> Any:
        refuse_child()


class Call:
    """An attempt as an executor gets it. Only an executor that sends it elsewhere pays for a snapshot."""

    shipped = False

    def __init__(self, attempt: Attempt, context: Context, items: tuple[Any, ...]) -> None:
        self._attempt = attempt
        self._arguments = (context, *items) if attempt.binding.arguments else ()
        self._variables = copy_context()
        # Dask takes two equal calls for one, and would answer a retry with the old result.
        self._nonce = new_id(0)
        self.__name__ = attempt.host.facts.label(attempt.node)

    def __call__(self) -> Outcome:
        try:
            return self._variables.run(to_completion, self._attempt.binding.handler, *self._arguments), None, ()
        except BaseException as error:
            return None, error, ()

    def __reduce__(self) -> tuple[Any, ...]:
        self.shipped = True
        handler = self._attempt.binding.handler
        snapshot = Snapshot(self._attempt) if self._arguments else None
        return partial, (_perform, Home(handler), findable(handler), snapshot, self._arguments[1:], self._nonce)


async def run_on_executor(attempt: Attempt, executor: Executor, context: Context, items: tuple[Any, ...]) -> Any:
    submitted = executor.submit(call := Call(attempt, context, items))
    awaited = future_of_real_work(asyncio.wrap_future(submitted))
    try:
        result, error, calls = await asyncio.shield(awaited)
    except asyncio.CancelledError:
        awaited.add_done_callback(lambda done: done.cancelled() or done.exception())
        # Dask calls a future cancelled while its function runs on, so a retry has to wait for the real end.
        if (call.shipped and attempt.may_be_retried()) or not submitted.cancel():
            attempt.outlived_by, attempt.eventful = awaited, True
        raise
    await asyncio.sleep(0)  # A quick thread's result can overtake its log lines.
    for method, arguments in calls:
        getattr(attempt, method)(*arguments)
    if error is not None:
        raise error.restored() if isinstance(error, ShippedError) else error
    return result


def _perform(_: None, handler: Callable[..., Any], snapshot: Any, items: tuple[Any, ...], nonce: str) -> Outcome:
    calls = snapshot.begin() if snapshot else ()
    try:
        return to_completion(handler, *((Context(snapshot), *items) if snapshot else ())), None, calls
    except BaseException as error:
        return None, ShippedError(error), calls
