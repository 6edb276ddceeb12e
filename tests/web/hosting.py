"""An ASGI app served on loopback from the test's own event loop, and its event streams read back."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import httpx
import uvicorn

from tests.support.waiting import until


@asynccontextmanager
async def hosted(app, dashboard=None, path="/"):
    """Gives a client whose base URL is `path`. `dashboard` is the one that `app` mounts."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            async with httpx.AsyncClient(base_url=address, timeout=60, trust_env=False, verify=False) as client:
                yield client
        finally:
            await (dashboard or app).aclose()
            server.should_exit = True
            await serving


async def events_in(response):
    """Each event's fields, with its data decoded."""
    fields = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        if value:
            fields[name] = json.loads(value) if name == "data" else value
        elif fields:
            yield fields
            fields = {}


async def reaching(run, step, status):
    async def reached():
        return (await run.state()).steps[step].status == status

    await until(reached)
    return run
