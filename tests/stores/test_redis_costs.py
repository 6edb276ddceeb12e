"""What the Redis store asks of the server, counted in commands and keys."""

import pytest
from redis.crc import key_slot

from fanin.stores.batch import Ask, Claim, Entry, Message, Need, Take, Write
from fanin.stores.redis import RedisStore
from tests.support.batches import LANE, ended, leaving, new_run, offer, row
from tests.support.redis_server import RedisServer


@pytest.fixture
def server(redis_server, tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def admin(server):
    with server.client() as admin:
        yield admin


@pytest.fixture
async def store(server, opened):
    return await opened(RedisStore(server.url, "fanin"))


async def commands(admin, call):
    admin.config_resetstat()
    await call
    stats = admin.info("commandstats")
    return {name.removeprefix("cmdstat_"): stat["calls"] for name, stat in stats.items() if "config" not in name}


async def test_a_step_of_a_chain_is_one_call_of_four_commands(admin, worker):
    await worker.own("r")
    used = await commands(admin, worker.commit(writes=[Write("r", 1, b"second")]))
    assert used == {"evalsha": 1, "hmget": 1, "exists": 1, "rpush": 1, "hset": 1}


async def test_each_further_run_in_a_batch_costs_one_command(admin, worker):
    async def cost(names):
        await worker.own(*names)
        used = await commands(admin, worker.commit(writes=[leaving(name, ended()) for name in names]))
        return sum(used.values())

    assert await cost([str(n) for n in range(101)]) == await cost(["alone"]) + 100


async def test_a_batch_that_changes_nothing_writes_nothing(admin, worker):
    await worker.commit(creates=[new_run("later", wake_at=1e12)], asks=[Ask("first", (Need("db", 1),))])
    before = admin.info("persistence")["rdb_changes_since_last_save"]
    await worker.commit(claim=Claim([LANE], 5), take=Take([LANE], 5), asks=[Ask("second", (Need("db", 1),))])
    assert admin.info("persistence")["rdb_changes_since_last_save"] == before


async def test_a_claim_costs_the_same_beside_many_waiting_runs(admin, client, worker):
    async def cost(count):
        waiting = [new_run(f"{count}-{n}", wake_at=1e12 * (n % 2)) for n in range(count)]
        await client.commit(creates=waiting)
        return await commands(admin, worker.claim(5))

    assert await cost(20) == await cost(10_000)


async def test_a_crowd_is_woken_in_slices_and_the_most_urgent_still_comes_first(admin, client, worker):
    crowd = [new_run(str(n), wake_at=1.0 + n) for n in range(3_500)]
    await client.commit(creates=[*crowd, new_run("urgent", wake_at=9_000.0, priority=1)])
    assert (await commands(admin, worker.claim(1)))["evalsha"] == 4
    assert (await row(worker.store, "urgent")).owner == "worker"


async def test_pruning_passes_any_number_of_kept_runs(store, worker):
    roots = [str(n) for n in range(1_800)]
    await worker.own(*roots)
    children = [new_run(f"child of {root}", family=root) for root in roots[:1_200]]
    await worker.commit(writes=[leaving(root, ended(at=float(root))) for root in roots], creates=children)
    assert await store.prune(ended_before=1e12, workflow=None, status=None, limit=550) == 550
    assert await store.prune(ended_before=1e12, workflow=None, status=None, limit=550) == 50


async def test_keys_share_one_slot_never_expire_and_go_with_their_runs(admin, store, worker):
    name = "}{other}:"
    await worker.own(name, workflow=name)
    await worker.commit(
        puts=[Entry(name, name, b"value")],
        creates=[new_run("child", family=name, lane=name), new_run("sleeper", wake_at=1e12)],
        messages=[Message(name, b"mail")],
        offers=[offer(name, name, lane=name), offer("untaken", name, lane=name)],
        asks=[Ask(name, (Need(name, 1),))],
        take=Take([name], 1),
    )
    assert {key_slot(key) for key in admin.scan_iter()} == {key_slot(b"fanin")}
    assert admin.info("keyspace")["db0"]["expires"] == 0

    reply = await worker.commit(2e12, withdrawn=["untaken"], settled=[name], claim=Claim([name, LANE], 5))
    writes = [leaving(run, ended(), mail_read=reply.mail[-1].id) for run in (name, "child", "sleeper")]
    await worker.commit(puts=[Entry(name, name, None)], writes=writes)
    await store.evict("worker")
    assert await store.prune(ended_before=1e12, workflow=None, status=None, limit=5) == 3
    assert sorted(admin.scan_iter()) == [b"{fanin}:counters", b"{fanin}:format"]
