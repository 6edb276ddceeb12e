"""Runs the examples of each page in an empty folder.

A page's Python blocks run in order, as one script. A comment right before a block changes its role:

    <!-- file: NAME -->   it is saved as that file
    <!-- no-run -->       it is only compiled
    <!-- output -->       it is what the script prints, with `...` for any text
    <!-- run -->          each line that starts with `$` is run after the script, and prints the lines under it
"""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, blocks_of, name_of

WITH_EXAMPLES = [page for page in PAGES if re.search("```python|<!-- run -->", page.read_text("utf-8"))]


def execute(command, folder, status=0):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FANIN_")}
    environment |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "120"}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, input="", capture_output=True, encoding="utf-8", timeout=120
    )
    assert done.returncode == status, f"$ {command}\n{done.stdout}{done.stderr}"
    return done


def pattern_of(shown):
    return ".*?".join(map(re.escape, shown.split("...")))


def steady(text):
    """Without what differs between two runs of a command: durations, times and the widths of columns."""
    text = re.sub(r"[\d.]+ ?(ms|s)\b|\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?|\d\d:\d\d:\d\d", "TIME", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def check_session(session, folder):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        status = re.search(r"# exit status (\d+)", command)
        done = execute(f"exec 2>&1; {command}", folder, int(status[1]) if status else 0)
        printed = steady(done.stdout)
        for line in steady(shown):
            assert any(re.fullmatch(pattern_of(line), other) for other in printed), (
                f"{line}\n$ {command}\n{done.stdout}"
            )


def check_page(text, folder):
    blocks, script = blocks_of(text), []
    for block in blocks:
        if block.language == "python":
            compile(block.text, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if block.marker.startswith("file: "):
            file = folder / block.marker.removeprefix("file: ")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block.text, "utf-8")
        elif block.language == "python" and block.marker != "no-run":
            script.append(block.text)
    if script:
        (folder / "page_examples.py").write_text("\n\n".join(script), "utf-8")
        printed = execute("python page_examples.py", folder).stdout
        if shown := "".join(block.text for block in blocks if block.marker == "output"):
            assert re.fullmatch(pattern_of(shown), printed, re.DOTALL), f"The script printed:\n{printed}"
    for block in blocks:
        if block.marker == "run":
            check_session(block.text, folder)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_a_pages_examples_do_what_it_says(page, tmp_path):
    check_page(page.read_text("utf-8"), tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "```python\nraise ValueError\n```",
        "```python\nprint(1)\n```\n<!-- output -->\n```text\n2\n```",
        "<!-- no-run -->\n```python\ndef\n```",
        "<!-- run -->\n```console\n$ echo one\ntwo\n```",
        "<!-- run -->\n```console\n$ false\n```",
    ],
)
def test_a_wrong_example_is_caught(text, tmp_path):
    with pytest.raises((AssertionError, SyntaxError)):
        check_page(text, tmp_path)
