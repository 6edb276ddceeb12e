"""Threads, processes and users' executors."""

import asyncio
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest

from fanin import Retry, RunFailed, Step, Workflow, optional
from tests.local import handlers
from tests.local.sketch import final, run_steps


class Wrapper(Executor):
    """Of no class that fanin could know."""

    def __init__(self, inner):
        self.submit = inner.submit


@pytest.fixture(scope="module")
def pools():
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        yield {"thread pool": threads, "process pool": processes, "wrapper": Wrapper(threads)}


@pytest.fixture(params=[None, "thread", "process", "thread pool", "process pool", "wrapper"])
def executor(request, pools):
    return pools.get(request.param, request.param)


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def is_alive(pid):
    """An orphan stays a zombie where nothing reaps it."""
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("handler", [handlers.describe, handlers.describe_async])
async def test_the_context_reads_the_same_on_every_executor(s, executor, handler):
    state = await run_steps(
        Step("far", lambda ctx: ctx.set_payload({"theirs": {2}})),
        Step("sibling", lambda ctx: ctx.set_payload({"day": [2]}), depends_on=[]),
        s.step("near", depends_on=["far"]),
        s.failing("bad", depends_on=[], allow_failure=True),
        Step("a", handler, depends_on=["near", optional("bad")], executor=executor, retry=Retry(2, delay=0)),
        input={"day": [1]},
    )
    assert state.result("a") == {
        "identity": (state.id, "a", 2, 32, False),
        "data": ({"day": [1]}, {"day": [1], "theirs": {2}, "mine": 3}, "near", "default"),
        "errors": {"bad": "bad broke"},
        "refusals": [
            'Step "a" does not wait for "far". Add "far" to its depends_on.',
            'Step "bad" is failed, so it has no result. Pass a default to allow for that.',
        ],
    }
    assert state.payload == {"day": [2], "theirs": {2}, "mine": 3}
    assert [line.message for line in state.steps["a"].logs] == ["attempt 1", "attempt 2"]


@pytest.mark.parametrize(
    ("input", "name", "message", "attempts"),
    [("key", "KeyError", "'k'", 2), ("awkward", "Awkward", "code 7", 2), ("fatal", "Fatal", "no", 1)],
)
async def test_errors_come_back_from_every_executor(executor, input, name, message, attempts):
    workflow = Workflow("w", [Step("a", handlers.raise_as_told, executor=executor, retry=Retry(2, delay=0))])
    with pytest.raises(RunFailed) as caught:
        await workflow.run(input)
    step = caught.value.state.steps["a"]
    assert (step.error.type, step.error.message, step.attempts) == (name, message, attempts)
    assert type(caught.value.__cause__).__name__ == name and "in raise_as_told" in step.error.traceback
    assert (await final(workflow, "exit")).error.type == "SystemExit"


async def test_retry_after_and_maps_work_on_every_executor(executor, tmp_path):
    workflow = Workflow("w", [Step("a", handlers.come_back_once, executor=executor), Step("items", lambda: [1, 2])])
    each = workflow.map(over="items", name="each", executor=executor, concurrency=1)(partial(handlers.scale, 10))
    state = await workflow.run(tmp_path / "mark")
    assert (state.result("a"), state.result(each)) == (1, [10, 20])


@pytest.mark.parametrize("executor", ["thread", "thread pool", "process pool", "wrapper"], indirect=True)
async def test_a_handler_that_cannot_be_stopped_learns_of_its_timeout(executor, tmp_path):
    mark = tmp_path / "mark"
    await run_steps(Step("warm", handlers.where, executor=executor))
    state = await run_steps(Step("a", handlers.until_cancelled, executor=executor, timeout=0.5), input=mark)
    assert state.error.type == "TimeoutError"
    await eventually(lambda: mark.exists() and mark.read_text() == "True")


async def test_plain_handlers_run_together_off_the_loop():
    barrier = threading.Barrier(100, timeout=60)
    steps = [Step(f"s{number}", lambda: (barrier.wait(), threading.get_ident())[1]) for number in range(100)]
    state = await run_steps(*steps, parallel=True)
    assert len({threading.get_ident(), *map(state.result, steps)}) == 101


