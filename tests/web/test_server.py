"""The dashboard as a process: starting, refusing to, and stopping while it is watched."""

import asyncio
import re
import signal
import socket
import sys

import httpx
import pytest

from fanin import FaninError, StoreError
from fanin.web import serve
from tests.web.hosting import reaching

ALONE = "from fanin.web import serve; serve(url, namespace=namespace, port=0)"
MOUNTED = """
import fastapi, uvicorn, fanin.web
app = fastapi.FastAPI()
app.mount("/", fanin.web.create_app(url, namespace=namespace, auth="none"))
uvicorn.run(app, port=0)
"""


@pytest.mark.parametrize(
    ("script", "stop"),
    [(ALONE, signal.SIGTERM), (ALONE, signal.SIGINT), (MOUNTED, signal.SIGINT)],
    ids=["term", "int", "mounted"],
)
async def test_open_streams_do_not_hold_up_shutdown(script, stop, engine, url, namespace):
    await reaching(await engine.start("gated", id="g"), "work", "running")
    code = f"url, namespace = {url!r}, {namespace!r}\n{script}"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    try:
        async for line in process.stdout:
            if address := re.search(r"http://127\.0\.0\.1:\d+", line.decode()):
                break
        async with (
            httpx.AsyncClient(base_url=address[0], timeout=60, trust_env=False) as http,
            http.stream("GET", "/api/runs/g/events") as events,
            http.stream("GET", "/api/runs/g/live") as live,
        ):
            process.send_signal(stop)
            output, _ = await asyncio.wait_for(process.communicate(), 60)
            # These raise for a stream that was cut off rather than ended.
            await events.aread()
            await live.aread()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    assert process.returncode == 0
    assert b"Traceback" not in output


def test_an_address_beyond_loopback_needs_a_token(url):
    with pytest.raises(FaninError, match="needs a token"):
        serve(url, host="0.0.0.0", port=0)


def test_a_port_in_use_is_named(url):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(FaninError, match="--port"):
        serve(url, port=taken.getsockname()[1])


def test_a_missing_store_is_not_created(url, tmp_path):
    with pytest.raises(StoreError, match="does not exist"):
        serve(url, port=0)
    assert list(tmp_path.iterdir()) == []
