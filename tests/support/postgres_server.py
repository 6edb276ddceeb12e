"""A throwaway PostgreSQL cluster on a free loopback port, with the default durability settings."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote


def _programs():
    """The folder of the newest server installed. Debian keeps it off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


class PostgresServer:
    """Its log goes in `directory`. Its data lasts from the first `start` until the `with` block or the object ends.

    With `password`, the server asks for it and `url` carries it. `settings` are extra server settings.
    """

    def __init__(self, directory, *, password=None, settings=None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        secret = f":{quote(password, safe='')}" if password else ""
        self.url = f"postgresql://postgres{secret}@127.0.0.1:{self.port}/postgres"
        self._password = password
        self._settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            **(settings or {}),
        }
        Path(directory).mkdir(parents=True, exist_ok=True)
        self.log = Path(directory) / "postgres.log"
        self._process = None
        # The server refuses to run as root, and nobody else can enter root's pytest folders.
        root = os.geteuid() == 0
        self._home = tempfile.TemporaryDirectory(prefix="fanin-postgres-", dir=None if root else directory)
        self._data = Path(self._home.name).resolve() / "data"
        self._account = {}
        if root:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._home.name, nobody.pw_uid, nobody.pw_gid)
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    @staticmethod
    def available():
        return _programs() is not None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)  # A clean shutdown would first flush files that are about to be deleted.
        self._home.cleanup()

    def start(self):
        """Start the server, if it is not running, and return once it accepts connections."""
        if self._process:
            return self
        if not self._data.exists():
            self._create()
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        ready = [_programs() / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        self._process = self._spawn("postgres", "-D", self._data, *settings)
        deadline = time.monotonic() + 60
        while subprocess.run(ready, check=False).returncode:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()}")
            time.sleep(0.02)
        return self

    def stop(self, how=signal.SIGINT):
        """Shut down cleanly, without waiting for clients."""
        if process := self._process:
            self._process = None
            process.send_signal(how)
            process.communicate()

    def kill(self):
        """kill -9 the server and all its backends, so that the next start has to recover."""
        if process := self._process:
            self._process = None
            # Each backend has a session of its own, so a signal to the process group would miss them.
            process.send_signal(signal.SIGSTOP)
            children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True, check=False)
            for child in children.stdout.split():
                with suppress(ProcessLookupError):
                    os.kill(int(child), signal.SIGKILL)
            process.kill()
            # The server cannot start while a dying backend is still attached to its shared memory.
            process.communicate()

    def restart(self):
        """Stop the server, if it is running, and start it on the same port and data."""
        self.stop()
        self.start()

    def _create(self):
        options = ["--auth=trust"]
        if self._password:
            file = self._data.with_name("password")
            file.write_text(self._password)
            file.chmod(0o644)
            options = ["--auth=scram-sha-256", f"--pwfile={file}"]
        initdb = self._spawn("initdb", self._data, "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync", *options)
        initdb.communicate()
        if initdb.returncode:
            raise RuntimeError(f"initdb failed:\n{self.log.read_text()}")

    def _spawn(self, program, *arguments):
        """Every descendant inherits the pipe, so `communicate` returns only when all of them have ended."""
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [_programs() / program, *arguments],
                cwd=self._home.name,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                **self._account,
            )
