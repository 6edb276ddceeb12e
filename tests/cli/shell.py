"""A folder in which to write workflows and run the command on them."""

import json
import os
import pty
import signal
import subprocess
import sys
import termios
from contextlib import ExitStack, suppress
from pathlib import Path
from textwrap import dedent

from tests.support.waiting import until

FANIN = str(Path(sys.executable).with_name("fanin"))
_PRELUDE = '''
import asyncio, os, sys, time
from dataclasses import dataclass
from pathlib import Path
from fanin import *

def mark(what):
    with open("marks", "a") as file:
        file.write(f"{what}\\n")

async def gate(name):
    """Says that it has been reached, and waits for a file of this name."""
    mark(name)
    while not Path(name).exists():
        await asyncio.sleep(0.01)
'''


class Shell(ExitStack):
    def __init__(self, folder, env):
        super().__init__()
        self.folder = folder
        self.env = env

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_PRELUDE + dedent(source))

    def touch(self, name):
        (self.folder / name).touch()

    @property
    def marks(self):
        path = self.folder / "marks"
        return path.read_text().splitlines() if path.exists() else []

    async def reaches(self, mark, times=1):
        await until(lambda: self.marks.count(mark) >= times)

    def fanin(self, *arguments, status=0, input=""):
        return self._run([FANIN, *arguments], status, input)

    def bash(self, command, status=0):
        return self._run(["bash", "-o", "pipefail", "-c", command], status, "")

    def paste(self, output, status=0):
        """Run the last line of some output."""
        return self.bash(output.splitlines()[-1], status)

    def json(self, *arguments, **options):
        return json.loads(self.fanin(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, **options):
        done = self.fanin(*arguments, status=2, **options)
        assert done.stdout == ""
        assert done.stderr.count("error: ") == 1
        assert "Traceback" not in done.stderr
        assert f"fanin{os.sep}cli{os.sep}" not in done.stderr
        return done.stderr

    def spawn(self, *arguments):
        """In a process group of its own, with its output in `.log`."""
        log = self.folder / f"{os.urandom(4).hex()}.log"
        with log.open("w") as file:
            process = self._start(arguments, file)
        process.log = log.read_text
        return process

    def on_terminal(self, *arguments, rows=24, columns=80):
        """Everything that the command writes to a terminal."""
        near, far = pty.openpty()
        termios.tcsetwinsize(far, (rows, columns))
        process = self._start(arguments, far)
        os.close(far)
        shown = b""
        with os.fdopen(near, "rb", buffering=0) as terminal, suppress(OSError):
            while more := terminal.read(65536):
                shown += more
                if b"%" in more:  # A frame has been drawn.
                    self.touch("drawn")
        process.wait()
        return shown.decode()

    def _run(self, words, status, input):
        done = subprocess.run(words, cwd=self.folder, env=self.env, input=input, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def _start(self, arguments, output):
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen([FANIN, *arguments], cwd=self.folder, env=self.env, process_group=0, **streams)
        self.callback(_end_group, process)
        return process


def is_alive(pid):
    """An orphan that nobody has reaped counts as dead."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def _end_group(process):
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
