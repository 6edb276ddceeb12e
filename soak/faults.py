"""The faults. Each strikes while work is under way, and returns once it has had its effect."""

import asyncio

from tests.support.waiting import until

KILL, DRAIN, PAUSE, RESTART, CUT = "kills", "drains", "pauses", "restarts", "cuts"


class Faults:
    def __init__(self, fleet, client, server, proxy):
        self._fleet = fleet
        self._client = client
        self._server = server
        self._proxy = proxy
        self.woken = []
        """The process id of each worker that was paused, once for each time."""

    async def strike(self, fault):
        ways = {KILL: self._kill, DRAIN: self._drain, PAUSE: self._pause, RESTART: self._restart, CUT: self._cut}
        await ways[fault]()

    def _busiest(self):
        """The living worker that last began or ended a step."""
        living = {worker.pid: worker for worker in self._fleet.workers if worker.status is None}
        pids = (entry.pid for entry in reversed(self._fleet.ledger.read()))
        return living[next((pid for pid in pids if pid in living), min(living))]

    async def _kill(self):
        (worker := self._busiest()).kill()
        await self._fleet.spawn(**worker.options).ready()

    async def _drain(self):
        await (worker := self._busiest()).drain()
        await self._fleet.spawn(**worker.options).ready()

    async def _pause(self):
        worker = self._busiest()
        worker.pause()

        async def evicted():
            return all(peer.pid != worker.pid for peer in await self._client.workers())

        await until(evicted)
        worker.wake()
        self.woken.append(worker.pid)

    async def _restart(self):
        await asyncio.to_thread(self._server.kill)
        await asyncio.to_thread(self._server.start)

    async def _cut(self):
        await until(self._proxy.dropped.is_set)

    def prepare(self, fault):
        """Called before the work that the fault is to strike is started."""
        if fault == CUT:
            # Only a commit that writes to a run has its id.
            self._proxy.drop_reply(containing=b"run-")
