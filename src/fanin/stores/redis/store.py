"""The store protocol, on one Redis primary."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

from fanin.errors import StoreError, StoreUnavailable
from fanin.stores.batch import RUNNING, STATUSES, Batch, Reply, RunRow, StoredRun
from fanin.stores.protocol import Listener, WorkerRow
from fanin.stores.redis import wire
from fanin.stores.redis.address import Address
from fanin.stores.redis.checks import FORMAT, check_format, check_server
from fanin.stores.redis.pool import Pool
from fanin.stores.redis.scripts import COMMIT, QUERIES, UPKEEP, Script
from fanin.stores.redis.subscription import Subscription
from fanin.stores.redis.wire import Outcome

_SLICE = 500
"""Runs read or pruned in one call, since the server does nothing else meanwhile."""


class RedisStore:
    def __init__(self, url: str, namespace: str) -> None:
        self._url = url
        self._namespace = namespace
        self._address = Address(url)
        self._prefix = f"{{{namespace}}}:".encode()
        # Channels, unlike keys, are shared by all of a server's databases.
        self._channel = f"{{{namespace}}}:notices:{self._address.db}"
        self._pool = Pool(self._address)
        self._subscriptions: list[Subscription] = []
        self._confirmed: dict[str, int] = {}
        """For each worker, the number of the last batch that the server said it had stored."""
        self._unanswered: set[str] = set()
        """Workers whose last batch may still be on its way to the server."""

    async def open(self, *, create: bool = True) -> None:
        self._pool.closed = False
        try:
            await check_server(self._pool, self._address)
            await check_format(self._pool, self._address, self._prefix, create=create)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await self._pool.close()
        while self._subscriptions:
            await self._subscriptions.pop().close()

    def twin(self) -> RedisStore:
        return RedisStore(self._url, self._namespace)

    async def listen(self, listener: Listener) -> None:
        subscription = Subscription(self._address, self._channel, listener)
        self._subscriptions.append(subscription)
        await subscription.start()

    async def commit(self, batch: Batch) -> Reply:
        request = wire.Request(batch, self._channel)
        worker = batch.worker
        if worker is None:
            return (await self._apply(request))[1]
        request.parts["confirmed"] = self._confirmed.get(worker, -1)
        if resent := worker in self._unanswered:
            # Store the number even if nothing changes, or the first copy could arrive late and claim runs.
            request.parts["resent"] = True
        self._unanswered.add(worker)
        try:
            outcome, reply = await self._apply(request)
        except StoreUnavailable:
            raise
        except StoreError as error:
            if resent:
                raise StoreUnavailable(
                    f"A batch was sent again, and its first copy may have been stored. {error}"
                ) from None
            self._unanswered.discard(worker)
            raise
        self._unanswered.discard(worker)
        if outcome == Outcome.REMEMBERED:
            self._confirmed[worker] = batch.number
        elif outcome == Outcome.ROLLED_BACK:
            # A crash or failover lost the latest writes. To go on would leave gaps in journals, so the worker's
            # runs start again from what the server has.
            await self.evict(worker)
        return reply

    async def read(self, runs: Sequence[tuple[str, int]]) -> list[StoredRun | None]:
        stored: list[StoredRun | None] = []
        for some in batched(runs, _SLICE, strict=False):
            for (run, _), found in zip(some, await self._ask(QUERIES, "read", runs=some), strict=True):
                stored.append(StoredRun(wire.run_row(found[0]), found[1], wire.mail(run, found[2])) if found else None)
        return stored

    async def running(self, ids: Sequence[str]) -> set[str]:
        rows = await self._fields(b"runs", ids)
        return {run for run, packed in rows.items() if wire.decode_row(packed).status == RUNNING}

    async def list_runs(
        self, *, workflow: str | None, status: str | None, limit: int, before: int | None
    ) -> tuple[list[RunRow], int | None]:
        rows = await self._ask(
            QUERIES,
            "list_runs",
            workflows=None if workflow is None else [workflow],
            statuses=[known for known in STATUSES if status in (None, known)],
            newest="+inf" if before is None else f"({before}",
            count=min(limit + 1, wire.MAX_COUNT),
        )
        page = rows[:limit]
        following = wire.decode_row(page[-1]).serial if page and len(rows) > limit else None
        return [wire.run_row(packed) for packed in page], following

    async def counts(self) -> dict[str, dict[str, int]]:
        counts: dict[str, dict[str, int]] = {}
        for workflow, status, count in await self._ask(QUERIES, "counts", statuses=STATUSES):
            counts.setdefault(workflow.decode(), {})[status.decode()] = count
        return counts

    async def backlog(self) -> int:
        return int(await self._pool.call(b"HGET", self._prefix + b"counters", b"ready") or 0)

    async def prune(self, *, ended_before: float, workflow: str | None, status: str | None, limit: int) -> int:
        matching = [
            (name, ending)
            for name, counts in (await self.counts()).items()
            for ending in counts
            if workflow in (None, name) and status in (None, ending) and ending != RUNNING
        ]
        total = 0
        for name, ending in matching:
            kept, more = 0, True
            while more and limit > 0:
                families, deleted, kept, more = await self._ask(
                    UPKEEP,
                    "prune",
                    workflow=name,
                    status=ending,
                    ended_before=ended_before,
                    limit=min(limit, _SLICE),
                    kept=kept,
                    slice=_SLICE,
                    statuses=STATUSES,
                )
                limit -= families
                total += deleted
        return total

    async def entries(self, space: str, keys: Sequence[str] | None = None) -> dict[str, bytes]:
        name = b"catalog:" + space.encode()
        if keys is not None:
            return await self._fields(name, keys)
        flat = await self._pool.call(b"HGETALL", self._prefix + name)
        return {key.decode(): value for key, value in batched(flat, 2, strict=True)}

    async def holders(self, keys: Sequence[str]) -> dict[str, list[str]]:
        found = await self._ask(QUERIES, "holders", keys=list(keys))
        return {key: sorted(map(bytes.decode, names)) for key, names in zip(keys, found, strict=True) if names}

    async def join(self, worker: str, info: bytes) -> None:
        await self._ask(UPKEEP, "join", info, worker=worker, format=FORMAT)

    async def describe(self, worker: str, info: bytes) -> None:
        await self._ask(UPKEEP, "describe", info, worker=worker)

    async def beat(self, worker: str) -> list[WorkerRow]:
        return wire.worker_rows(await self._ask(UPKEEP, "beat", worker=worker))

    async def workers(self) -> list[WorkerRow]:
        return wire.worker_rows(await self._ask(QUERIES, "workers"))

    async def evict(self, worker: str, beats: int | None = None) -> bool:
        return bool(await self._ask(UPKEEP, "evict", worker=worker, beats=beats))

    async def _apply(self, request: wire.Request) -> tuple[int, Reply]:
        packed = wire.encode(request.parts)
        answer = Outcome.STILL_WAKING
        while answer == Outcome.STILL_WAKING:
            answer = await self._pool.run(COMMIT, self._prefix, packed, *request.blobs)
        if isinstance(answer, int):
            return answer, Reply(applied=answer in (Outcome.REMEMBERED, Outcome.UNCHANGED))
        return answer[0], wire.reply(answer)

    async def _ask(self, script: Script, action: str, *blobs: bytes, **request: object) -> Any:
        return await self._pool.run(script, self._prefix, wire.encode(request | {"action": action}), *blobs)

    async def _fields(self, name: bytes, fields: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for some in batched(fields, _SLICE, strict=False):
            values = await self._pool.call(b"HMGET", self._prefix + name, *some)
            found |= {field: value for field, value in zip(some, values, strict=True) if value is not None}
        return found