async def test_an_executor_that_is_shut_down_fails_the_step():
    (pool := ThreadPoolExecutor()).shutdown()
    assert "shutdown" in (await run_steps(Step("a", handlers.where, executor=pool))).error.message


async def test_a_process_sees_todays_folder_and_environment(monkeypatch, tmp_path):
    workflow = Workflow("w", [Step("a", handlers.where, executor="process")])
    pid, *_ = (await workflow.run()).result("a")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FANIN_TEST_MARK", "set")
    assert (await workflow.run()).result("a") == (pid, str(tmp_path), "set") and pid != os.getpid()


async def test_a_cancel_kills_the_process_and_what_it_started(tmp_path):
    mark = tmp_path / "pids"
    task = asyncio.create_task(Workflow("w", [Step("a", handlers.hang_with_a_child, executor="process")]).run(mark))
    await eventually(mark.exists)
    pid, child = map(int, mark.read_text().split())
    task.cancel()
    await asyncio.wait([task])
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    await eventually(lambda: not is_alive(child))


async def test_a_timeout_kills_the_process_so_the_step_can_be_retried(caplog):
    state = await run_steps(Step("a", handlers.hang, executor="process", timeout=0.05, retry=Retry(2, delay=0)))
    assert (state.error.type, state.steps["a"].attempts, caplog.text) == ("TimeoutError", 2, "")


async def test_a_process_that_dies_fails_one_attempt():
    state = await run_steps(Step("a", handlers.die_once, executor="process", retry=Retry(2, delay=0)))
    assert state.status == "completed" and "exited with code 9" in state.steps["a"].history[0].error.message


async def test_a_result_that_cannot_leave_its_process_fails_clearly():
    state = await run_steps(Step("a", handlers.return_a_lock, executor="process"))
    assert "The result cannot pass between processes" in state.error.message


FLOW = """
from dataclasses import dataclass
from fanin import Workflow

flow = Workflow("flow")

@dataclass
class Box:
    size: int

@flow.step
async def first():
    print("first")
    return Box({size})

@flow.step(executor="process")
def second(ctx):
    return Box(ctx.result(first).size + 1)
"""


def run_script(path):
    return subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=120)


def test_a_handler_in_a_scripts_main(tmp_path):
    ending = 'if __name__ == "__main__":\n    print(flow.run_sync().result(second) == Box(2))'
    (script := tmp_path / "my script.py").write_text(FLOW.format(size=1) + ending)
    ended = run_script(script)
    assert (ended.stdout, ended.stderr) == ("first\nTrue\n", "")


def test_a_script_without_a_main_guard_repeats_no_step_and_is_told_why_it_fails(tmp_path):
    (script := tmp_path / "script.py").write_text(FLOW.format(size=1) + "flow.run_sync()")
    ended = run_script(script)
    assert ended.stdout == "first\n" and "if __name__ == '__main__'" in ended.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["registered", "unregistered", "no_package.dotted", "runpy"])
async def test_a_handler_in_a_file_loaded_by_path(tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    for size in (1, 5):
        (path := tmp_path / f"flow-{size}.py").write_text(FLOW.format(size=size))
        if name == "runpy":
            flow = runpy.run_path(str(path))["flow"]
        else:
            module = module_from_spec(spec := spec_from_file_location(name, path))
            monkeypatch.setitem(sys.modules, name, module)
            spec.loader.exec_module(module)
            flow = module.flow
            if name == "unregistered":
                del sys.modules[name]
        assert (await flow.run()).result("second").size == size + 1


INTERRUPTED = """
import time
from fanin import Step, Workflow

def hang():
    print("started", flush=True)
    time.sleep(120)

if __name__ == "__main__":
    Workflow("w", [Step("a", hang, executor="process"), Step("tidy", lambda: print("tidied"), always=True)]).run_sync()
"""


def test_ctrl_c_stops_a_script_after_its_clean_up(tmp_path):
    (script := tmp_path / "script.py").write_text(INTERRUPTED)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job inherits SIGINT as ignored.
    with subprocess.Popen([sys.executable, script], preexec_fn=heed, **options) as process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert (output, errors.splitlines()[-1]) == ("tidied\n", "KeyboardInterrupt")
