"""`fanin run`: its output, its exit status, and the ways in which it is stopped."""

import json
import os
import signal

import pytest

from tests.cli.shell import FANIN

MODES = pytest.mark.parametrize("mode", [(), ("--no-store",)], ids=["stored", "no-store"])
GATED = """
    flow = Workflow("flow")

    @flow.step
    async def first():
        mark("first")

    @flow.step
    async def second():
        await gate("second")

    @flow.step(always=True)
    async def tidy():
        mark("tidy")
"""


@MODES
def test_a_pipe_gets_plain_lines_and_a_summary(sh, mode):
    sh.write(
        "flow.py",
        """
        async def one(): return 1
        async def add(ctx): return ctx.result("a") + ctx.input["n"]
        flow = Workflow("flow", [Step("a", one), Step("b", add)])
        """,
    )
    out = sh.fanin("run", "flow.py", "--input", '{"n": 41}', *mode).stdout
    changes = [line.split()[1:3] for line in out.splitlines() if line.startswith("  ")]
    assert changes == [["running", "a"], ["done", "a"], ["running", "b"], ["done", "b"]]
    assert "flow completed in" in out
    assert "Result of b: 42" in out
    assert "\x1b" not in out
    assert (sh.folder / "fanin.db").exists() == (not mode)


@MODES
def test_json_is_alone_on_stdout_whoever_prints(sh, mode):
    sh.write(
        "flow.py",
        """
        print("at import")
        flow = Workflow("flow")

        @flow.step
        def loud():
            print("in a step")
            os.system("echo in a shell")
            return {"n": 1}
        """,
    )
    done = sh.fanin("run", "flow.py", "--json", *mode)
    assert json.loads(done.stdout)["steps"]["loud"]["result"] == {"n": 1}
    assert all(text in done.stderr for text in ("at import", "in a step", "in a shell"))


@MODES
def test_the_summary_says_what_failed_and_what_that_blocked(sh, mode):
    sh.write(
        "flow.py",
        """
        def divide(): return 1 / 0
        async def nothing(): pass
        flow = Workflow("flow", [Step("a", nothing), Step("b", divide, depends_on=["a"]),
                                 Step("c", nothing, depends_on=["b"])])
        """,
    )
    out = sh.fanin("run", "flow.py", "--quiet", *mode, status=1).stdout
    files = [line for line in out.splitlines() if 'File "' in line]
    assert len(files) == 1
    assert "flow.py" in files[0]
    assert "ZeroDivisionError" in out
    assert 'Blocked: c ("b" failed)' in out
    assert "Critical path: a (" in out
    assert "running" not in out
    assert ("resume" in out) == (not mode)


def test_concurrency_bounds_the_steps_at_once(sh):
    sh.write(
        "flow.py",
        """
        async def visit():
            mark("in")
            await asyncio.sleep(0.01)
            mark("out")
        flow = Workflow("flow", [Step(name, visit, depends_on=[]) for name in "abc"])
        """,
    )
    sh.fanin("run", "flow.py", "--concurrency", "1")
    assert sh.marks == ["in", "out"] * 3


async def test_after_kill_9_the_same_id_repeats_no_stored_step(sh, durable_url, namespace):
    sh.env |= {"FANIN_STORE": durable_url, "FANIN_NAMESPACE": namespace}
    sh.write(
        "flow.py",
        GATED
        + """
    outer = Workflow("outer")
    # Only the process that is killed has a short lease, which is all that the next one must wait out.
    engine_options = {} if Path("second").exists() else {"lease": 3}

    @outer.step
    async def call(ctx):
        await ctx.run(flow, None)
    """,
    )
    command = ("run", "flow.py:outer", "--id", "once")
    process = sh.spawn(*command)
    await sh.reaches("second")
    process.kill()
    process.wait()
    sh.touch("second")
    assert sh.json(*command)["status"] == "completed"
    assert "nothing ran" in sh.fanin(*command).stdout
    assert sh.marks == ["first", "second", "second", "tidy"]


def test_other_runs_in_the_store_are_left_alone(sh):
    sh.write("flow.py", 'flow = Workflow("flow", [Step("a", lambda ctx: mark(ctx.run_id))])')
    sh.fanin("start", "flow.py", "--id", "other")
    sh.fanin("run", "flow.py", "--id", "mine")
    assert sh.marks == ["mine"]
    assert sh.json("show", "other")["status"] == "running"


def test_a_chained_run_is_left_to_a_worker_and_the_user_is_told(sh):
    sh.write(
        "flow.py",
        """
        after = Workflow("after", [Step("a", lambda: mark("after"))])
        flow = Workflow("flow", [Step("a", lambda: None)], on_success=after)
        """,
    )
    assert 'No worker is running for "after"' in sh.fanin("run", "flow.py:flow").stderr
    assert sh.marks == []


@MODES
async def test_ctrl_c_cancels_and_cleans_up(sh, mode):
    sh.write("flow.py", GATED)
    process = sh.spawn("run", "flow.py", *mode)
    await sh.reaches("second")
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 1
    assert sh.marks == ["first", "second", "tidy"]
    assert "flow cancelled" in process.log()
    assert "Traceback" not in process.log()


async def test_a_second_ctrl_c_does_not_wait_for_clean_up(sh):
    sh.write("flow.py", GATED.replace('mark("tidy")', 'mark("tidy"); time.sleep(600)'))
    process = sh.spawn("run", "flow.py")
    await sh.reaches("second")
    process.send_signal(signal.SIGINT)
    await sh.reaches("tidy")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1


async def test_sigterm_leaves_the_run_to_be_carried_on(sh):
    sh.write("flow.py", GATED + '\n    engine_options = {"drain": 0}')
    process = sh.spawn("run", "flow.py", "--id", "a", "--input", '{"n": 1}')
    await sh.reaches("second")
    process.terminate()
    assert process.wait() == 1
    sh.touch("second")
    sh.paste(process.log())
    assert sh.marks == ["first", "second", "second", "tidy"]


def test_a_closed_pipe_is_quiet_and_the_run_still_ends(sh):
    sh.write(
        "flow.py",
        """
        async def nothing(): pass
        async def loud(): print("word " * 100_000)
        steps = [Step(f"s{n}", nothing, depends_on=["loud"]) for n in range(3000)]
        flow = Workflow("flow", [Step("loud", loud), *steps])
        """,
    )
    for command in ("run flow.py --id a", "show a --all", "show a --json", "graph flow.py"):
        assert sh.bash(f"{FANIN} {command} | head -c 10").stderr == ""
    assert sh.json("list")["items"][0]["status"] == "completed"


def test_the_files_engine_options_are_used(sh):
    sh.write(
        "flow.py",
        """
        async def around(ctx, call_next):
            mark(ctx.step)
            return await call_next()

        def make() -> complex: return 1j
        flow = Workflow("flow", [Step("a", make), Step("b", lambda ctx: repr(ctx.result("a")))])
        engine_options = {"middleware": [around], "codec": Codec({complex: (str, complex)})}
        """,
    )
    assert sh.json("run", "flow.py")["steps"]["b"]["result"] == "1j"
    sh.fanin("run", "flow.py", "--no-store")
    assert sh.marks == ["a", "b"] * 2
