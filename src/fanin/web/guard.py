"""Who may make a request: its Host, its Origin and its credentials."""

import hmac
import inspect
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from fanin import InvalidInput
from fanin.web.problems import Problem

type Authenticator = Callable[[Request], bool | Response | Awaitable[bool | Response]]


class Guard:
    def __init__(self, token: str | None, auth: Authenticator | str | None, hosts: Sequence[str] | None) -> None:
        if (token is None) == (auth is None) or not (auth is None or auth == "none" or callable(auth)):
            raise InvalidInput(
                "The dashboard can read, start and cancel runs, so say who may use it, with exactly one of: "
                'token="a long secret"; auth=a function that takes the request and returns True to let it in; '
                'or auth="none", if your application already keeps others out.'
            )
        if token is not None and not (isinstance(token, str) and token and all("!" <= char <= "~" for char in token)):
            raise InvalidInput("token must be printable ASCII with no spaces, such as secrets.token_urlsafe() gives.")
        if isinstance(hosts, str):
            raise InvalidInput(f"allowed_hosts must be a list of names, such as [{hosts!r}].")
        self._token = token
        self._auth = auth if callable(auth) else None
        # With no credentials, only the Host stops a page that points a name of its own at this address.
        self._any_host = "*" in hosts if hosts is not None else auth != "none"
        self._hosts = {_host_name(host) for host in hosts or ()}

    async def check(self, request: Request, *, holds_data: bool) -> Response | None:
        """Raises a `Problem`, or returns the application's own refusal, unless the request may go on."""
        self._check_host(request.headers.get("host", ""))
        if request.method not in ("GET", "HEAD"):
            _check_origin(request)
        if self._auth:
            return await _ask(self._auth, request)
        # The page itself is the same for everyone, and is what asks for the token.
        if self._token and holds_data:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self._token.encode()):
                message = "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`."
                raise Problem(401, "token_needed", message, "Authorization", {"WWW-Authenticate": "Bearer"})
        return None

    def _check_host(self, host: str) -> None:
        name = _host_name(host)
        if not (self._any_host or is_loopback(name) or name in self._hosts):
            message = f"The Host {host!r:.100} is not allowed. Add it to allowed_hosts (--allow-host) if it is yours."
            raise Problem(403, "foreign_host", message, "Host")


def is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


def _host_name(host: str) -> str:
    name, _, port = host.rpartition(":")
    return (name if name and port.isdigit() else host).strip("[]").lower()


def _check_origin(request: Request) -> None:
    """A browser's own verdict comes first, since a proxy may rewrite the Host. Other clients send neither header."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    try:
        same = origin is None or urlsplit(origin).netloc.lower() == request.headers.get("host", "").lower()
    except ValueError:
        same = False
    if not (site == "same-origin" or (same and site in (None, "none"))):
        raise Problem(403, "foreign_origin", f"A write from another Origin ({origin!r:.100}) is refused.", "Origin")


async def _ask(auth: Authenticator, request: Request) -> Response | None:
    answer = await run_in_threadpool(auth, request)
    if inspect.isawaitable(answer):
        answer = await answer
    if isinstance(answer, Response):
        return answer
    if answer is not True:
        raise Problem(401, "not_allowed", "You may not use this dashboard. Sign in to the application first.")
    return None
