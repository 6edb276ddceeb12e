"""The commands that start, read and steer stored runs."""

import re
import socket
import sys
from urllib.request import urlopen

import pytest

from tests.support.waiting import until

FLOWS = """
    @dataclass
    class Answer:
        yes: bool

    echo = Workflow("echo", [Step("say", lambda ctx: ctx.input)], on="user:created")
    nightly = Workflow("nightly", [Step("a", lambda: 1)], schedule=Cron("30 2 29 2 *", tz="Europe/Oslo"))
    ask = Workflow("ask")
    ask.wait_for("approval", type=Answer)
"""
READERS = ["list", "show a", "workers", "schedules", "cancel a", "resume --all", "prune --older-than 0"]


@pytest.mark.parametrize("command", [*READERS, "signal a b 1", "publish a", "start a", "ui --port 0"])
def test_a_command_with_no_workflow_file_never_creates_a_store(sh, command):
    assert "fanin.db" in sh.refusal(*command.split())
    assert list(sh.folder.iterdir()) == []


async def test_a_worker_serves_clients_that_have_no_code(sh, durable_url, namespace):
    sh.env |= {"FANIN_STORE": durable_url, "FANIN_NAMESPACE": namespace}
    sh.write("flows.py", FLOWS)
    worker = sh.spawn("worker", "flows.py")
    await until(lambda: "is working" in worker.log())
    assert [each["pid"] for each in sh.json("workers")] == [worker.pid]
    assert sh.json("start", "echo", "--input", "7", "--wait")["steps"]["say"]["result"] == 7

    published = sh.fanin("publish", "user:created", '{"n": 1}').stdout.strip()
    assert sh.json("show", published, "--wait")["steps"]["say"]["result"] == {"n": 1}

    asked = sh.fanin("start", "ask").stdout.strip()
    assert "yes" in sh.refusal("signal", asked, "approval", '{"yes": 3}')
    sh.fanin("signal", asked, "approval", '{"yes": true}')
    assert sh.json("show", asked, "--wait")["steps"]["approval"]["result"] == {"yes": True}

    assert "30 2 29 2 * (Europe/Oslo)" in sh.fanin("schedules").stdout
    assert 'Did you mean "echo"' in sh.refusal("start", "ecko")
    assert sh.json("prune", "--older-than", "1h30m") == {"pruned": 0}
    assert sh.json("prune", "--older-than", "0", "--workflow", "echo") == {"pruned": 2}


def test_lists_are_filtered_and_paged(sh):
    sh.write("flows.py", FLOWS)
    for id in "abc":
        sh.fanin("start", "flows.py:echo", "--id", id, "--delay", "1d")
    assert '"gone"' in sh.refusal("cancel", "a", "gone")
    assert sh.json("cancel", "b") == [{"id": "b", "cancelled": True, "status": "cancelled"}]
    assert "had already ended" in sh.fanin("cancel", "b").stdout
    first = sh.fanin("list", "--status", "running", "--limit", "1")
    assert re.fullmatch(r"ID .*\nc +echo +running .* wakes at .*\n", first.stdout)
    rest = sh.json("list", "--status", "running", *first.stderr.split()[-2:])
    assert [run["id"] for run in rest["items"]] == ["a"]
    assert "other input" in sh.refusal("start", "echo", "--id", "a", "--input", "1")


async def test_show_says_why_each_step_waits(sh):
    sh.write(
        "flow.py",
        """
        async def hold(): await gate("held")
        child = Workflow("child", [Step("hold", hold)])
        flow = Workflow("flow", parallel=True)
        flow.sleep("pause", 3600)
        flow.wait_for("approval")
        flow.step(lambda: [1, 2], name="numbers")
        flow.step(lambda: 1, name="last", depends_on=["pause"])

        @flow.map(over="numbers", limits=[Limit("db", concurrency=1)])
        async def each(ctx, item):
            await gate("item")

        @flow.step
        async def call(ctx):
            await ctx.run(child, None)
        """,
    )
    process = sh.spawn("run", "flow.py:flow", "--id", "a")
    await until(lambda: {"held", "item"} <= set(sh.marks))
    await until(lambda: "held by" in sh.fanin("show", "a").stdout, timeout=20)
    out = sh.fanin("show", "a").stdout
    for row in (
        r"pause +waiting .* sleeping until",
        r'last +pending +waiting for "pause"',
        r"each +running .* 2 items: 1 pending, 1 running",
        r'each\[1\] +pending .* limit "db", held by "each\[0\]"',
        r"call +running .* waiting for the child run",
    ):
        assert re.search(row, out), out
    await until(lambda: "signal a approval VALUE" in process.log())
    sh.paste(out.replace("VALUE", "-1"))
    await until(lambda: sh.json("show", "a", "approval")["result"] == -1)


def test_one_step_is_shown_with_its_attempts_log_and_traceback(sh):
    sh.write(
        "flow.py",
        """
        flow = Workflow("flow")

        @flow.step(retry=Retry(2, delay=0))
        def fetch(ctx):
            ctx.log.warning("trying")
            raise OSError(f"attempt {ctx.attempt}")
        """,
    )
    sh.fanin("run", "flow.py", "--id", "a", status=1)
    out = sh.fanin("show", "a", "fetch").stdout
    assert all(text in out for text in ("OSError: attempt 1", "warning: trying", "raise OSError"))
    assert 'Did you mean "fetch"' in sh.refusal("show", "a", "fetsh")


def test_a_file_that_is_no_store_is_refused_untouched(sh):
    (path := sh.folder / "notes.db").write_bytes(content := b"not a database" * 100)
    sh.write("flows.py", FLOWS)
    for command in (["list"], ["run", "flows.py:echo"], ["worker", "flows.py", "--processes", "2"]):
        assert "notes.db" in sh.refusal(*command, "--store", "notes.db")
    assert path.read_bytes() == content


def test_a_password_is_never_printed(sh, postgres_server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"me:hunter2@127.0.0.1:{unused.getsockname()[1]}"
        known = re.sub(r"//(.*@)?", "//nobody:hunter2@", postgres_server.url)
        for url in (f"redis://{place}", f"mysql://{place}", f"redis:/{place}", place, known):
            assert "hunter2" not in sh.refusal("list", "--store", url)
        assert "hunter2" not in sh.refusal("list", f"redis://{place}")
        assert "hunter2" not in sh.refusal("check", f"redis://{place}")
    assert list(sh.folder.iterdir()) == []


async def test_ui_serves_the_store(sh):
    sh.write("flows.py", FLOWS)
    sh.fanin("start", "flows.py:echo", "--id", "seen")
    process = sh.spawn("ui", "--port", "0", "--json")
    address = await until(lambda: re.search(r'(?<={"url": ")[^"]+', process.log()))
    with urlopen(f"{address[0]}api/runs") as response:
        assert b'"seen"' in response.read()
    process.terminate()
    assert process.wait() == 0


def test_ui_without_its_extra_names_the_install_command(sh):
    program = "import sys; sys.modules['uvicorn'] = None; from fanin.cli import main; main()"
    assert "pip install starlette uvicorn" in sh.bash(f'{sys.executable} -c "{program}" ui', status=2).stderr


def test_shared_options_may_come_first_and_an_input_needs_no_option(sh):
    sh.write("flow.py", 'flow = Workflow("flow", [Step("a", lambda: 1)])')
    sh.fanin("--store", "other.db", "--namespace=n", "start", "flow.py", '{"day": 5}', "--id", "a")
    assert sh.json("--namespace", "n", "--store=other.db", "show", "a")["input"] == {"day": 5}
    assert "--store" in sh.refusal("--store")
