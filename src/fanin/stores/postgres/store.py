"""The store protocol, as calls of the functions in sql/."""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Any

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.batch import Batch, Reply, RunRow, StoredRun
from fanin.stores.postgres import aliases, schema, wire
from fanin.stores.postgres.connections import Connections
from fanin.stores.postgres.subscription import Subscription
from fanin.stores.protocol import Listener, WorkerRow

_BEAT_TIMEOUT = 4.0
"""Short enough to replace a dead connection within the default lease."""
_CALL_TIMEOUT = 10.0
_OPEN_TIMEOUT = 20.0
_APPEND = (files(__package__) / "sql" / "append.sql").read_text("utf-8")


@cache
def _query(namespace: str, function: str, arguments: int) -> str:
    places = ", ".join(f"${index + 1}" for index in range(arguments))
    return f"SELECT * FROM {schema.quote(namespace)}.{function}({places})"


async def _follow_up[T](read: Awaitable[T]) -> T:
    """Read the rest of an answer. The request may have changed something, so a failure must not look like a refusal."""
    try:
        return await read
    except StoreError as error:
        raise StoreUnavailable(str(error)) from None


class PostgresStore:
    def __init__(self, url: str, namespace: str) -> None:
        self._url = url
        self._namespace = namespace
        self._connections = Connections(url, namespace)
        self._subscriptions: list[asyncio.Task[None]] = []
        self._unanswered: set[str] = set()
        self._confirmed: dict[str | None, int | None] = {}
        self._had_mail = False
        """Then there may well be more, which would make the short way for appends a wasted trip."""

    async def open(self, *, create: bool = True) -> None:
        prepare = partial(schema.prepare, namespace=self._namespace, where=self._connections.where, create=create)
        await self._connections.call("open", prepare, _OPEN_TIMEOUT)

    async def close(self) -> None:
        tasks, self._subscriptions = self._subscriptions, []
        for task in tasks:
            task.cancel()
        self._connections.close()
        await asyncio.gather(*tasks, return_exceptions=True)

    def twin(self) -> PostgresStore:
        return PostgresStore(self._url, self._namespace)

    async def listen(self, listener: Listener) -> None:
        subscription = Subscription(self._connections, f"fanin.{self._namespace}", listener)
        connection = await subscription.connect()
        self._subscriptions.append(asyncio.create_task(subscription.keep(connection), name="fanin-postgres-listen"))

    async def commit(self, batch: Batch) -> Reply:
        # A try that got no answer may still be on its way. Its repeat has to leave a receipt even if it changes
        # nothing, or the first could go on to claim runs that the worker never hears of.
        worker = batch.worker
        confirmed, repeat = self._confirmed.get(worker), worker in self._unanswered
        if worker is not None:
            self._unanswered.add(worker)
        chunks = wire.only_appends(batch) if confirmed is not None and not (repeat or self._had_mail) else None
        if chunks and await self._append(worker, batch.number, confirmed, batch.idle, chunks):
            self._unanswered.discard(worker)
            self._confirmed[worker] = batch.number
            return Reply()
        arguments = wire.arguments(batch, confirmed=confirmed, remember=repeat)
        [result] = await self._call("apply_batch", *arguments, keeps_names=True)
        self._unanswered.discard(worker)
        self._confirmed[worker], *_, taken, claimed, _, _, parts = result
        if parts is None:
            parts = await _follow_up(self._call("worker_parts", worker, claimed, taken))
        reply = wire.reply(result, parts)
        self._had_mail = bool(reply.mail or reply.revoked)
        return reply

    async def read(self, runs: Sequence[tuple[str, int]]) -> list[StoredRun | None]:
        ids, positions = [id for id, _ in runs], [position for _, position in runs]
        return wire.stored_runs(await self._call("run_parts", ids, positions, True))

    async def running(self, ids: Sequence[str]) -> set[str]:
        return {id for (id,) in await self._call("running", list(ids))}

    async def list_runs(
        self, *, workflow: str | None, status: str | None, limit: int, before: int | None
    ) -> tuple[list[RunRow], int | None]:
        rows = await self._call("list_runs", workflow, status, limit + 1, before)
        page = [RunRow(*summary) for _, summary in rows[:limit]]
        return page, rows[limit - 1][0] if len(rows) > limit else None

    async def counts(self) -> dict[str, dict[str, int]]:
        counts: dict[str, dict[str, int]] = {}
        for workflow, status, total in await self._call("counts", None, None):
            counts.setdefault(workflow, {})[status] = total
        return counts

    async def backlog(self) -> int:
        return int(await self._value("backlog"))

    async def prune(self, *, ended_before: float, workflow: str | None, status: str | None, limit: int) -> int:
        return int(await self._value("prune", ended_before, workflow, status, limit))

    async def entries(self, space: str, keys: Sequence[str] | None = None) -> dict[str, bytes]:
        rows = await self._call("entries", space, None if keys is None else list(keys))
        return {row[0]: row[1] for row in rows}

    async def holders(self, keys: Sequence[str]) -> dict[str, list[str]]:
        return {row[0]: row[1] for row in await self._call("holders", list(keys))}

    async def join(self, worker: str, info: bytes) -> None:
        await self._call("add_worker", worker, info, keeps_names=True)

    async def describe(self, worker: str, info: bytes) -> None:
        await self._call("describe_worker", worker, info)

    async def beat(self, worker: str) -> list[WorkerRow]:
        return [WorkerRow(*row) for row in await self._call("beat", worker)]

    async def workers(self) -> list[WorkerRow]:
        return [WorkerRow(*row) for row in await self._call("beat", None)]

    async def evict(self, worker: str, beats: int | None = None) -> bool:
        return bool(await self._value("evict", worker, beats))

    async def _append(self, *arguments: Any) -> bool:
        if shortened := aliases.needed(arguments):
            arguments = aliases.swap(arguments, shortened)
        outcome = await self._connections.call("append", lambda own: own.execute(_APPEND, *arguments), _CALL_TIMEOUT)
        return outcome != "INSERT 0 0"

    async def _call(self, function: str, *arguments: Any, keeps_names: bool = False) -> Sequence[wire.Row]:
        """Call a function, with aliases for long names on the way there and back."""
        if shortened := aliases.needed(arguments):
            arguments = aliases.swap(arguments, shortened)
            if keeps_names:
                await self._fetch("add_long_names", (list(shortened.values()), list(shortened)))
        rows = await self._fetch(function, arguments)
        if found := aliases.found(rows):
            names = await _follow_up(self._fetch("long_names", (found,)))
            rows = aliases.swap(rows, {row[0]: row[1] for row in names})
        return rows

    def _fetch(self, function: str, arguments: tuple[Any, ...]) -> Awaitable[list[Any]]:
        query = _query(self._namespace, function, len(arguments))
        timeout = _BEAT_TIMEOUT if function == "beat" else _CALL_TIMEOUT
        return self._connections.call(function, lambda connection: connection.fetch(query, *arguments), timeout)

    async def _value(self, function: str, *arguments: Any) -> Any:
        return (await self._call(function, *arguments))[0][0]
