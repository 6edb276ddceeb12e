"""Short ways to build batches and to send them, for tests of stores."""

import asyncio
import time
from itertools import count

from fanin.stores.batch import NOW, RUNNING, Batch, Claim, Leave, NewRun, Offer, Write

LANE = "main"
_creation_times = count(1_000)


def new_run(id, **fields):
    """A ready run that is younger than every one built before it."""
    defaults = {"workflow": "report", "fingerprint": "v1", "lane": LANE, "priority": 0, "chunk": b"first"}
    return NewRun(id, **{"created_at": float(next(_creation_times))} | defaults | fields)


def offer(key, run="r", *, lane=LANE, priority=0):
    return Offer(key, run, lane, priority, f"data of {key}".encode())


def parked(wake_at=None, *, lane=LANE, note=""):
    return Leave(RUNNING, lane, "v1", wake_at=wake_at, note=note)


def ready(*, lane=LANE):
    return parked(NOW, lane=lane)


def ended(status="completed", at=5_000.0):
    return Leave(status, LANE, "v1", ended_at=at)


def leaving(run, leave, **fields):
    """The write by which a run that has only its first chunk leaves its owner."""
    return Write(run, 1, b"last", leave=leave, **fields)


def ids(stored_runs):
    return [run.row.id for run in stored_runs]


def mail_data(reply_or_run):
    return [mail.data for mail in reply_or_run.mail]


async def stored(store, id):
    [run] = await store.read([(id, 0)])
    return run


async def row(store, id):
    return (await stored(store, id)).row


async def eventually(condition):
    """Await `condition()` until it is true, for what only another thread, process or clock can bring about."""
    async with asyncio.timeout(30):
        while not (outcome := await condition()):
            await asyncio.sleep(0.005)
    return outcome


class Sender:
    """Commits batches as one worker, or as a client if it has no id."""

    def __init__(self, store, id=None):
        self.store = store
        self.id = id
        self._numbers = count(1)
        self._last = None

    @classmethod
    async def join(cls, store, id):
        await store.join(id, b"info")
        return cls(store, id)

    async def commit(self, now=None, **parts):
        number = 0 if self.id is None else next(self._numbers)
        self._last = Batch(time.time() if now is None else now, self.id, number, **parts)
        return await self.repeat()

    async def repeat(self):
        return await self.store.commit(self._last)

    async def own(self, *run_ids, **fields):
        await self.commit(creates=[new_run(id, owned=True, **fields) for id in run_ids])

    async def finish(self, id, leave=None, **fields):
        """Create a run and end it."""
        await self.own(id, **fields)
        await self.commit(writes=[leaving(id, leave or ended())])

    async def claim(self, count=10, lanes=(LANE,), *, now=None, **fields):
        """The ids of the runs that it gets."""
        return ids((await self.commit(now, claim=Claim(list(lanes), count, **fields))).claimed)
