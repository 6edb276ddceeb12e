"""Each route of the HTTP API, served by `fanin ui` from a store of a million runs."""

from collections.abc import AsyncIterator, Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import httpx

from benchmarks.ledger import require
from benchmarks.probes.commands import dashboard
from benchmarks.probes.site import Site
from benchmarks.probes.stock import EVENT, TIMES, Stock, require_steered, stock
from benchmarks.results import Figure

QUICK_MS, LARGE_MS = 100, 1000


class Call(NamedTuple):
    route: str
    """The method and the path, where `{id}` stands for each of `runs` in turn."""
    expected: str
    runs: Sequence[str] = ("",) * TIMES
    body: Any = None
    about: str = ""
    large: bool = False


def calls(found: Stock) -> Iterator[Call]:
    for path, expected in (
        ("overview", "diamond"),
        ("attention", "approval"),
        ("runs", "completed"),
        ("runs?status=failed", "failing"),
        ("workflows", "diamond"),
        ("workflows/diamond/graph", "final"),
        ("workers", "items"),
        ("schedules", "yearly"),
        ("subscriptions", EVENT),
    ):
        about = f"{found.stored:,} stored" if path in ("overview", "runs") else ""
        yield Call(f"GET /{path}", expected, about=about)
    for run in (found.diamond, found.layers, found.items):
        parts = {"": "completed", "/graph": run.last_step, "/live": "completed", "/events": "completed"}
        parts |= {f"/steps/{run.last_step}": "done"}
        if run is found.items:
            parts |= {"/steps/double/items": "done", "/steps/double/result": "[0,2"}
        elif not run.large:
            parts |= {"/previews": "input", "/input": "0", "/payload": "{}"}
        for part, expected in parts.items():
            yield Call(
                f"GET /runs/{{id}}{part}",
                expected,
                [run.id] * (1 if run.large else TIMES),
                about=run.title,
                large=run.large,
            )
    yield Call("POST /runs", "id", body={"workflow": "approval"})
    yield Call("POST /events", "id", body={"event": EVENT})
    yield Call("POST /runs/{id}/signal", "id", found.to_signal, {"name": "approve", "value": 1})
    yield Call("POST /runs/{id}/cancel", "true", found.to_cancel, {})
    yield Call("POST /runs/{id}/resume", "id", found.to_resume, {})


def _milliseconds(client: httpx.Client, call: Call, run: str, ended_run: str) -> float:
    method, path = call.route.format(id=run).split()
    # Cancelling an ended run changes nothing, but makes the server drop what it has cached.
    client.post(f"/runs/{run if run and method == 'GET' else ended_run}/cancel", json={}).raise_for_status()
    began = perf_counter()
    with client.stream(method, path, json=call.body) as response:
        # A live view never ends, so it is timed to its first event.
        lines = (line for line in response.iter_lines() if line.startswith("data:"))
        text = next(lines, "") if path.endswith("/live") else response.read().decode()
        elapsed = (perf_counter() - began) * 1000
    require(response.is_success and call.expected in text, f"{call.route} said {response.status_code}: {text:.500}")
    return elapsed


async def routes(site: Site) -> AsyncIterator[Figure]:
    """The slowest of a few calls counts, so that no cache flatters a route."""
    found = await stock(site, 10_000)
    with dashboard(site) as address, httpx.Client(base_url=f"{address}api", trust_env=False, timeout=60) as client:
        for call in calls(found):
            elapsed = max(_milliseconds(client, call, run, found.diamond.id) for run in call.runs)
            title = ", ".join(filter(None, [f"`{call.route.replace(' ', ' /api')}`", call.about]))
            yield Figure(title, elapsed, "ms", at_most=LARGE_MS if call.large else QUICK_MS)
    await require_steered(site, found)
