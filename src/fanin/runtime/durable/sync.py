"""The client calls for code that has no event loop."""

import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from itertools import count
from time import monotonic
from typing import Any, Concatenate, Self

from fanin.definition.durations import Duration, seconds
from fanin.definition.workflow import Workflow, WorkflowRef
from fanin.runtime.durable.backstage import Backstage
from fanin.runtime.durable.engine import DEFAULT_STORE, Engine
from fanin.runtime.durable.observer import Observer
from fanin.runtime.durable.registry import with_chained
from fanin.runtime.durable.run import Run
from fanin.runtime.state import RunState, RunStatus, run_failed
from fanin.runtime.transitions import Transition
from fanin.runtime.values.codec import Codec


def _on_engine[**P, T](
    method: Callable[Concatenate[Engine, P], Awaitable[T]],
) -> Callable[Concatenate[SyncClient, P], T]:
    def blocking(client: SyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client._backstage.call(lambda engine: method(engine, *args, **kwargs))

    return _like(method, blocking)


def _giving_run[**P](
    method: Callable[Concatenate[Engine, P], Awaitable[Run]],
) -> Callable[Concatenate[SyncClient, P], SyncRun]:
    call = _on_engine(method)
    return _like(method, lambda client, /, *args, **kwargs: SyncRun(client, call(client, *args, **kwargs).id))


def _giving_runs[**P](
    method: Callable[Concatenate[Engine, P], Awaitable[list[Run]]],
) -> Callable[Concatenate[SyncClient, P], list[SyncRun]]:
    call = _on_engine(method)
    return _like(
        method, lambda client, /, *args, **kwargs: [SyncRun(client, run.id) for run in call(client, *args, **kwargs)]
    )


def _on_run[**P, T](method: Callable[Concatenate[Run, P], Awaitable[T]]) -> Callable[Concatenate[SyncRun, P], T]:
    def blocking(run: SyncRun, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run._client._backstage.call(lambda engine: method(Run(engine, run.id), *args, **kwargs))

    return _like(method, blocking)


def _like[F: Callable[..., Any]](method: Callable[..., Any], blocking: F) -> F:
    """So that `help` shows the method's own name, parameters and text."""
    update_wrapper(blocking, method, ("__name__", "__doc__"))
    return blocking


class SyncClient:
    """`Engine`'s client calls, blocking. It connects on first use, and may be shared by threads and across a fork."""

    def __init__(
        self,
        store: str = DEFAULT_STORE,
        *,
        workflows: Iterable[Workflow] = (),
        namespace: str = "fanin",
        codec: Codec | None = None,
        observers: Iterable[Observer] = (),
        outage_timeout: Duration = 30.0,
        create: bool = True,
    ) -> None:
        options: dict[str, Any] = {"workflows": with_chained(workflows), "observers": list(observers), "codec": codec}
        options |= {"namespace": namespace, "outage_timeout": outage_timeout, "create": create}
        new_engine = partial(Engine, store, worker=False, **options)
        self.store = new_engine().store  # A wrong option is refused here, not at the first call.
        """The store's URL, without its password."""
        self._backstage = Backstage(new_engine)
        weakref.finalize(self, self._backstage.close)

    def __repr__(self) -> str:
        return f"<client of {self.store}>"

    def __enter__(self) -> Self:
        self._backstage.call(Engine._settled)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connection. A later call makes a new one."""
        self._backstage.close()

    start = _giving_run(Engine.start)
    get = _giving_run(Engine.get)
    start_many = _giving_runs(Engine.start_many)
    publish = _giving_runs(Engine.publish)
    off = _on_engine(Engine.off)
    schedule = _on_engine(Engine.schedule)
    unschedule = _on_engine(Engine.unschedule)
    list_runs = _on_engine(Engine.list_runs)
    workflows = _on_engine(Engine.workflows)
    graph = _on_engine(Engine.graph)
    workers = _on_engine(Engine.workers)
    schedules = _on_engine(Engine.schedules)
    subscriptions = _on_engine(Engine.subscriptions)
    backlog = _on_engine(Engine.backlog)
    prune = _on_engine(Engine.prune)

    def run(
        self,
        workflow: WorkflowRef,
        input: Any = None,
        *,
        id: str | None = None,
        priority: int = 0,
        delay: Duration | None = None,
    ) -> RunState:
        """Start a run and wait for it. Returns the state of a completed run, or raises `RunFailed`."""
        state = self.start(workflow, input, id=id, priority=priority, delay=delay).wait()
        if state.status is not RunStatus.COMPLETED:
            raise run_failed(state)
        return state


@dataclass(frozen=True, repr=False)
class SyncRun:
    """`Run`, blocking."""

    _client: SyncClient = field(compare=False)
    id: str

    def __repr__(self) -> str:
        return f"<run {self.id!r}>"

    state = _on_run(Run.state)
    cancel = _on_run(Run.cancel)
    resume = _on_run(Run.resume)
    signal = _on_run(Run.signal)

    def wait(self, timeout: Duration | None = None) -> RunState:
        """The final state, whatever it is. A `TimeoutError` leaves the run alone."""
        ends = None if timeout is None else monotonic() + seconds(timeout)
        return self._client._backstage.call(
            lambda engine: Run(engine, self.id).wait(ends and max(round(ends - monotonic(), 2), 0)), waits=True
        )

    def events(self) -> Iterator[Transition]:
        """Every transition from the run's start, and then each as it is stored, up to the run's end."""
        streams: dict[Engine, AsyncIterator[Transition]] = {}

        async def next_after(told: int, engine: Engine) -> Transition | None:
            if engine not in streams:  # After a fork, a new engine tells the story from its start.
                streams[engine] = Run(engine, self.id).events()
                for _ in range(told):
                    await anext(streams[engine], None)
            return await anext(streams[engine], None)

        for told in count():
            if (transition := self._client._backstage.call(partial(next_after, told), waits=True)) is None:
                return
            yield transition
