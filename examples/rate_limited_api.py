"""Fan out calls to an API under one rate limit that all workers share, and back off when it answers 429.

python examples/rate_limited_api.py     two runs at once, on two workers
fanin run examples/rate_limited_api.py

The API is a stand-in that this file serves on loopback.
"""

import asyncio
import json
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from fanin import Context, Engine, Limit, Retry, RetryAfter, Workflow

CALLS_PER_SECOND = 20
QUOTA = Limit("price-api", rate=CALLS_PER_SECOND, per=1)


@dataclass
class Catalog:
    products: int = 20


prices = Workflow("prices", input=Catalog)


@prices.step
def products(ctx: Context[Catalog]) -> list[int]:
    return list(range(1, ctx.input.products + 1))


@prices.map(over=products, limits=[QUOTA], retry=Retry(attempts=3, on=OSError), timeout=30)
def fetch_price(ctx: Context, product: int) -> int:
    with closing(HTTPConnection("127.0.0.1", api().server_port, timeout=20)) as connection:
        connection.request("GET", f"/prices/{product}")
        response = connection.getresponse()
        if response.status == HTTPStatus.TOO_MANY_REQUESTS:
            raise RetryAfter(float(response.headers["Retry-After"]))  # This spends no attempt and holds no slot.
        return json.load(response)["cents"]


@prices.step(depends_on=[fetch_price])
def total(ctx: Context) -> int:
    return sum(ctx.result(fetch_price))


class StandInApi(HTTPServer):
    """Answers 429 past its quota. Like a real service under load, it also turns away every 15th call regardless."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), PriceRequest)
        self.arrivals: list[float] = []
        self.busy = self.over_quota = 0

    def admits(self) -> bool:
        self.arrivals.append(now := time.monotonic())
        if len(self.arrivals) % 15 == 0:
            self.busy += 1
        elif len(self.arrivals) > CALLS_PER_SECOND and now - self.arrivals[-CALLS_PER_SECOND - 1] < 1:
            self.over_quota += 1
        else:
            return True
        return False


class PriceRequest(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.server.admits():
            self.send_response(HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(json.dumps({"cents": 100 * int(self.path.removeprefix("/prices/"))}).encode())
        else:
            self.send_response(HTTPStatus.TOO_MANY_REQUESTS)
            self.send_header("Retry-After", "1")
            self.end_headers()

    def log_message(self, *_: object) -> None:
        """Keep the terminal for the results."""


_starting = threading.Lock()


def api() -> StandInApi:
    with _starting:
        return _started_api()


@cache
def _started_api() -> StandInApi:
    server = StandInApi()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


async def main() -> None:
    Path("out").mkdir(exist_ok=True)
    store, server = "sqlite:///out/prices.db", api()
    async with Engine(store, workflows=[prices]) as one, Engine(store, workflows=[prices]) as other:
        states = await asyncio.gather(one.run(prices), other.run(prices))
    print("Totals in cents:", *(state.result(total) for state in states))
    print(f"{len(server.arrivals)} calls in {server.arrivals[-1] - server.arrivals[0]:.1f} s.")
    print(f"Answered 429: {server.busy} because the API was busy, {server.over_quota} for passing the quota.")


if __name__ == "__main__":
    asyncio.run(main())
