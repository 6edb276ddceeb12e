"""The dashboard as a server of its own."""

import asyncio
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import override

import uvicorn

from fanin import FaninError, InvalidInput
from fanin.web.app import Dashboard
from fanin.web.connection import Connection
from fanin.web.guard import Guard, is_loopback
from fanin.web.readings import patiently


class _Server(uvicorn.Server):
    def __init__(self, app: Dashboard, on_ready: Callable[[], None]) -> None:
        # With no log_config, the caller's logging is left as it is.
        super().__init__(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
        self._app = app
        self._on_ready = on_ready

    @override
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own raises the signal again once it has stopped, so that a clean stop looks like a crash."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, self.handle_exit))
            yield

    @override
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.end_streams()
        await super().shutdown(sockets)


def run(
    store: str,
    namespace: str,
    host: str,
    port: int,
    token: str | None,
    allowed_hosts: Sequence[str],
    on_ready: Callable[[str], None],
) -> None:
    if type(port) is not int or not 0 <= port <= 65535:
        raise InvalidInput(f"port must be a whole number from 0 to 65535, not {port!r}.")
    if token is None and not is_loopback(host):
        raise InvalidInput(
            f"Other machines could reach {host!r} and read, start and cancel runs, so it needs a token. "
            "Give one (--token), or stay on 127.0.0.1."
        )
    hosts = allowed_hosts if allowed_hosts or is_loopback(host) else None
    guard = Guard(token, "none" if token is None else None, hosts)
    connection = Connection(store, namespace, create=False)
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        asyncio.run(_serve(_Server(Dashboard(connection, guard), lambda: on_ready(address)), connection, listener))


async def _serve(server: _Server, connection: Connection, listener: socket.socket) -> None:
    async with patiently():
        await connection.backend()
    await server.serve([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise FaninError(
            f"The dashboard cannot listen on {host} port {port}: {cause}. Choose another with --port, or 0 for any."
        ) from None
    # Connections inherit this. asyncio sets it only on sockets that name their protocol, which these do not.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
