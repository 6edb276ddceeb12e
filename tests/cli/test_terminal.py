"""What reaches a terminal."""

import re

import pytest

from fanin.cli.lines import table
from fanin.cli.text import span

ESCAPES = re.compile(r"\x1b(\[[\d;]*[A-Za-z]|[D78])")


def frames(shown):
    return [ESCAPES.sub("", frame).split("\r\n")[1:] for frame in re.findall(r"(?s)\x1b7(.*?)\x1b8", shown)]


def test_a_frame_fits_the_screen_and_shows_what_matters_among_10000_steps(sh):
    sh.write(
        "flow.py",
        """
        async def hold(): await gate("drawn")
        flow = Workflow("flow", [Step(f"{'wide ' * 30}{n}", hold, depends_on=[]) for n in range(10_000)])
        flow.sleep("pause", 0.5, depends_on=[])
        """,
    )
    shown = sh.on_terminal("run", "flow.py", rows=15, columns=70)
    drawn = frames(shown)
    assert "10,001 steps" in drawn[0][0]
    assert all(len(frame) < 15 and max(map(len, frame)) < 70 for frame in drawn)
    assert any("running" in line for line in drawn[0][2:])
    closing = ESCAPES.sub("", shown.rpartition("\x1b8")[2])
    assert "flow completed" in closing
    assert closing.count("\n") < 15


def test_what_a_step_prints_reaches_the_terminal_as_it_is(sh):
    sh.write(
        "flow.py",
        """
        async def loud():
            await gate("drawn")
            os.system("echo from a shell")
            print("[bold]" + "long " * 40, sys.stdout.isatty())
        flow = Workflow("flow", [Step("loud", loud)])
        """,
    )
    erased = "\x1b8\x1b[J"
    assert f"{erased}from a shell\r\n[bold]{'long ' * 40} True\r\n" in sh.on_terminal("run", "flow.py")


def test_names_and_errors_stay_text(sh):
    sh.write(
        "flow.py",
        r"""
        async def fail(ctx):
            ctx.log.warning("\x1b]0;title\x07")
            await gate("drawn")
            raise ValueError("\x1b]0;title\x07 \x9b2J \u202e [/nothing] :smile:")
        flow = Workflow("[red]flow", [Step("[/bold]step", fail)])
        """,
    )
    commands = ["run flow.py --id [blink]", "show [blink]", "show [blink] [/bold]step", "list"]
    for command in commands:
        shown = ESCAPES.sub("", sh.on_terminal(*command.split()))
        assert shown.replace("\r", "").replace("\n", "").isprintable()
        assert r"\x1b]0;title\x07 \x9b2J \u202e [/nothing] :smile:" in shown
        assert "[/bold]step" in shown


def test_columns_line_up_under_wide_characters_and_empty_ones_go():
    lines = table([["日本", "", "a"], ["x", "", "b"]], ["ID", "EMPTY", "N"])
    assert ["".join(text for text, _ in line) for line in lines] == ["ID    N", "日本  a", "x     b"]


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.0421, "42ms"), (0.9996, "1.0s"), (59.96, "1m00s"), (3660, "1h01m"), (90_000, "1d01h")]
)
def test_a_span_never_rounds_into_the_next_unit(seconds, text):
    assert span(seconds) == text
