"""The ASGI app: its routes, and what happens to every request and response."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import compile_path
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from fanin import FaninError, InvalidInput
from fanin.web import reads, streams, writes
from fanin.web.calls import Call
from fanin.web.connection import Connection
from fanin.web.guard import Guard
from fanin.web.problems import Problem, problem_of
from fanin.web.readings import patiently

MAX_BODY = 2**20

_RUN, _STEP = "/runs/{id}", "/runs/{id}/steps/{step}"
ROUTES: list[tuple[str, str, Callable[[Call], Awaitable[Any]], str]] = [
    ("GET", "/overview", reads.overview, ""),
    ("GET", "/attention", reads.attention, ""),
    ("GET", "/workflows", reads.workflows, ""),
    ("GET", "/workflows/{name}/graph", reads.workflow_graph, ""),
    ("GET", "/workers", reads.workers, ""),
    ("GET", "/schedules", reads.schedules, ""),
    ("GET", "/subscriptions", reads.subscriptions, ""),
    ("POST", "/events", writes.publish, ""),
    ("GET", "/runs", reads.runs, "workflow status limit cursor explain"),
    ("POST", "/runs", writes.start, ""),
    ("GET", _RUN, reads.run, "results"),
    ("POST", f"{_RUN}/cancel", writes.cancel, ""),
    ("POST", f"{_RUN}/resume", writes.resume, ""),
    ("POST", f"{_RUN}/signal", writes.signal, ""),
    ("GET", f"{_RUN}/events", streams.transitions, ""),
    ("GET", f"{_RUN}/live", streams.live, ""),
    ("GET", f"{_RUN}/graph", reads.graph, ""),
    ("GET", f"{_RUN}/previews", reads.previews, ""),
    ("GET", f"{_RUN}/input", reads.run_input, ""),
    ("GET", f"{_RUN}/payload", reads.payload, ""),
    ("GET", _STEP, reads.step, "item"),
    ("GET", f"{_STEP}/result", reads.result, "item"),
    ("GET", f"{_STEP}/items", reads.items, "status offset limit"),
]
"""The method, the path under `/api`, what answers, and the parameters that its query may have."""

_PATTERNS = {path: compile_path(f"/api{path}")[0] for _, path, _, _ in ROUTES}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Dashboard:
    def __init__(self, connection: Connection, guard: Guard, max_body: int | None = None) -> None:
        if max_body is not None and not (type(max_body) is int and max_body > 0):
            raise InvalidInput(f"max_body must be a number of bytes above 0, not {max_body!r}.")
        self._connection = connection
        self._guard = guard
        self._max_body = max_body or MAX_BODY
        self._files = StaticFiles(directory=Path(__file__).parent / "static")
        self._streams: set[asyncio.Event] = set()

    async def aclose(self) -> None:
        """End every event stream and let go of the store. The end of the event loop does the same."""
        self.end_streams()
        await self._connection.close()

    def end_streams(self) -> None:
        for closing in self._streams:
            closing.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self.aclose()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await self._serve(Request(scope, receive), send)

    async def _serve(self, request: Request, send: Send) -> None:
        path = _own_path(request.scope)
        is_api = f"{path}/".startswith("/api/")
        try:
            refusal = await self._guard.check(request, holds_data=is_api)
            response = refusal or await (self._answer(request, path) if is_api else self._file(request, path))
        except ClientDisconnect:
            return
        except HTTPException as error:
            code = "wrong_method" if error.status_code == 405 else "unknown_route"
            response = _refusal(Problem(error.status_code, code, str(error.detail), headers=error.headers))
        except FaninError as error:
            response = _refusal(problem_of(error))
        except Problem as problem:
            response = _refusal(problem)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = b"cache-control", b"no-store" if is_api else b"no-cache"
                message = {**message, "headers": [*message["headers"], *_HEADERS, caching]}
            await send(message)

        self._streams.add(closing := response.closing if isinstance(response, streams.EventStream) else asyncio.Event())
        try:
            await response(request.scope, request.receive, send_with_headers)
        finally:
            self._streams.discard(closing)

    async def _file(self, request: Request, path: str) -> Response:
        if not path:
            # The page finds everything else relative to its own address.
            return RedirectResponse(f"./{quote(request.scope['path'].rpartition('/')[2])}/")
        response = await self._files.get_response(unquote(path).lstrip("/") or "index.html", request.scope)
        if path.endswith(".js"):
            response.headers["content-type"] = "text/javascript; charset=utf-8"  # Some systems' tables say otherwise.
        return response

    async def _answer(self, request: Request, path: str) -> Response:
        found = {route[0]: (route, match) for route in ROUTES if (match := _PATTERNS[route[1]].match(path))}
        if not found:
            raise Problem(404, "unknown_route", f"There is no route {path:.200}. In an id, write `/` as %2F.", "path")
        if (method := request.method.replace("HEAD", "GET")) not in found:
            allowed = ", ".join(found)
            raise Problem(405, "wrong_method", f"{path:.200} takes {allowed}.", "method", {"Allow": allowed})
        (_, _, endpoint, options), match = found[method]
        request = Request({**request.scope, "path_params": match.groupdict()}, request.receive)
        async with patiently():
            call = Call(request, await self._connection.backend(), self._max_body)
            call.allow(options.split())
            answer = await endpoint(call)
        return answer if isinstance(answer, Response) else _json(answer, 201 if endpoint is writes.start else 200)


def _own_path(scope: Scope) -> str:
    """The path below the mount point, still percent-encoded, so that a `/` inside an id separates nothing."""
    path, root = scope["path"], scope.get("root_path", "")
    own = path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path
    raw = (scope.get("raw_path") or b"").decode("latin-1")
    raw = "".join(f"/{part}" for part in raw.split("/")[1 + path.count("/") - own.count("/") :])
    return raw if unquote(raw) == own else quote(own)


def _json(data: Any, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(data, enc_hook=repr), status, headers, "application/json")


def _refusal(problem: Problem) -> Response:
    return _json(problem.body, problem.status, problem.headers)
