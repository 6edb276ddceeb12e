"""Count primes on a Dask cluster. fanin keeps the graph and the retries, and Dask lends the cores.

pip install distributed
python examples/dask_cluster.py [SCHEDULER-ADDRESS]

With no address, it starts a small cluster on this machine.
"""

import sys
from concurrent.futures import Executor
from math import isqrt

from distributed import Client

from fanin import Context, Retry, Workflow

BELOW = 200_000
CHUNK = 25_000


def counting_on(cluster: Executor) -> Workflow:
    primes = Workflow("primes")

    @primes.step
    def chunks() -> list[int]:
        return list(range(0, BELOW, CHUNK))

    @primes.map(over=chunks, executor=cluster, retry=Retry(attempts=3))
    def count(ctx: Context, start: int) -> int:
        numbers = range(max(start, 2), start + CHUNK)
        return sum(all(number % divisor for divisor in range(2, isqrt(number) + 1)) for number in numbers)

    @primes.step(depends_on=[count])
    def total(ctx: Context) -> int:
        return sum(ctx.result(count))

    return primes


def connect(address: str | None = None) -> Client:
    if address:
        return Client(address)
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


if __name__ == "__main__":
    with connect(*sys.argv[1:2]) as client:
        state = counting_on(client.get_executor()).run_sync()
    print(f"There are {state.result('total'):,} primes below {BELOW:,}.")
