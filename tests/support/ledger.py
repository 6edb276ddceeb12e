"""What handlers really did, in a file outside the store. Each entry is one appending write, so it survives kill -9."""

import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from tests.support.waiting import until

VARIABLE = "FANIN_TEST_LEDGER"


class Entry(NamedTuple):
    what: str
    run: str
    step: str
    key: str
    pid: int
    time: float
    data: Any


def enter(ctx, what="began", data=None):
    """For handlers in the processes of a `Fleet`. `data` is a number, a string or a flat dict."""
    entry = Entry(what, ctx.run_id, ctx.step, ctx.idempotency_key, os.getpid(), time.time(), data)
    with Path(os.environ[VARIABLE]).open("ab", buffering=0) as file:
        file.write(f"{json.dumps(entry)}\n".encode())


class Ledger:
    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()
        self._entries = []
        self._offset = 0

    def read(self):
        """Every entry so far, in the order in which they were written."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            news = file.read()
        whole = news[: news.rfind(b"\n") + 1]
        self._offset += len(whole)
        # A kill can tear a write that spans two pages, and then the next entry follows on the same line.
        self._entries += (Entry(*json.loads(line[line.rfind(b'["') :])) for line in whole.splitlines())
        return self._entries

    def find(self, what="began", **fields):
        wanted = {"what": what, **fields}.items()
        return [entry for entry in self.read() if all(getattr(entry, name) == value for name, value in wanted)]

    async def wait_for(self, count, what="began", **fields):
        await until(lambda: len(self.find(what, **fields)) >= count)
