import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def examples(tmp_path):
    """A copy, since the examples must not depend on where they are."""
    return shutil.copytree(EXAMPLES, tmp_path / "copied examples")


@pytest.fixture
def python(examples, tmp_path, monkeypatch):
    """Runs Python in an empty folder, checks its exit status, and gives all that it printed."""
    monkeypatch.delenv("FANIN_STORE", raising=False)

    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=120
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    return run
