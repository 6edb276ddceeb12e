"""The client calls for code that has no event loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Concatenate, Self

from fanin.definition.durations import Duration
from fanin.definition.timetable import Cron, Every
from fanin.definition.workflow import Workflow, WorkflowRef
from fanin.runtime.durable.engine import DEFAULT_STORE, Engine
from fanin.runtime.durable.observer import Observer
from fanin.runtime.durable.run import Run
from fanin.runtime.transitions import Transition
from fanin.runtime.values.codec import Codec


class Backstage:
    """An open engine on an event loop in a thread of its own."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._main, name="fanin-client", daemon=True)
        self._thread.start()
        try:
            self.call(engine.__aenter__)
        except BaseException:
            self._loop.call_soon_threadsafe(self._loop.stop)
            raise

    def call[T](self, operation: Callable[[], Awaitable[T]]) -> T:
        async def perform() -> T:
            return await operation()

        future = asyncio.run_coroutine_threadsafe(perform(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        if self.pid == os.getpid():
            closing = asyncio.run_coroutine_threadsafe(self.engine.__aexit__(), self._loop)
            closing.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._loop.stop))
            if threading.current_thread() is not self._thread:
                self._thread.join(5)

    def _main(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_forever()


def _on_engine[**P, T](
    method: Callable[Concatenate[Engine, P], Awaitable[T]],
) -> Callable[Concatenate[SyncClient, P], T]:
    def blocking(client: SyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client._call(lambda engine: method(engine, *args, **kwargs))

    blocking.__doc__ = method.__doc__
    return blocking


def _giving_run[**P](
    method: Callable[Concatenate[Engine, P], Awaitable[Run]],
) -> Callable[Concatenate[SyncClient, P], SyncRun]:
    def blocking(client: SyncClient, /, *args: P.args, **kwargs: P.kwargs) -> SyncRun:
        return SyncRun(client, _on_engine(method)(client, *args, **kwargs).id)

    return blocking


def _giving_runs[**P](
    method: Callable[Concatenate[Engine, P], Awaitable[list[Run]]],
) -> Callable[Concatenate[SyncClient, P], list[SyncRun]]:
    return lambda client, /, *args, **kwargs: [
        SyncRun(client, run.id) for run in _on_engine(method)(client, *args, **kwargs)
    ]


def _on_run[**P, T](method: Callable[Concatenate[Run, P], Awaitable[T]]) -> Callable[Concatenate[SyncRun, P], T]:
    return lambda run, /, *args, **kwargs: run._client._call(
        lambda engine: method(Run(engine, run.id), *args, **kwargs)
    )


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
        options: dict[str, Any] = {"workflows": list(workflows), "observers": list(observers), "codec": codec}
        options |= {"namespace": namespace, "outage_timeout": outage_timeout, "create": create}
        self._new_engine: Callable[[], Engine] = lambda: Engine(store, worker=False, **options)
        self._new_engine()  # A wrong option is refused here, not at the first call.
        self._lock = threading.Lock()
        self._backstage: Backstage | None = None
        self._close: Callable[[], object] = lambda: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._close()
            self._backstage = None

    start = _giving_run(Engine.start)
    get = _giving_run(Engine.get)
    start_many = _giving_runs(Engine.start_many)
    publish = _giving_runs(Engine.publish)
    run = _on_engine(Engine.run)
    list_runs = _on_engine(Engine.list_runs)
    workflows = _on_engine(Engine.workflows)
    workers = _on_engine(Engine.workers)
    schedules = _on_engine(Engine.schedules)
    subscriptions = _on_engine(Engine.subscriptions)
    backlog = _on_engine(Engine.backlog)
    prune = _on_engine(Engine.prune)

    def schedule(self, workflow: WorkflowRef, when: Cron | Every, input: Any = None, *, name: str | None = None) -> str:
        return self._call(lambda engine: engine.schedule(workflow, when, input, name=name))

    def unschedule(self, name: WorkflowRef) -> bool:
        return self._call(lambda engine: engine.unschedule(name))

    def _call[T](self, operation: Callable[[Engine], Awaitable[T]]) -> T:
        with self._lock:
            if self._backstage is None or self._backstage.pid != os.getpid():
                self._backstage = Backstage(self._new_engine())
                self._close = weakref.finalize(self, self._backstage.close)
            backstage = self._backstage
        return backstage.call(lambda: operation(backstage.engine))


class SyncRun:
    """`Run`, blocking."""

    def __init__(self, client: SyncClient, id: str) -> None:
        self._client = client
        self.id = id

    def __repr__(self) -> str:
        return f"<run {self.id!r}>"

    state = _on_run(Run.state)
    wait = _on_run(Run.wait)
    cancel = _on_run(Run.cancel)
    resume = _on_run(Run.resume)
    signal = _on_run(Run.signal)

    def events(self) -> Iterator[Transition]:
        async def begin(engine: Engine) -> Any:
            return Run(engine, self.id).events()

        events = self._client._call(begin)
        with suppress(StopAsyncIteration):
            while True:
                yield self._client._call(lambda _: anext(events))
