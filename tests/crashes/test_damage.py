"""A full disk, a file that cannot be used, and single runs that cannot be read."""

import asyncio
import random
import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest
from msgspec import msgpack

from fanin import Engine, Retry, Step, StoreError, StoreUnavailable, Workflow
from fanin.stores.batch import Batch, Message, NewRun
from fanin.stores.urls import store_for
from tests.crashes.flows import WORKFLOWS, let_go
from tests.support.waiting import until

RUNS = 300
on_sqlite = pytest.mark.parametrize("durable_url", ["sqlite"], indirect=True)


@contextmanager
def no_room_past(size):
    """No file of this process can be written past this size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
async def store(durable_url, namespace):
    await (store := store_for(durable_url, namespace)).open()
    yield store
    await store.close()


@on_sqlite
@pytest.mark.parametrize("worker", [True, False])
async def test_a_start_on_a_full_disk_is_refused_and_leaves_nothing(ledger, client, engine_here, worker):
    engine = await engine_here(worker=worker)
    with no_room_past(2**22), pytest.raises(StoreError, match=r"cannot grow\. Free some space") as refusal:
        await engine.start("single", bytes(2**23), id="large")
    assert not isinstance(refusal.value, StoreUnavailable)
    await engine.start("single", id="small")
    assert [run.id for run in await client.list_runs()] == ["small"]
    assert ledger.find(run="large") == []


@on_sqlite
async def test_a_result_waits_for_room_on_the_disk(engine_here, caplog):
    calls = []
    workflow = Workflow("large")
    workflow.step(lambda: calls.append("make") or bytes(2**23), name="make")
    workflow.step(lambda ctx: calls.append("use") or len(ctx.result("make")), name="use")
    engine = await engine_here(workflows=[workflow])
    with no_room_past(2**22):
        run = await engine.start(workflow)
        await until(lambda: "cannot grow" in caplog.text)
        with pytest.raises(StoreError, match="cannot grow"):
            await engine.start(workflow)
        assert calls == ["make"]
    assert (await run.wait()).result("use") == 2**23
    assert calls == ["make", "use"]
    assert caplog.text.count("cannot grow") == 1


async def test_a_redis_that_is_out_of_memory_refuses_starts_and_loses_nothing(redis_server, tmp_path, ledger, caplog):
    with type(redis_server)(tmp_path) as server, server.client() as admin:
        async with Engine(server.url, workflows=WORKFLOWS) as engine:
            run = await engine.start("held")
            await ledger.wait_for(1, step="middle")
            admin.config_set("maxmemory", 1)
            let_go()
            await until(lambda: "maxmemory" in caplog.text)
            with pytest.raises(StoreError, match="maxmemory"):
                await engine.start("single")
            admin.config_set("maxmemory", 0)
            assert (await run.wait()).status == "completed"
    assert [entry.step for entry in ledger.find()] == ["first", "middle", "last"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        # Permissions do not bind root. SQLite treats a file as read-only if byte 18 names a later write format.
        (lambda content: content[:18] + b"\x03" + content[19:], "cannot be written. Give this user write access"),
        (lambda content: content[:4096].ljust(len(content), b"\xab"), "is damaged. Restore it"),
        (lambda content: content[: len(content) // 2], "is damaged. Restore it"),
        (lambda _: b"id,name\n" * 100, "is not a SQLite database"),
    ],
)
async def test_a_file_that_cannot_be_used_is_refused_untouched(tmp_path, spoil, message):
    path = tmp_path / "fanin.db"
    async with Engine(f"sqlite:///{path}", workflows=WORKFLOWS, worker=False) as engine:
        await engine.start("single", id="kept")
    sound = path.read_bytes()
    path.write_bytes(spoil(sound))
    with pytest.raises(StoreError, match=message):
        await Engine(f"sqlite:///{path}", workflows=WORKFLOWS).__aenter__()
    assert path.read_bytes() == spoil(sound)
    path.write_bytes(sound)
    async with Engine(f"sqlite:///{path}", worker=False) as engine:
        assert [run.id for run in await engine.list_runs()] == ["kept"]


async def test_an_unreadable_run_or_message_stops_no_other(store, client, engine_here, caplog):
    good = await client.start("single")
    [stored] = await store.read([(good.id, 0)])
    creates = [
        NewRun("noise", "single", stored.row.fingerprint, "run:single", 1, 0.0, b"\xc1 noise"),
        NewRun("shapeless", "single", "no such graph", "run:single", 1, 0.0, stored.chunks[0]),
    ]
    await store.commit(Batch(0.0, creates=creates, messages=[Message(good.id, b"\xc1")]))
    await engine_here()
    assert (await good.wait()).status == "completed"

    for run in creates:
        assert caplog.text.count(f'The journal of run "{run.id}" cannot be read') == 1
        with pytest.raises(StoreError, match="cannot be read"):
            await (await client.get(run.id)).state()

    async def set_aside():
        return all(run.row.owner is None for run in await store.read([(run.id, 0) for run in creates]))

    await until(set_aside)
    assert await (await client.get("noise")).cancel()
    assert [run.id for run in await client.list_runs(status="running")] == ["shapeless"]


def scrambled(value, chance):
    """The same, but for one part somewhere inside."""
    if isinstance(value, list) and value and chance.random() < 0.93:
        spot = chance.randrange(len(value))
        return [*value[:spot], scrambled(value[spot], chance), *value[spot + 1 :]]
    return chance.choice([None, -1, -7, 0, 1, 2, 5, 12, 21, 2**40, 0.5, "text", b"\xc1", [], [None], {"key": 1}, True])


@on_sqlite
async def test_no_damage_to_a_journal_stops_a_worker(durable_url, engine_here, caplog):
    async def flaky(ctx):
        ctx.set_payload({"attempt": ctx.attempt})
        ctx.log.warning("attempt %d", ctx.attempt)
        if ctx.attempt == 1:
            raise ValueError
        return [1, 2]

    async def fails(ctx):
        raise ValueError

    async def rests(ctx):
        resting.append(ctx.payload["attempt"])
        await rested.wait()

    resting, rested = [], asyncio.Event()
    steps = [Step("flaky", flaky, retry=Retry(2, delay=0), depends_on=[]), Step("fails", fails, depends_on=[])]
    workflow = Workflow(
        "varied", steps, fail_fast=False, timeout=3600, on_complete=Workflow("next", [Step("s", fails)])
    )
    workflow.step(rests, depends_on=[workflow.map(over="flaky", name="each")(lambda ctx, item: item)])
    first = await engine_here(workflows=[workflow], concurrency=1000)
    await first.start_many(workflow, [None] * RUNS)
    await until(lambda: len(resting) == RUNS)
    await first.__aexit__(None, None, None)

    chance = random.Random(1)
    with closing(sqlite3.connect(durable_url.removeprefix("sqlite:///"))) as file, file:
        for [seq] in file.execute("SELECT seq FROM runs").fetchall():
            id, chunk = chance.choice(file.execute("SELECT * FROM journal WHERE id >> 28 = ?", [seq]).fetchall())
            damaged = msgpack.encode(scrambled(msgpack.decode(chunk), chance))
            file.execute("UPDATE journal SET chunk = ? WHERE id = ?", [damaged, id])
    rested.set()
    second = await engine_here(workflows=[workflow])
    sound = await second.start(workflow, priority=-1)
    assert (await sound.wait()).steps["rests"].status == "done"
    await until(lambda: second.load.busy == 0)
    assert caplog.text.count("cannot be read") > RUNS / 2
    assert (await (await second.start(workflow)).wait()).steps["rests"].status == "done"
