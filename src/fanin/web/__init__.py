"""The dashboard and its JSON API. They need the `ui` extra, which is imported when one of these is called."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from fanin import FaninError

if TYPE_CHECKING:
    from fanin import Engine
    from fanin.web.app import Dashboard
    from fanin.web.guard import Authenticator

__all__ = ["create_app", "serve"]


def create_app(
    store: str | Engine,
    *,
    namespace: str = "fanin",
    token: str | None = None,
    auth: Authenticator | Literal["none"] | None = None,
    allowed_hosts: Sequence[str] | None = None,
    max_body: int | None = None,
) -> Dashboard:
    """The ASGI app, to mount under any path. `store` is a URL, or an engine that the application keeps open.

    Say who may use it, with one of: `token=`; `auth=`, a function of the request; or `auth="none"`.
    """
    with _extra():
        from fanin.web.app import Dashboard
        from fanin.web.connection import Connection
        from fanin.web.guard import Guard

    return Dashboard(Connection(store, namespace, create=True), Guard(token, auth, allowed_hosts), max_body)


def serve(
    store: str,
    *,
    namespace: str = "fanin",
    host: str = "127.0.0.1",
    port: int = 8080,
    token: str | None = None,
    allowed_hosts: Sequence[str] = (),
    on_ready: Callable[[str], None] = lambda address: print(f"The dashboard is at {address}", flush=True),
) -> None:
    """Serve the dashboard until SIGINT or SIGTERM. `on_ready` gets its address. Port 0 picks a free one."""
    with _extra():
        from fanin.web.server import run

    run(store, namespace, host, port, token, allowed_hosts, on_ready)


@contextmanager
def _extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise FaninError(
            "The dashboard needs the extra fanin[ui]. Add it with: pip install starlette uvicorn"
        ) from None
