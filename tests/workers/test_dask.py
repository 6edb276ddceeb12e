"""`executor=` on a real Dask cluster, with its workers in processes of their own."""

import os
import time

import pytest
from distributed import Client

from fanin import Retry, RunFailed, Step, Workflow


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=1, threads_per_worker=4, host="127.0.0.1", dashboard_address=None) as client:
        yield client.get_executor()


async def test_steps_and_items_run_there_with_the_same_context(cluster, either):
    workflow = Workflow("dask")

    @workflow.step(executor=cluster)
    def pid():
        return os.getpid()

    @workflow.step
    async def numbers() -> list[int]:
        return [1, 1, 2]

    @workflow.map(over=numbers, executor=cluster, retry=Retry(delay=0))
    def each(ctx, number) -> int:
        assert ctx.attempt == 2
        return number * ctx.input["times"]

    @workflow.step(executor=cluster)
    async def total(ctx):
        ctx.log.info("adding")
        ctx.set_payload({"total": sum(ctx.result(each))})

    state = await (await either(workflow))({"times": 10})
    assert state.result(pid) != os.getpid()
    assert state.payload["total"] == 40
    assert [line.message for line in state.steps["total"].logs] == ["adding"]


async def test_a_step_with_no_arguments_runs_again_for_each_run(cluster):
    workflow = Workflow("again", [Step("only", lambda: os.urandom(8), executor=cluster)])
    assert len({(await workflow.run()).result("only") for _ in range(3)}) == 3


async def test_an_error_comes_back_with_its_traceback(cluster):
    def divide():
        return 1 / 0

    with pytest.raises(RunFailed) as caught:
        await Workflow("failing", [Step("only", divide, executor=cluster)]).run()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert "in divide" in caught.value.state.steps["only"].error.traceback


async def test_a_retry_after_a_timeout_does_not_overlap_the_attempt_before_it(cluster, tmp_path):
    trail = tmp_path / "trail"

    def slow(ctx):
        with trail.open("a", buffering=1) as file:
            print("began", file=file)
            time.sleep(1.0 if ctx.attempt == 1 else 0)
            print("ended", file=file)

    await Workflow("slow", [Step("only", slow, executor=cluster, timeout=0.4, retry=Retry(50, delay=0))]).run()
    lines = trail.read_text().split()
    assert lines == ["began", "ended"] * (len(lines) // 2)
