"""The engine: a client of one store, and by default a worker too."""

import asyncio
import signal
import threading
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Literal, Self

from fanin.definition.durations import Duration, checked_seconds
from fanin.definition.names import count_problem, name_problem
from fanin.definition.step import DEFAULT_QUEUE
from fanin.definition.workflow import Workflow
from fanin.errors import FaninError, InvalidInput, StoreError
from fanin.runtime.context import Middleware, middleware_problem
from fanin.runtime.durable.catalog import Catalog
from fanin.runtime.durable.link import Link
from fanin.runtime.durable.observer import Load, Observer
from fanin.runtime.durable.orders import send_orders
from fanin.runtime.durable.registry import Registry, with_chained
from fanin.runtime.durable.together import Together, shared_read
from fanin.runtime.durable.triggers import Triggers
from fanin.runtime.durable.waiters import Waiters
from fanin.runtime.durable.writer import JournalWriter
from fanin.runtime.values.codec import DEFAULT_CODEC, Codec
from fanin.stores.urls import redact, store_for

DEFAULT_STORE = "sqlite:///fanin.db"


class Engine(Triggers):
    """Use it in `async with`. With `worker="own"` it works only on the runs that it starts or resumes itself.

    Workers that give one `service` name are releases of one program: a new one retires the subscriptions and
    schedules of every workflow that it has dropped. With no name it must also share a workflow with the old one.
    """

    def __init__(
        self,
        store: str = DEFAULT_STORE,
        *,
        workflows: Iterable[Workflow] = (),
        worker: bool | Literal["own"] = True,
        concurrency: int = 100,
        lease: Duration = 10.0,
        drain: Duration = 10.0,
        retention: Duration | None = None,
        namespace: str = "fanin",
        queues: Sequence[str] = (DEFAULT_QUEUE,),
        middleware: Sequence[Middleware] = (),
        codec: Codec | None = None,
        observers: Sequence[Observer] = (),
        stall_timeout: Duration = 300.0,
        outage_timeout: Duration = 30.0,
        create: bool = True,
        service: str | None = None,
    ) -> None:
        super().__init__()
        problems = _option_problems(store, worker, concurrency, queues, middleware, codec, service)
        if problem := next(filter(None, problems), None):
            raise InvalidInput(f"{problem}.")
        self._declared += with_chained(workflows)
        self._url = store
        self.store = redact(store)
        """The store's URL, without its password."""
        self.namespace = namespace
        self._role = worker
        self._concurrency = concurrency
        self._lease = checked_seconds("lease", lease)
        self._drain = checked_seconds("drain", drain, zero=True)
        self._retention = None if retention is None else checked_seconds("retention", retention, zero=True)
        self._queues = queues
        self._observers = tuple(observers)
        watchers = (observer.attempt for observer in observers if type(observer).attempt is not Observer.attempt)
        self._middleware = (*watchers, *middleware)
        self._codec = codec or DEFAULT_CODEC
        self._stall_timeout = checked_seconds("stall_timeout", stall_timeout)
        self._outage_timeout = checked_seconds("outage_timeout", outage_timeout, zero=True)
        self._create = create
        self._service = service
        self._open = False

    def __repr__(self) -> str:
        return f"<engine on {self.store}>"

    @property
    def load(self) -> Load:
        if not (worker := self._worker):
            return Load(0, 0, 0, 0)
        slots = worker.dispatcher
        return Load(slots.slots, slots.slots - slots.free, len(slots.queue), len(worker.runs))

    async def __aenter__(self) -> Self:
        if self._open:
            raise FaninError("This engine is already open.")
        self._link = link = Link(store_for(self._url, self.namespace), self.store, self._outage_timeout)
        self._open, self._hurry = True, asyncio.Event()
        self._catalog = Catalog(link, self._codec)
        self._registry = Registry(self._catalog, self._role, self._queues, self._service)
        self._waiters = Waiters(link, self._state_of)
        self._writer = JournalWriter(link)
        self._reads = Together(link, lambda runs: link.call(link.store.read, runs))
        self._roster = shared_read(link, lambda: link.call(link.store.workers))
        self._orders = Together(link, partial(send_orders, link))
        try:
            await link.store.open(create=self._create)
            await self._registry.register(self._declared, late=False)
            await self._make_early_changes()
            if self._role:
                await self._start_worker()
        except BaseException:
            self._hurry.set()
            await self.__aexit__()
            raise
        for observer in self._observers:
            link.spawn(observer.watch(self))
        if self._retention is not None:
            link.spawn(self._prune_for_ever(self._retention))
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._settled()
            await self._stop_worker()
        finally:
            self._open, self._early_changes = False, []
            self._link.closed = True
            self._waiters.close()
            await self._link.close()

    async def serve(self) -> None:
        """Work until SIGINT or SIGTERM, then drain. A second signal hands everything back at once."""
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def on_signal(*_: object) -> None:
            loop.call_soon_threadsafe(lambda: (self._hurry if stop.is_set() else stop).set())

        async with AsyncExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, on_signal))
            if not self._open:
                await stack.enter_async_context(self)
            stopped = asyncio.ensure_future(stop.wait())
            stack.callback(stopped.cancel)
            await asyncio.wait([stopped, self._writer.task], return_when=asyncio.FIRST_COMPLETED)
            if self._open:
                self._link.check_open()
                await self._stop_worker()

    async def _register(self, workflows: Iterable[Workflow]) -> None:
        await self._registry.register(workflows, late=True)
        if self._worker:
            await self._worker.membership.serve_what_is_registered()

    async def _start_worker(self) -> None:
        # A client, such as a command that lists runs, should not wait for these to load.
        from fanin.runtime.durable.membership import Membership
        from fanin.runtime.durable.worker import Worker

        link = self._link
        worker = Worker(self, self._concurrency, self._queues, self._middleware, own_only=self._role == "own")
        worker.membership = Membership(worker, self._lease, self._stall_timeout)
        self._worker, self._waiters.owned = worker, worker.runs
        self._registry.worker_id = lambda: worker.membership.id
        await worker.membership.begin(await link.call(link.store.workers))

    async def _stop_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.membership.leave(self._drain, self._hurry)
            self._link.hear(None)

    async def _prune_for_ever(self, retention: float) -> None:
        while True:
            try:
                await self.prune(retention)
            except StoreError as error:
                self._link.note_outage(error)
            await asyncio.sleep(min(max(retention / 2, 0.1), retention / 20 + 60))


def _option_problems(
    store: object,
    worker: object,
    concurrency: object,
    queues: object,
    middleware: object,
    codec: object,
    service: object,
) -> Iterable[str | None]:
    if not isinstance(store, str):
        yield 'store must be a URL such as "sqlite:///fanin.db". Workflows go in workflows=[...]'
    if not isinstance(worker, bool) and worker != "own":
        yield f'worker must be True, False or "own", not {worker!r}'
    yield count_problem("concurrency", concurrency)
    if service is not None:
        yield name_problem("service", service)
    if isinstance(queues, list | tuple | set | frozenset) and queues:
        yield from (name_problem("A queue's name", queue) for queue in queues)
    else:
        yield f'queues must be a list of names, such as ["default", "gpu"], not {queues!r}'
    yield middleware_problem(middleware)
    if codec is not None and not isinstance(codec, Codec):
        yield f"codec must be Codec({{Type: (to_plain, from_plain)}}), not {codec!r}"
