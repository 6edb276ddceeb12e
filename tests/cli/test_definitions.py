"""`fanin check`, `fanin graph`, and the command line itself."""

import json
import sys

from fanin.cli.overview import COMMANDS
from tests.cli.shell import FANIN

ROUTED = """
    print("noise")
    def nothing(): mark("ran")
    flow = Workflow("flow", [
        Step("last", nothing, depends_on=["a", optional("b")]),
        Step("a", nothing, on_failure="rescue"), Step("b", nothing), Step("rescue", nothing),
    ])
"""


def test_check_reports_the_problems_of_every_workflow(sh):
    sh.write(
        "flows.py",
        """
        loop = Workflow("loop", [Step("a", lambda: 1, depends_on=["b"]), Step("b", lambda: 1, depends_on=["a"])])
        empty = Workflow("empty")
        """,
    )
    message = sh.refusal("check", "flows.py")
    assert "cycle" in message
    assert '"empty"' in message


def test_check_follows_chains_across_files(sh):
    sh.write("one.py", 'flow = Workflow("one", [Step("a", lambda: 1)], on_success="two")')
    sh.write("two.py", 'flow = Workflow("two", [Step("a", lambda: 1)])')
    assert '"two"' in sh.refusal("check", "one.py")
    assert sh.fanin("check", "one.py", "two.py").stdout.count("is valid") == 2
    assert not (sh.folder / "fanin.db").exists()


def test_each_graph_format_is_alone_on_stdout(sh):
    sh.write("flow.py", ROUTED)
    formats = ("text", "mermaid", "dot", "json")
    text, mermaid, dot, data = (sh.fanin("graph", "flow.py", "--format", name).stdout for name in formats)
    assert [" ".join(line.split()) for line in text.splitlines()[2:]] == [
        "1 a",
        "1 b",
        "2 last a, b (optional)",
        "2 rescue a (on failure)",
    ]
    assert mermaid.startswith("flowchart")
    assert dot.startswith("digraph")
    assert {"from": "a", "to": "rescue", "label": "onFailure"} in json.loads(data)["edges"]
    assert sh.marks == []


def test_help_lists_every_command_without_importing_the_engine(sh):
    done = sh.bash(f"{sys.executable} -X importtime -m fanin --help")
    assert all(f" {name} " in done.stdout for group in COMMANDS.values() for name in group)
    assert "fanin.cli.app" in done.stderr
    assert not any(module in done.stderr for module in ("asyncio", "cyclopts", "fanin.runtime", "msgspec"))


def test_every_command_has_help(sh):
    names = [name for group in COMMANDS.values() for name in group]
    out = sh.bash(" && ".join(f"{FANIN} {name} --help" for name in names)).stdout
    assert all(f"Usage: fanin {name}" in out for name in names)


def test_bad_usage_is_refused(sh):
    assert '"run"' in sh.refusal("rnu")
    assert "--colour" in sh.refusal("list", "--colour")
    assert "--older-than" in sh.refusal("prune")
    assert "duration" in sh.refusal("prune", "--older-than", "a while")
    assert "unit" in sh.refusal("prune", "--older-than", "30")
    assert "would be gone" in sh.refusal("start", "flow.py", "--store", "memory://")
    assert "--no-store" in sh.refusal("run", "flow.py", "--no-store", "--id", "a")
