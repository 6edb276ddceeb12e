"""Several real processes on one SQLite file."""

import asyncio
import signal
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest

from fanin.stores.urls import store_for
from tests.support.batches import Sender, new_run, stored

PREAMBLE = """
import asyncio, sys
from fanin.errors import StoreError
from fanin.stores.urls import store_for
from tests.support.batches import *

async def main(store, name):
    print("ready", flush=True)
    input()
    await store.open()
    worker = await Sender.join(store, name)
{body}
    await store.close()

asyncio.run(main(store_for(*sys.argv[1:3]), sys.argv[3]))
"""
STAYS = """
    await worker.own("r")
    print("joined", flush=True)
    input()
"""
COMPETES = """
    for n in range(100):
        await worker.commit(creates=[new_run(f"{name} {n}", chunk=bytes(20_000))])
        for id in await worker.claim(2):
            await worker.commit(writes=[leaving(id, ended())])
            print(id)
"""
WRITES = """
    await worker.own("r")
    for position in range(1, 10**9):
        await worker.commit(writes=[Write("r", position, bytes(5000))], creates=[new_run(str(position))])
        print(position, flush=True)
"""
FILLS_THE_DISK = """
    import resource
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, unlimited[1]))
    run = new_run("r", chunk=bytes(1_000_000))
    try:
        await worker.commit(creates=[run])
    except StoreError as error:
        print(type(error).__name__, error)
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    assert (await worker.commit(creates=[run])).existing == []
"""


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/fanin.db"


@pytest.fixture
async def start(store_url, namespace):
    """Starts workers that all open the store at the same moment."""
    processes = []

    async def start_workers(body, *names):
        for name in names:
            command = (sys.executable, "-c", PREAMBLE.format(body=body), store_url, namespace, name)
            root = Path(__file__).parents[2]
            processes.append(await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, cwd=root))
        for process in processes:
            assert await process.stdout.readline() == b"ready\n"
        for process in processes:
            process.stdin.write(b"\n")
        return processes

    yield start_workers
    for process in processes:
        if process.returncode is None:
            process.kill()
            await process.communicate()


async def test_processes_that_start_together_on_a_missing_file_share_it(start, tmp_path):
    processes = await start(COMPETES, *"abcde")
    outputs = await asyncio.gather(*(process.communicate() for process in processes))
    assert [process.returncode for process in processes] == [0] * 5
    finished = [line for output, _ in outputs for line in output.decode().splitlines()]
    assert sorted(finished) == sorted(f"{name} {n}" for name in "abcde" for n in range(100))
    assert not list(tmp_path.glob("*-worker-*"))


async def test_a_killed_worker_is_gone_at_once_and_a_stopped_one_is_not(store, start, tmp_path):
    [process] = await start(STAYS, "victim")
    await process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    assert [worker.gone for worker in await store.workers()] == [False]
    process.kill()
    await process.communicate()
    assert [worker.gone for worker in await store.beat("someone")] == [True]
    assert await store.evict("victim")
    assert not list(tmp_path.glob("*-worker-*"))
    assert await store.backlog() == 1


async def test_a_workers_lock_outlasts_its_twin_and_probes_from_its_own_process(
    opened, store, start, store_url, namespace
):
    twin = await opened(store.twin())
    await twin.join("ours", b"")
    await twin.close()
    unrelated = await opened(store_for(store_url, namespace))
    assert [worker.gone for worker in await unrelated.workers()] == [False]
    [process] = await start("    print([worker.gone for worker in await store.workers()])", "theirs")
    assert (await process.communicate())[0] == b"[False, False]\n"
    # The lock was really held all along: without it, this is what a peer would see.
    store._presence._held.pop("ours").close()
    assert {worker.id for worker in await unrelated.workers() if worker.gone} == {"ours"}


async def test_a_kill_loses_no_commit_and_leaves_none_in_part(store, start):
    [process] = await start(WRITES, "victim")
    for _ in range(300):
        await process.stdout.readline()
    process.kill()
    confirmed = 300 + len((await process.communicate())[0].splitlines())
    chunks = len((await stored(store, "r")).chunks)
    assert chunks > confirmed
    assert await store.counts() == {"report": {"running": chunks}}
    assert (await Sender(store).commit(creates=[new_run("after")])).applied


async def test_a_disk_with_no_room_says_so_and_recovers(start):
    [process] = await start(FILLS_THE_DISK, "worker")
    output, _ = await process.communicate()
    assert output.startswith(b"StoreError ")
    assert b"cannot grow. Free some space" in output
    assert process.returncode == 0
