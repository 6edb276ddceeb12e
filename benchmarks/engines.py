"""The engines that are measured: how each is installed, and how its adapter is run."""

import json
import platform
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from benchmarks.processes import HOME, Unavailable

PEERS = HOME / "peers"
TITLES = {
    "fanin": "fanin",
    "graphlib": "graphlib",
    "graphlib-tuned": "graphlib, eager on uvloop",
    "dask": "Dask",
    "bullmq": "BullMQ",
    "dbos": "DBOS",
    "dbos-tuned": "DBOS, with WAL",
}
VARIABLES = {"NODE_PATH": str(PEERS / "node_modules"), "DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}
_PYTHON = PEERS / "bin" / "python"
_UPGRADE_AFTER = 24 * 3600


def command_for(engine: str) -> list[str | Path]:
    """This installs the engine if need be."""
    if engine == "bullmq":
        _install_for_node()
        return ["node", Path(__file__).parent / "adapters" / "bullmq.mjs"]
    if engine not in ("fanin", "graphlib"):
        _install_for_python()
    python = sys.executable if engine in ("fanin", "graphlib") else _PYTHON
    return [python, "-m", f"benchmarks.adapters.{engine.removesuffix('-tuned')}"]


def versions() -> dict[str, str]:
    """Those of Python and of the peers that are installed."""
    found = {"Python": platform.python_version()} | {
        TITLES[name]: path.name.removesuffix(".dist-info").split("-")[1]
        for name in ("dask", "dbos")
        for path in PEERS.glob(f"lib/*/site-packages/{name}-*.dist-info")
    }
    for path in PEERS.glob("node_modules/bullmq/package.json"):
        found[TITLES["bullmq"]] = json.loads(path.read_text())["version"]
    if shutil.which("node"):
        found["Node.js"] = subprocess.check_output(["node", "--print", "process.versions.node"], text=True).strip()
    return found


@cache
def _install_for_python() -> None:
    pip: list[str | Path] = [_PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--upgrade"]
    _install("DBOS and Dask", [sys.executable, "-m", "venv", PEERS], [*pip, "dbos", "dask", "uvloop"])


@cache
def _install_for_node() -> None:
    if not (shutil.which("node") and shutil.which("npm")):
        raise Unavailable("BullMQ needs Node.js and npm. Install Node.js 26, or pass --fanin-only.")
    quietly = ["--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    _install("BullMQ", ["npm", "install", "--prefix", PEERS, *quietly, "bullmq@latest", "ioredis@latest"])


def _install(what: str, *commands: list[str | Path]) -> None:
    stamp = PEERS / f".installed {what}"
    if stamp.exists() and time.time() - stamp.stat().st_mtime < _UPGRADE_AFTER:
        return
    print(f"Installing the latest {what} in {PEERS}", file=sys.stderr)
    PEERS.mkdir(parents=True, exist_ok=True)
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Unavailable(f"{what} could not be installed. Pass --fanin-only to go without.\n{done.stderr}")
    stamp.touch()
