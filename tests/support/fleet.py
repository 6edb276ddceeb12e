"""Workers in real processes, to kill, stop and drain. Run as a module, this file is one such worker."""

import asyncio
import json
import logging
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path

from fanin import Engine
from tests.support.ledger import VARIABLE, Ledger
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
_READY = "The worker is ready."


class WorkerProcess:
    def __init__(self, module, options, log, ledger):
        self._log = log
        self.options = options
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.support.fleet", module, json.dumps(options)],
                cwd=ROOT,
                env={**os.environ, VARIABLE: str(ledger.path)},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self.pid = self._process.pid

    @property
    def log(self):
        return self._log.read_text().replace(f"{_READY}\n", "")

    @property
    def status(self):
        """The exit status, or `None` while it runs."""
        return self._process.poll()

    async def ready(self):
        await until(lambda: _READY in self._log.read_text() or self.status is not None)
        assert _READY in self._log.read_text(), self.log
        return self

    async def ended(self):
        await until(lambda: self.status is not None)
        return self.status

    def kill(self):
        self._process.kill()
        self._process.communicate()

    def pause(self):
        """SIGSTOP. On SQLite that waits for a gap between writes, since a stopped writer locks everyone out."""
        with ExitStack() as stack:
            if (url := self.options["store"]).startswith("sqlite"):
                file = stack.enter_context(closing(sqlite3.connect(url.removeprefix("sqlite:///"), timeout=60)))
                file.execute("BEGIN IMMEDIATE")
            self._process.send_signal(signal.SIGSTOP)
            os.waitpid(self.pid, os.WUNTRACED)

    def wake(self):
        self._process.send_signal(signal.SIGCONT)

    async def drain(self):
        self._process.terminate()
        assert await self.ended() == 0, self.log


class Fleet:
    """Its workers serve the `WORKFLOWS` of `module`, and all are killed at the end of the `with` block."""

    def __init__(self, directory, module, url, namespace, **options):
        self.directory = Path(directory)
        self.ledger = Ledger(self.directory / "ledger")
        self.workers = []
        self._module = module
        self._options = {"store": url, "namespace": namespace, **options}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    def __getitem__(self, pid):
        return next(worker for worker in reversed(self.workers) if worker.pid == pid)

    def spawn(self, **options):
        """`options` are the engine's."""
        log = self.directory / f"worker-{len(self.workers)}.log"
        self.workers.append(WorkerProcess(self._module, self._options | options, log, self.ledger))
        return self.workers[-1]

    async def start(self, count, **options):
        return [await worker.ready() for worker in [self.spawn(**options) for _ in range(count)]]


async def _serve(module, options):
    # Input ends when the parent does, so that no worker outlives a test run that was killed.
    asyncio.get_running_loop().add_reader(sys.stdin, os._exit, 1)
    async with Engine(workflows=import_module(module).WORKFLOWS, **options) as engine:
        # This prints once `serve` has its signal handlers in place.
        asyncio.get_running_loop().call_soon(lambda: print(_READY, flush=True))
        await engine.serve()


if __name__ == "__main__":
    logging.basicConfig(format="%(levelname)s %(message)s")
    asyncio.run(_serve(sys.argv[1], json.loads(sys.argv[2])))
