"""`fanin resume`, and that the command a failed run prints really resumes it."""

FLAKY = """
    flow = Workflow("flow")

    @flow.step(depends_on=[])
    def first(ctx):
        mark("first")

    @flow.step(depends_on=[first])
    def second(ctx):
        mark("second")
        Path("fixed").read_text()
"""


def test_the_printed_command_resumes_the_run(sh, durable_url, namespace):
    sh.write("my flow's.py", FLAKY)
    out = sh.fanin("run", "my flow's.py", "--store", durable_url, "--namespace", namespace, status=1).stdout
    sh.touch("fixed")
    sh.env["STORE_URL"] = durable_url
    assert "flow completed" in sh.paste(out).stdout
    assert sh.marks == ["first", "second", "second"]


def test_an_id_stays_text_in_the_printed_command(sh):
    sh.write("flow.py", FLAKY)
    id = "-a b'; touch planted; $(touch planted) \"é\u200b"
    out = sh.fanin("run", "flow.py", f"--id={id}", status=1).stdout
    sh.touch("fixed")
    sh.paste(out)
    assert [(run["id"], run["status"]) for run in sh.json("list")["items"]] == [(id, "completed")]
    assert not (sh.folder / "planted").exists()


def test_after_clean_up_the_printed_command_sets_everything_up_again(sh):
    sh.write(
        "flow.py",
        """
        def use(): [Path(name).read_text() for name in ("left", "right", "fixed")]
        def tidy(): [Path(name).unlink() for name in ("left", "right")]
        flow = Workflow("flow", [
            Step("left", lambda: Path("left").touch()), Step("right", lambda: Path("right").touch()),
            Step("use", use, depends_on=["left", "right"]), Step("tidy", tidy, always=True),
        ])
        """,
    )
    out = sh.fanin("run", "flow.py", "--id", "a", status=1).stdout
    assert "--from-step" in sh.refusal("resume", "a")
    sh.touch("fixed")
    sh.paste(out)


def test_a_fix_that_renames_the_step_leads_on_to_an_upgrade(sh):
    sh.write("flow.py", FLAKY)
    out = sh.fanin("run", "flow.py", status=1).stdout
    sh.write("flow.py", FLAKY.replace("second", "renamed"))
    sh.touch("fixed")
    out = sh.paste(out, status=1).stdout
    assert 'no worker has a handler for "second"' in out
    sh.paste(out)
    assert sh.marks == ["first", "second", "renamed"]


def test_all_resumes_the_failed_runs_and_no_others(sh):
    sh.write("flow.py", FLAKY)
    for id in "ab":
        sh.fanin("run", "flow.py", "--id", id, status=1)
    sh.fanin("start", "flow", "--id", "stopped")
    sh.fanin("cancel", "stopped")
    assert "2 runs: 2 failed" in sh.fanin("resume", "--all", "--file", "flow.py", status=1).stdout
    done = sh.fanin("resume", "--all")
    assert "Resumed 2 runs." in done.stdout
    assert "No worker is running" in done.stderr
    sh.touch("fixed")
    assert sh.json("resume", "a", "b", "--file", "flow.py")["statuses"] == {"a": "completed", "b": "completed"}
    assert sh.json("resume", "--all")["resumed"] == []


def test_what_cannot_be_resumed_is_refused(sh):
    sh.write("flow.py", FLAKY)
    sh.write("other.py", 'flow = Workflow("other", [Step("a", lambda: 1)])')
    sh.fanin("run", "flow.py", "--id", "a", status=1)
    assert "--all" in sh.refusal("resume")
    assert '"gone"' in sh.refusal("resume", "a", "gone")
    assert "not in other.py" in sh.refusal("resume", "a", "--file", "other.py")
    assert '"third"' in sh.refusal("resume", "a", "--from-step", "third")
    assert sh.json("show", "a")["status"] == "failed"
