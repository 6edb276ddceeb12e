"""`fanin ui`."""

from typing import Annotated, Any

from cyclopts import Parameter

from fanin import web
from fanin.cli import streams
from fanin.cli.logs import show_logs
from fanin.cli.options import DEFAULT, Json, Store


def ui(
    *,
    port: Annotated[int, Parameter(alias="-p", metavar="N")] = 8080,
    host: Annotated[str, Parameter(metavar="ADDRESS")] = "127.0.0.1",
    token: Annotated[str | None, Parameter(env_var="FANIN_TOKEN", metavar="SECRET")] = None,
    allowed_hosts: Annotated[list[str] | None, Parameter(name="--allow-host", metavar="NAME")] = None,
    json: Json = False,
    store: Store = DEFAULT,
) -> None:
    """Serve the dashboard and its JSON API. It needs only the store, not the workflows' code.

    Parameters
    ----------
    port
        With 0, any free port.
    host
        The address to listen on. Any but a loopback address needs a token.
    token
        What every visitor must give.
    allowed_hosts
        A name by which the dashboard is reached, as through a proxy. Repeat it for more.
    """
    show_logs(for_worker=True)
    options: dict[str, Any] = {"on_ready": lambda url: streams.write_json({"url": url})} if json else {}
    web.serve(
        store.url,
        namespace=store.namespace,
        host=host,
        port=port,
        token=token,
        allowed_hosts=allowed_hosts or (),
        **options,
    )
