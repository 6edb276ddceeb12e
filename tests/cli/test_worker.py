"""`fanin worker`, alone and with `--processes`."""

import json
import os
import re
import signal
import socket
from urllib.request import urlopen

import pytest

from tests.cli.shell import is_alive
from tests.support.waiting import until

SLOW = """
    flow = Workflow("flow")

    @flow.step
    async def slow():
        await gate("slow")
"""
COUNTS = pytest.mark.parametrize("processes", [1, 2])


async def ready(process, count):
    """The pids of the first processes to be at work."""
    await until(lambda: process.log().count("is working") >= count)
    return [int(pid) for pid in re.findall(r"Process (\d+) is working", process.log())]


async def busy(sh, processes, source=SLOW):
    sh.write("flow.py", source)
    process = sh.spawn("worker", "flow.py", "--processes", str(processes), "--drain", "10m")
    pids = await ready(process, processes)
    sh.fanin("start", "flow", "--id", "a")
    await sh.reaches("slow")
    return process, pids


@COUNTS
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the process", "to the group"])
async def test_sigterm_drains(sh, processes, send):
    process, pids = await busy(sh, processes)
    send(process.pid, signal.SIGTERM)
    await until(lambda: process.log().count("is draining") == processes)
    await until(lambda: process.log().count("has stopped") == processes - 1)
    assert sh.json("show", "a")["active_steps"] == ["slow"]
    sh.touch("slow")
    assert process.wait() == 0
    assert sh.json("show", "a")["status"] == "completed"
    assert not any(map(is_alive, pids))


@COUNTS
async def test_a_second_signal_hands_back_at_once(sh, processes):
    process, _ = await busy(sh, processes)
    process.send_signal(signal.SIGTERM)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    state = sh.json("show", "a")
    assert (state["status"], state["worker"]) == ("running", None)


@pytest.mark.parametrize("call", ["time.sleep(600)", 'import hashlib; hashlib.pbkdf2_hmac("sha512", b"", b"", 10**9)'])
async def test_a_second_signal_ends_a_worker_whose_loop_is_blocked(sh, call):
    process, _ = await busy(sh, 1, SLOW.replace('await gate("slow")', f'mark("slow"); {call}'))
    process.send_signal(signal.SIGTERM)
    process.send_signal(signal.SIGINT)
    assert await until(process.poll) == 1
    assert "Stopped without waiting" in process.log()


async def test_a_process_that_dies_is_replaced(sh):
    process, pids = await busy(sh, 2)
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    sh.touch("slow")
    assert len(set(await ready(process, 4))) == 4
    assert sh.json("show", "a", "--wait")["status"] == "completed"
    assert process.log().count("killed by signal 9") == 2


@pytest.mark.parametrize("step", ['await gate("slow")', 'mark("slow"); time.sleep(600)'], ids=["waits", "blocks"])
async def test_no_process_outlives_a_killed_parent(sh, step):
    process, pids = await busy(sh, 2, SLOW.replace('await gate("slow")', step))
    process.kill()
    await until(lambda: not any(map(is_alive, pids)))


async def test_queues_say_which_steps_a_worker_takes(sh):
    sh.write("flow.py", 'flow = Workflow("flow", [Step("a", lambda: os.getpid(), queue="gpu")])')
    await ready(sh.spawn("worker", "flow.py"), 1)
    [pid] = await ready(sh.spawn("worker", "flow.py", "--queues", "gpu,big", "--concurrency", "3"), 1)
    assert sh.json("start", "flow", "--wait")["steps"]["a"]["result"] == pid
    assert re.search(rf"{pid} .* of 3 +big,gpu +flow", sh.fanin("workers").stdout)


def test_a_bad_file_or_option_is_reported_once(sh):
    sh.write("flow.py", SLOW)
    sh.write("broken.py", "import nowhere")
    assert "nowhere" in sh.refusal("worker", "broken.py", "--processes", "3")
    assert "--processes" in sh.refusal("worker", "flow.py", "--processes", "0")
    assert "memory://" in sh.refusal("worker", "flow.py", "--processes", "2", "--store", "memory://")


async def test_json_logs_name_the_run_that_failed(sh):
    sh.write("flow.py", 'flow = Workflow("flow", [Step("a", lambda: 1 / 0)])')
    await ready(process := sh.spawn("worker", "flow.py", "--json"), 1)
    sh.fanin("start", "flow", "--id", "a", "--wait", status=1)
    process.terminate()
    process.wait()
    errors = [record for record in map(json.loads, process.log().splitlines()) if record["level"] == "error"]
    assert errors[-1]["run_id"] == "a"
    assert "ZeroDivisionError" in errors[-1]["message"]


async def test_an_engine_is_served_as_it_is(sh):
    sh.write(
        "app.py",
        """
        engine = Engine("sqlite:///own.db")

        @engine.on("ping")
        async def pong(ctx):
            mark("pong")
        """,
    )
    assert "its own" in sh.refusal("worker", "app.py:engine", "--store", "other.db")
    await ready(sh.spawn("worker", "app.py:engine"), 1)
    sh.fanin("publish", "ping", "--store", "own.db")
    await sh.reaches("pong")


async def test_metrics_are_served(sh):
    sh.write("flow.py", SLOW)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port}" in sh.refusal("worker", "flow.py", "--metrics-port", port)
    await ready(sh.spawn("worker", "flow.py", "--metrics-port", port, "--concurrency", "7"), 1)
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        assert b"fanin_slots 7" in response.read()
