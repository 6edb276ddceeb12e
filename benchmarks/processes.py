"""Child processes that never outlive the block that started them."""

import os
import select
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".bench"
"""The peers, the saved results and the stores' files, all ignored by git."""
_CACHED_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(HOME / "bytecode")}
_BUFFERED = {"PYTHONUNBUFFERED": ""}
"""Unbuffered, Python drops the rest of a long report if its write to the pipe is interrupted."""
_START_SECONDS = 60


class Unavailable(Exception):
    """This machine lacks something that a case needs."""


class Failed(Exception):
    """A child process failed or hung. It has said why on stderr."""


@contextmanager
def child(command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    pipe, environment = subprocess.PIPE, {**os.environ, **_CACHED_BYTECODE, **_BUFFERED, **(variables or {})}
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdin=pipe, stdout=pipe, text=True, process_group=0
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def first_line(process: subprocess.Popen[str]) -> str:
    assert process.stdout
    if not select.select([process.stdout], [], [], _START_SECONDS)[0]:
        raise Failed(f"a process was not ready within {_START_SECONDS} s")
    if not (line := process.stdout.readline()):
        raise Failed(f"a process ended with status {process.wait()} before it was ready")
    return line.strip()


def output_of(process: subprocess.Popen[str], timeout: float) -> str:
    """Close its input, and wait for it to succeed."""
    try:
        output, _ = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        raise Failed(f"a process did not end within {timeout:g} s") from None
    if process.returncode:
        raise Failed(f"a process ended with status {process.returncode}")
    return output
