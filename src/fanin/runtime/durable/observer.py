"""The hooks on which traces and metrics are built."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fanin.runtime.context import Context
    from fanin.runtime.durable.engine import Engine
    from fanin.runtime.state import RunState


@dataclass(frozen=True, slots=True)
class Load:
    """What one worker has on its hands."""

    slots: int
    busy: int
    queued: int
    """Steps that are ready and have no slot."""
    runs: int


class Observer:
    """Subclass this and pass it in `Engine(observers=[...])`. Every hook runs on the engine's event loop."""

    async def watch(self, engine: Engine) -> None:
        """Runs as a task from when the engine opens, and is cancelled when it closes."""

    def trace_for(self, parent: Mapping[str, str]) -> Mapping[str, str]:
        """Text to store with a new run, read back as `ctx.trace`. `parent` is that of the run that caused it."""
        return {}

    async def attempt(self, ctx: Context, call_next: Callable[[], Awaitable[Any]]) -> Any:
        """Wraps each attempt, outside all middleware."""
        return await call_next()

    def run_ended(self, state: RunState) -> None:
        """Called in the process that stored the run's end, once it has."""
