"""The client calls for code that has no event loop."""

import asyncio
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fanin import Every, FaninError, InvalidInput, RunConflict, RunFailed, StoreError, SyncClient, UnknownRun
from tests.engine.flows import Script, approval, echo


@pytest.fixture
def blocking(durable_url, namespace):
    with SyncClient(durable_url, namespace=namespace) as client:
        yield client


def client_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("fanin")}


async def test_every_call_works_from_a_plain_thread(worker, blocking):
    def use():
        assert blocking.run("echo", 1, id="one").result("echo") == 1
        assert blocking.start("echo", 1, id="one") == blocking.get("one")
        assert [run.wait().result("echo") for run in blocking.start_many("echo", [2, 3])] == [2, 3]
        assert [run.wait().result("echo") for run in blocking.publish("x", 4)] == [4]
        assert len(blocking.list_runs(workflow="echo", status="completed").items) == 4
        with pytest.raises(RunConflict):
            blocking.start("echo", 2, id="one")
        with pytest.raises(UnknownRun):
            blocking.get("nothing")

        run = blocking.start("approval")
        with pytest.raises(TimeoutError):
            run.wait(0.01)
        run.signal("approve", 5)
        assert [str(transition.status) for transition in run.events()][-2:] == ["done", "completed"]
        assert (run.state().result("approve"), run.cancel()) == (5, False)

        with pytest.raises(RunFailed, match="a is broken"):
            blocking.run("flow", id="two")
        script.broken.clear()
        blocking.get("two").resume()
        assert blocking.get("two").wait().status == "completed"

        assert blocking.unschedule(blocking.schedule("echo", Every(3600)))
        assert blocking.off("x", "echo")
        assert blocking.prune(0) == 6

    script = Script(broken={"a"})
    async with worker(workflows=[echo(on="x"), approval(), script.workflow("a")]):
        await asyncio.to_thread(use)


async def test_many_threads_share_one_client(worker, blocking):
    def use():
        with ThreadPoolExecutor(16) as pool:
            return [state.result("echo") for state in pool.map(lambda n: blocking.run("echo", n), range(64))]

    async with worker(workflows=[echo()]):
        assert await asyncio.to_thread(use) == [*range(64)]


async def test_it_works_inside_a_running_loop(blocking):
    run = blocking.start(echo())
    assert run.cancel()
    assert run.wait().status == "cancelled"


def test_both_sides_of_a_fork_go_on_using_it(durable_url, namespace):
    command = [sys.executable, Path(__file__).with_name("forking.py"), durable_url, namespace]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.stdout, ended.stderr) == ("child-early child-late parent\n", "")


def test_closing_ends_a_wait_in_another_thread(blocking):
    events = blocking.start(approval()).events()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(list, events)
        while not waiting.done():
            blocking.close()
    assert isinstance(waiting.exception(), FaninError)


def test_it_connects_on_first_use_and_leaves_no_thread_when_dropped(tmp_path):
    before = client_threads()
    client = SyncClient(f"sqlite:///{tmp_path}/fanin.db")
    assert not [*tmp_path.iterdir()]
    client.start(echo())
    del client
    gc.collect()
    for thread in client_threads() - before:
        thread.join(30)
    assert client_threads() <= before


def test_a_wrong_option_is_refused_at_once_and_a_missing_store_may_appear_later(tmp_path):
    url = f"sqlite:///{tmp_path}/fanin.db"
    with pytest.raises(InvalidInput):
        SyncClient(url, codec="json")
    reader = SyncClient(url, create=False)
    with pytest.raises(StoreError):
        reader.list_runs()
    with SyncClient(url) as writer, reader:
        assert reader.get(writer.start(echo()).id).state().status == "running"
