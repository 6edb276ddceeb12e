"""A throwaway Redis server on a free loopback port."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

PROGRAM = os.environ.get("FANIN_TEST_REDIS_SERVER", "redis-server")
"""Point the variable at another build, such as valkey-server, to run the tests on it."""
START_SECONDS = 60


class RedisServer:
    """Keeps its data in `directory`, with the append-only file on.

    `options` are server settings, with `_` for `-`: `RedisServer(path, maxmemory_policy="allkeys-lru")`.
    A setting of several words is a tuple. `tls` is a certificate for 127.0.0.1 and its key.
    """

    def __init__(self, directory, *, password=None, tls=None, **options):
        self.directory = Path(directory)
        self.log = self.directory / "redis.log"
        self.password = password
        self.tls = tls
        self.options = options
        self.process = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    @staticmethod
    def available() -> bool:
        return shutil.which(PROGRAM) is not None

    @property
    def url(self):
        login = f":{quote(self.password, safe='')}@" if self.password else ""
        if self.tls:
            return f"rediss://{login}127.0.0.1:{self.port}/0?ssl_ca_certs={quote(str(self.tls[0]))}"
        return f"redis://{login}127.0.0.1:{self.port}/0"

    def client(self):
        """A plain blocking client, for looking at the server or changing its settings."""
        return redis.Redis.from_url(self.url, protocol=2, retry=Retry(NoBackoff(), 0), socket_timeout=START_SECONDS)

    def start(self):
        """Returns once the server has loaded its data and answers. Does nothing if it is running."""
        if self.process is not None:
            return self
        self.spawn()
        deadline = time.monotonic() + START_SECONDS
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{PROGRAM} did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.005)
        return self

    def spawn(self):
        """Start without waiting for an answer."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(self._command(), stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def stop(self):
        """Shut down cleanly."""
        if self.process is not None:
            self.process.terminate()
            try:
                self.process.wait(10)
            finally:
                self.kill()

    def kill(self):
        """kill -9."""
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def restart(self):
        """Stop if running, then start on the same port and data."""
        self.stop()
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def _command(self):
        settings = {"bind": "127.0.0.1", "port": self.port, "dir": self.directory, "appendonly": "yes", "save": ""}
        if self.password:
            settings["requirepass"] = self.password
        if self.tls:
            certificate, key = self.tls
            settings |= {"port": 0, "tls_port": self.port, "tls_auth_clients": "no"}
            settings |= {"tls_cert_file": certificate, "tls_key_file": key}
        command = [PROGRAM]
        for name, value in (settings | self.options).items():
            command += [f"--{name.replace('_', '-')}", *map(str, value if isinstance(value, tuple) else [value])]
        return command

    def _answers(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.ConnectionError:
            return False
