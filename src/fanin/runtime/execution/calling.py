"""Calling a handler: through the middleware, and on its executor."""

from collections.abc import Awaitable, Sequence
from functools import partial
from inspect import iscoroutine
from typing import TYPE_CHECKING, Any

from fanin.definition.handlers import is_async
from fanin.runtime.context import Context, Middleware
from fanin.runtime.execution.threads import run_in_thread, to_completion

if TYPE_CHECKING:
    from fanin.runtime.execution.attempt import Attempt


def call(attempt: Attempt) -> Awaitable[Any]:
    return _through(attempt.host.dispatcher.middleware, attempt, Context(attempt))


def _through(middleware: Sequence[Middleware], attempt: Attempt, context: Context) -> Awaitable[Any]:
    if not middleware:
        return _execute(attempt, context)

    def call_next(passed: Context = context) -> Awaitable[Any]:
        return _through(middleware[1:], attempt, passed)

    return middleware[0](context, call_next)


async def _execute(attempt: Attempt, context: Context) -> Any:
    binding = attempt.binding
    handler, executor = binding.handler, binding.step.executor
    items = (attempt.host.item(attempt.node),) if binding.arguments == 2 else ()
    arguments = (context, *items) if binding.arguments else ()
    if executor is None:
        result = (
            handler(*arguments) if is_async(handler) else await run_in_thread(attempt, partial(handler, *arguments))
        )
        # A lambda around an async function is not async itself, but its coroutine belongs on this loop.
        return await result if iscoroutine(result) else result
    if executor == "thread":
        return await run_in_thread(attempt, partial(to_completion, handler, *arguments))
    if executor == "process":
        from fanin.runtime.execution.processes import run_in_process

        return await run_in_process(attempt, items)
    from fanin.runtime.execution.executors import run_on_executor

    return await run_on_executor(attempt, executor, context, items)
