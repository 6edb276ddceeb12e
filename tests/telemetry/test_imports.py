import subprocess
import sys

import pytest


def output_of(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_an_engine_with_no_observers_imports_no_telemetry():
    code = """
import asyncio, sys, fanin

async def main():
    async with fanin.Engine("memory://") as engine:
        await engine.run(fanin.Workflow("w", [fanin.Step("a", lambda: 1)]))

asyncio.run(main())
print([name for name in sys.modules if "telemetry" in name or "prometheus" in name])
"""
    assert output_of(code) == "[]\n"


@pytest.mark.parametrize(
    ("missing", "works", "fails", "extra"),
    [("opentelemetry", "Metrics", "Tracing", "otel"), ("prometheus_client", "Tracing", "Metrics", "prometheus")],
)
def test_a_missing_extra_is_named_and_does_not_affect_the_other(missing, works, fails, extra):
    code = f"""
import sys
sys.modules["{missing}"] = sys.modules["opentelemetry.sdk"] = None
from fanin.telemetry import {works}
try:
    from fanin.telemetry import {fails}
except ModuleNotFoundError as error:
    print(error)
"""
    assert f"fanin[{extra}]. Add it with: pip install {missing.replace('_', '-')}" in output_of(code)
