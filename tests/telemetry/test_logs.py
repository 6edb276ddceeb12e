import logging

from fanin import Engine, Retry, Step, Workflow
from fanin.telemetry import LogFields


def fields(record):
    return record.getMessage(), record.run_id, record.workflow, record.step, record.attempt


async def test_a_steps_own_log_carries_its_run_and_step_with_no_observer(caplog):
    def speak(ctx):
        ctx.log.warning("hello")
        assert ctx.attempt == 2

    async with Engine("memory://") as engine:
        await engine.run(Workflow("w", [Step("a", speak, retry=Retry(2, delay=0))]), id="one")
    spoken = [fields(record) for record in caplog.records if record.name == "fanin.step"]
    assert spoken == [("hello", "one", "w", "a", 1), ("hello", "one", "w", "a", 2)]


async def test_log_fields_reach_any_logger_in_a_task_or_a_thread(caplog):
    library, log_fields = logging.getLogger("library"), LogFields()

    async def in_task():
        library.warning("task")

    workflow = Workflow("w", [Step("a", in_task), Step("b", lambda: library.warning("thread"))])
    with caplog.filtering(log_fields):
        async with Engine("memory://", observers=[log_fields]) as engine:
            await engine.run(workflow, id="one")
        library.warning("outside")
    assert [fields(record) for record in caplog.records if record.name == "library"] == [
        ("task", "one", "w", "a", 1),
        ("thread", "one", "w", "b", 1),
        ("outside", "-", "-", "-", "-"),
    ]
