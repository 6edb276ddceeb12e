"""The command is tested as its users meet it: a real process, in a folder of its own."""

import os

import pytest

from tests.cli.shell import Shell


@pytest.fixture(scope="session")
def bytecode(tmp_path_factory):
    """A cache that all processes share, without which most of their time would go on compiling."""
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture
def sh(tmp_path, bytecode):
    unwanted = ("FANIN_", "PYTHON", "NO_COLOR", "FORCE_COLOR", "TTY_", "COLUMNS", "LINES")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    with Shell(tmp_path, env | {"PYTHONPYCACHEPREFIX": str(bytecode), "TERM": "xterm", "LC_ALL": "C.UTF-8"}) as shell:
        yield shell
