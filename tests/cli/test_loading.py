"""Users' files as they are really written, and as they really go wrong."""

import json

import pytest

ONE = 'flow = Workflow("flow", [Step("a", lambda ctx: ctx.input)])'


@pytest.mark.parametrize("name", ["jobs/flow.py", "jobs/my-flow.v2.py"])
def test_siblings_dataclasses_and_processes_work_and_main_is_not_run(sh, name):
    sh.write("jobs/sibling.py", "FACTOR = 2")
    sh.write(
        name,
        """
        from sibling import FACTOR

        @dataclass
        class Point:
            x: int

        flow = Workflow("flow", input=Point)

        @flow.step(executor="process")
        def far(ctx) -> Point:
            return Point(ctx.input.x * FACTOR)

        @flow.step
        def near(ctx) -> int:
            return ctx.result(far).x

        if __name__ == "__main__":
            mark("main")
        """,
    )
    assert sh.json("run", name, "--input", '{"x": 21}')["steps"]["near"]["result"] == 42
    assert sh.marks == []


@pytest.mark.parametrize("target", ["app.flows", "app.flows:flow", "app/flows.py"])
def test_a_module_of_a_package_has_relative_imports(sh, target):
    sh.write("app/__init__.py", "NAME = 'flow'")
    sh.write("app/flows.py", 'from . import NAME\nflow = Workflow(NAME, [Step("a", lambda: 1)])')
    assert sh.json("check", target) == [{"workflow": "flow", "steps": 1}]


def test_a_file_named_like_a_standard_module_does_not_hide_it(sh):
    sh.write("email.py", f"import email.utils\n{ONE}")
    sh.fanin("run", "email.py")


def test_a_workflow_is_named_by_its_variable_or_its_own_name(sh):
    sh.write("two.py", f'{ONE}\nother = Workflow("second:v2", [Step("b", lambda: 1)])')
    assert 'several workflows: "flow", "second:v2"' in sh.refusal("run", "two.py")
    assert sh.json("graph", "two.py:other") == sh.json("graph", "two.py:second:v2")
    assert 'no workflow "third"' in sh.refusal("run", "two.py:third")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import nowhere", "No module named 'nowhere'"),
        ("def broken(:", "SyntaxError"),
        ("sys.exit(0)", "SystemExit"),
        ("", "has no workflow"),
        ('flow = Workflow("flow", [Step("a", mark, depends_on=["b"])])', '"b"'),
        ('flow = Workflow("flow", [Step("a", lambda: 1)], schedule=Cron("soon"))', "soon"),
        (f'{ONE}\nengine_options = {{"colour": 1}}', "engine_options"),
    ],
)
def test_a_bad_file_gets_one_message_and_no_store(sh, source, expected):
    sh.write("flow.py", source)
    assert expected in sh.refusal("run", "flow.py")
    assert not (sh.folder / "fanin.db").exists()


def test_faults_in_a_files_other_workflows_do_not_stop_a_run(sh):
    sh.write("flows.py", f'{ONE}\nempty = Workflow("empty")\nfar = Workflow("far", flow.steps, on_success="gone")')
    sh.fanin("run", "flows.py:flow")


def test_what_is_not_there_is_named(sh):
    assert '"gone.py" does not exist' in sh.refusal("run", "gone.py")
    assert 'no file or module "gone"' in sh.refusal("check", "gone")
    assert "is a folder" in sh.refusal("graph", ".")


def test_input_reads_alike_from_text_a_file_and_stdin(sh):
    value = {"name": "Zoë"}
    saved = "\ufeff" + json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (sh.folder / "input.json").write_bytes(saved.encode())
    (sh.folder / "flow.py").write_bytes(f"\ufefffrom fanin import *\r\n{ONE}\r\n".encode())
    for argument in (json.dumps(value), "@input.json", "-"):
        assert sh.json("run", "flow.py", "--no-store", "--input", argument, input=saved)["input"] == value


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("{n: 1}", "not valid JSON"),
        ("@~no-such-user/gone.json", "cannot be read"),
        ('{"n": NaN}', "NaN"),
        ('{"n": "one"}', "$.n"),
        pytest.param("[" * 50_000 + "]" * 50_000, "The input", id="deep"),
    ],
)
def test_bad_input_is_refused_before_any_step(sh, argument, expected):
    sh.write(
        "flow.py",
        """
        @dataclass
        class Given:
            n: float
        flow = Workflow("flow", [Step("a", lambda: mark("ran"))], input=Given)
        """,
    )
    assert expected in sh.refusal("run", "flow.py", "--input", argument)
    assert sh.marks == []
