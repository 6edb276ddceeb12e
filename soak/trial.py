"""One soak: a store, its workers, a load that comes in rounds with one fault in each, and then the audit."""

import asyncio
import random
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched

from fanin import Engine
from soak.diamonds import Diamonds
from soak.faults import PAUSE, Faults
from soak.report import Report
from soak.sagas import Sagas
from soak.triggers import Triggers
from tests.support.fleet import Fleet
from tests.support.postgres_server import PostgresServer
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

LOADS = {"diamonds": Diamonds, "triggers": Triggers, "sagas": Sagas}
NAMESPACE = "soak"
SHORT_LEASE = 2.0
STUCK_AFTER = 60.0
"""Seconds without one handler call after which the runs that have not ended count as stuck."""


@dataclass
class Trial:
    load: str
    store: str
    size: int
    faults: list[str]
    seed: int = 1

    def __str__(self):
        return f"{self.load} on {self.store}, {'with' if self.faults else 'without'} faults, seed {self.seed}"

    async def run(self, directory):
        report, began = Report(str(self), faulty=bool(self.faults)), time.monotonic()
        with ExitStack() as stack:
            server = proxy = None
            url = worker_url = f"sqlite:///{directory / 'fanin.db'}"
            if self.store != "sqlite":
                # Redis is killed with -9, and only with this setting is it sure to keep all that it acknowledged.
                redis = self.store == "redis"
                server = RedisServer(directory, appendfsync="always") if redis else PostgresServer(directory)
                url = worker_url = stack.enter_context(server).url
                if self.faults:
                    proxy = stack.enter_context(Proxy.before(url))
                    worker_url = proxy.url
            kind, options = LOADS[self.load], {"lease": SHORT_LEASE} if proxy or PAUSE in self.faults else {}
            fleet = stack.enter_context(Fleet(directory, kind.module, worker_url, NAMESPACE, **options))
            await asyncio.gather(*(fleet.spawn(**own).ready() for own in kind.workers))
            async with Engine(url, worker=False, namespace=NAMESPACE, outage_timeout=STUCK_AFTER) as client:
                load, faults = kind(client, fleet.ledger), Faults(fleet, client, server, proxy)
                await self._apply(load, faults, fleet.ledger, report)
                await _wait_for_the_end(client, fleet.ledger)
                await _dismiss(fleet, report, len(kind.workers))
                states = await _states(client)
                report.figures["runs"] = len(states)
                await load.audit(report, states, faults.woken)
        report.figures["seconds"] = round(time.monotonic() - began)
        return report

    async def _apply(self, load, faults, ledger, report):
        chance = random.Random(self.seed)
        rounds = chance.sample(self.faults, len(self.faults)) or [None] * (self.size // 500 + 1)
        await load.begin()
        for index, fault in enumerate(rounds):
            numbers = range(self.size * index // len(rounds), self.size * (index + 1) // len(rounds))
            strike_at = len(ledger.read()) + chance.randint(1, 3 * len(numbers))
            faults.prepare(fault)
            await load.add(numbers)
            await until(lambda strike_at=strike_at: len(ledger.read()) >= strike_at, timeout=STUCK_AFTER)
            if fault:
                await faults.strike(fault)
                report.figures[fault] += 1
        await load.finish()


async def _wait_for_the_end(client, ledger):
    calls, called_at = 0, time.monotonic()
    while (await client.list_runs(status="running", limit=1)).items and time.monotonic() < called_at + STUCK_AFTER:
        if len(ledger.read()) > calls:
            calls, called_at = len(ledger.read()), time.monotonic()
        await asyncio.sleep(0.1)


async def _dismiss(fleet, report, count):
    living = [worker for worker in fleet.workers if worker.status is None]
    report.check(len(living) == count, "a worker died by itself")
    await asyncio.gather(*(worker.drain() for worker in living))
    for worker in fleet.workers:
        troubled = "Traceback" in worker.log or "ERROR" in worker.log or "locked" in worker.log
        report.check(not troubled, f"worker {worker.pid} logged:\n{worker.log[-2000:]}")


async def _states(client):
    async def state_of(id):
        return await (await client.get(id)).state()

    states, cursor = {}, None
    while True:
        page = await client.list_runs(limit=1000, cursor=cursor)
        for group in batched(page.items, 50, strict=False):
            states |= {state.id: state for state in await asyncio.gather(*(state_of(run.id) for run in group))}
        if (cursor := page.cursor) is None:
            return states
