"""The decorator and data forms, and what a type checker makes of them."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

import fanin
from fanin import DefinitionError, Retry, Step, Workflow


def report():
    workflow = Workflow("report")

    @workflow.step
    async def users():
        """All of them."""
        return ["ada"]

    @workflow.step(name="all orders", retry=Retry(attempts=3), timeout=10)
    async def orders(ctx):
        return [ctx.input["day"]]

    @workflow.step(depends_on=[users, "all orders"])
    def build(ctx):
        return ctx.result(users) + ctx.result(orders)

    return workflow


async def test_both_forms_give_the_same_workflow():
    decorated = report()
    users, orders, build = (step.handler for step in decorated.steps)
    steps = [Step("users", users), Step("all orders", orders), Step("build", build, depends_on=["users", "all orders"])]
    for workflow in (decorated, Workflow("report", steps)):
        assert workflow.graph().to_dict() == decorated.graph().to_dict()
        assert (await workflow.run({"day": 5})).result("build") == ["ada", 5]


async def test_a_step_can_be_called_like_its_function():
    users, orders, build = report().steps
    assert (await users(), await orders(SimpleNamespace(input={"day": 1}))) == (["ada"], [1])
    assert build(ctx=SimpleNamespace(result=lambda step: [step.name])) == ["users", "all orders"]


async def test_one_step_can_serve_two_workflows_with_their_own_defaults():
    shared = Step("a", lambda ctx: 1 // (ctx.attempt - 1))
    patient, hasty = Workflow("patient", [shared], step_retry=Retry(delay=0)), Workflow("hasty", [shared])
    assert [(await workflow.start().wait()).status for workflow in (patient, hasty)] == ["completed", "failed"]


def test_a_name_in_the_decorators_first_place_is_explained():
    with pytest.raises(DefinitionError, match='name="users"'):
        Workflow("w").step("users")


def test_the_defaults_of_retry():
    retry = Retry()
    found = retry.attempts, retry.delay, retry.backoff, retry.max_delay, retry.jitter, retry.on
    assert found == (3, 1.0, 2.0, 60.0, True, Exception)


def test_every_public_name_exists_and_every_error_is_a_fanin_error():
    values = [getattr(fanin, name) for name in fanin.__all__]
    errors = [value for value in values if isinstance(value, type) and issubclass(value, BaseException)]
    assert len(errors) > 10 and all(issubclass(error, fanin.FaninError) for error in errors)


def test_a_run_with_no_store_imports_no_store_command_or_server():
    script = "import sys, fanin; fanin.Workflow('w', [fanin.Step('a', lambda: 1)]).run_sync(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"sqlite3", "redis", "asyncpg", "rich", "cyclopts", "starlette", "pydantic", "jsonschema"}


TYPED = """
from dataclasses import dataclass
from typing import Any, assert_type

from fanin import Context, Step, Workflow, optional

@dataclass
class Day:
    number: int

workflow = Workflow("typed", input=Day)

@workflow.step
async def users() -> list[str]:
    return []

@workflow.step(timeout=1)
def count(ctx: Context) -> int:
    assert_type(ctx.input, Any)
    return 1

@workflow.map(over=users)
async def lengths(ctx: Context, user: str) -> int:
    return len(user)

async def fetch() -> bytes:
    return b""

data = Step("data", fetch)
approval = workflow.wait_for("approval", type=bool)

@workflow.step(depends_on=[users, optional(count), "data"], when=lambda ctx: ctx.attempt > 0)
async def build(ctx: Context[Day]) -> float:
    assert_type(ctx.input, Day)
    assert_type(ctx.result(users), list[str])
    assert_type(ctx.result(count, None), int | None)
    assert_type(ctx.result(lengths), list[int])
    assert_type(ctx.result(data), bytes)
    assert_type(ctx.result(approval), bool)
    assert_type(ctx.result("users"), Any)
    ctx.input.nmber  # mistake
    ctx.result(users) + 1  # mistake
    ctx.payload["key"] = 1  # mistake
    return 1.0

assert_type(workflow.run_sync(Day(1)).result(build), float)
Step("a", fetch, timeout="soon")  # mistake
"""


def test_mypy_knows_results_and_the_input(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "typed.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line.split(":")[1]) for line in output.splitlines() if ": error:" in line}
    assert flagged == {number for number, line in enumerate(TYPED.splitlines(), 1) if "# mistake" in line}, output
