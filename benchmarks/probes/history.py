"""Stores that hold many ended runs, and what that does to everyday calls."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from itertools import batched
from statistics import median

from msgspec.structs import replace

from benchmarks.ledger import require
from benchmarks.probes.site import Site, timed
from benchmarks.probes.workflows import recorded
from benchmarks.results import Figure
from fanin import Engine
from fanin.runtime.durable.journal import encode_chunk, origin_record, records_in
from fanin.runtime.durable.lanes import run_lane
from fanin.runtime.origin import Origin, new_id
from fanin.stores.batch import Batch, Leave, NewRun, Write
from fanin.stores.urls import store_for

SMALL, LARGE = 1000, 1_000_000
NAMESPACE = "large"
WORKFLOW = "diamond"
ABOUT_THE_SAME = 2


async def fill(url: str, namespace: str, size: int) -> str:
    """Top the store up to `size` runs with copies of one that really ran. Gives the id of one of them."""
    async with Engine(url, namespace=namespace) as engine:
        model_id = (await engine.run(recorded(WORKFLOW), 0)).id
    store = store_for(url, namespace)
    await store.open()
    try:
        [model] = await store.read([(model_id, 0)])
        assert model
        first, *records = records_in(model_id, model.chunks)
        origin, rest = Origin(*first[3]), encode_chunk(records)
        fingerprint, lane = model.row.fingerprint, run_lane(WORKFLOW)
        stored = sum(sum(statuses.values()) for statuses in (await store.counts()).values())
        for numbers in batched(range(stored, size), 2000, strict=False):
            now = time.time()
            runs = [
                NewRun(
                    id, WORKFLOW, fingerprint, lane, 0, origin.created_at, _first_chunk(origin, id), wake_at=now + 60
                )
                for id in (new_id(now) for _ in numbers)
            ]
            ending = Leave("completed", lane, fingerprint, ended_at=model.row.ended_at)
            await store.commit(Batch(now, creates=runs))
            reply = await store.commit(Batch(now, writes=[Write(run.id, 1, rest, 0, ending, True) for run in runs]))
            require(not reply.refused, "the store refused a copy")
            model_id = runs[0].id
    finally:
        await store.close()
    return model_id


def _first_chunk(origin: Origin, id: str) -> bytes:
    return encode_chunk([origin_record(replace(origin, id=id))])


def _calls(client: Engine, run_id: str) -> dict[str, Callable[[], Awaitable[object]]]:
    async def show() -> None:
        state = await (await client.get(run_id)).state()
        require(len(state.completed_steps) == 4, "a stored run lacks steps")

    return {
        "Start": lambda: client.start(WORKFLOW, 0, delay=86_400),
        "Show": show,
        "A page of runs": client.list_runs,
        "A page of failed runs": lambda: client.list_runs(status="failed"),
    }


async def small_beside_large(site: Site) -> AsyncIterator[Figure]:
    size = max(SMALL, site.size(LARGE))
    small_id, large_id = await fill(site.url, "small", SMALL), await fill(site.url, NAMESPACE, size)
    async with (
        Engine(site.url, worker=False, namespace="small") as small,
        Engine(site.url, worker=False, namespace=NAMESPACE) as large,
    ):
        on_small, on_large = _calls(small, small_id), _calls(large, large_id)
        for title in on_small:
            pairs = [((await timed(on_small[title]()))[0], (await timed(on_large[title]()))[0]) for _ in range(50)]
            few, many = map(median, zip(*pairs, strict=True))
            yield Figure(f"{title}, with {SMALL:,} stored", few, "ms")
            yield Figure(f"{title}, with {size:,} stored", many, "ms", at_most=ABOUT_THE_SAME * few)
