"""Which runs are held up, and by what."""

from fanin import Engine, Retry, Step, Workflow
from fanin.web import attention, create_app, overview
from tests.support.fleet import Fleet
from tests.support.waiting import until
from tests.web.hosting import hosted, reaching


async def holdups_once(http, kinds):
    """The hold-ups by run id, as soon as they are of these kinds, in this order."""

    async def found():
        running = (await http.get("api/attention")).json()["running"]
        return [run["holdup"]["kind"] for run in running] == kinds and {run["id"]: run["holdup"] for run in running}

    return await until(found, timeout=30)


async def test_the_most_urgent_come_first_with_their_reasons(http, engine, url, namespace):
    await engine.start("echo", id="later", delay=3600)
    await reaching(await engine.start("limited", id="holder"), "work", "running")
    await engine.start("limited", id="queued")
    await engine.start("order", {"cents": 1}, id="approval")
    await engine.start("retrying", id="retrying")
    async with Engine(url, namespace=namespace, worker=False) as client:
        await client.start(Workflow("unserved", [Step("step", lambda: None)]), id="orphan")
    await (await engine.start("etl", id="failed")).wait()

    holdups = await holdups_once(http, ["worker", "retry", "signal", "slot", "running", "timer"])
    assert list(holdups) == ["orphan", "retrying", "approval", "queued", "holder", "later"]
    assert [holdup["step"] for holdup in holdups.values()] == [None, "call", "approval", "work", "work", None]
    waits = [holdup["wait"] and holdup["wait"]["kind"] for holdup in holdups.values()]
    assert waits == ["worker", "retry", "signal", "limit", None, "start"]
    assert "unserved" in holdups["orphan"]["reason"]
    assert "the warehouse is down" in holdups["retrying"]["reason"]
    [failed] = (await http.get("api/attention")).json()["failed"]
    assert "the warehouse is down" in failed["reason"]


async def test_a_step_that_takes_far_longer_than_whole_runs_is_slow(http, engine, shop, monkeypatch):
    shop.gate.set()
    await engine.run("gated")
    shop.gate.clear()
    monkeypatch.setattr(overview, "SLOW_AFTER", 0)
    await engine.start("gated", id="hung")
    assert list(await holdups_once(http, ["slow"])) == ["hung"]


async def test_a_map_whose_last_item_waits_for_a_retry_is_retrying(http, engine):
    workflow = Workflow("items", [Step("numbers", lambda: [1, 0])])
    workflow.map(over="numbers", name="invert", retry=Retry(delay=3600, max_delay=3600))(lambda ctx, item: 1 / item)
    await engine.start(workflow, id="map")
    holdup = (await holdups_once(http, ["retry"]))["map"]
    assert holdup["step"] == "invert"
    assert "invert[1]" in holdup["reason"] and "ZeroDivisionError" in holdup["reason"]


async def test_a_crowd_of_newer_runs_does_not_hide_one_that_is_stuck(http, engine, monkeypatch):
    monkeypatch.setattr(attention, "PAGE", 10)
    monkeypatch.setattr(attention, "SEARCH_FOR", 0)
    workflow = Workflow("mixed", [Step("call", lambda ctx: 1 / ctx.input, retry=Retry(delay=3600, max_delay=3600))])
    workflow.sleep("rest", 3600)
    await engine.start_many(workflow, [1] * 50)
    await reaching(await engine.start(workflow, 0, id="stuck"), "call", "waiting")
    await engine.start_many(workflow, [1] * 50)

    reports = [(await http.get("api/attention")).json() for _ in range(11)]
    assert [(report["checked"], report["total"]) for report in reports[::5]] == [(10, 101), (60, 101), (101, 101)]
    assert [report["searching"] for report in reports] == [True] * 10 + [False]
    assert reports[-1]["running"][0]["id"] == "stuck"
    assert len(reports[-1]["running"]) == attention.MOST_SHOWN

    await http.post("api/runs/stuck/cancel")
    await (await engine.get("stuck")).wait()
    assert "stuck" not in [run["id"] for run in (await http.get("api/attention")).json()["running"]]


async def test_a_crowd_of_approvals_does_not_hide_a_less_urgent_holdup(http, engine):
    await engine.start_many("order", [{"cents": 1}] * 50)
    await reaching(await engine.start("limited", id="holder"), "work", "running")
    await engine.start("limited", id="queued")
    assert "queued" in await holdups_once(http, ["signal", "slot", "running", *["signal"] * 27])


async def test_a_run_whose_only_worker_was_killed_has_no_worker(durable_url, namespace, tmp_path):
    with Fleet(tmp_path, "tests.web.workflows", durable_url, namespace, lease=1) as fleet:
        [worker] = await fleet.start(1)
        async with hosted(create_app(durable_url, namespace=namespace, auth="none")) as http:
            await http.post("api/runs", json={"workflow": "gated", "id": "g"})
            await holdups_once(http, ["running"])
            worker.kill()
            assert list(await holdups_once(http, ["worker"])) == ["g"]
