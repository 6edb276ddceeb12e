"""The JSON API as another service uses it."""

import re
from pathlib import Path
from urllib.parse import quote

import pytest

from fanin.web.app import ROUTES
from tests.web.hosting import events_in, reaching
from tests.web.workflows import AWKWARD_IDS, MARKUP


async def fetch(http, path, **query):
    response = await http.get(f"api/{path}", params=query or None)
    assert response.status_code == 200, response.text
    return response.json()


class TestOnEachStore:
    @pytest.fixture
    def url(self, durable_url):
        return durable_url

    async def test_a_run_is_started_watched_signalled_and_read(self, http):
        started = await http.post("api/runs", json={"workflow": "order", "input": {"cents": 5}, "id": "o1"})
        assert (started.status_code, started.json()) == (201, {"id": "o1"})
        seen = []
        async with http.stream("GET", "api/runs/o1/events") as stream:
            async for event in events_in(stream):
                seen.append((event["data"]["step"], event["data"]["status"]))
                if seen[-1] == ("approval", "waiting"):
                    decision = {"name": "approval", "value": {"approved": True, "note": "fine"}}
                    assert (await http.post("api/runs/o1/signal", json=decision)).status_code == 200
        assert seen[-3:] == [("ship", "running"), ("ship", "done"), (None, "completed")]
        assert (await fetch(http, "runs/o1"))["steps"]["ship"]["result"] == "fine"
        assert await fetch(http, "runs/o1/steps/ship/result") == "fine"
        assert await fetch(http, "runs/o1/input") == await fetch(http, "runs/o1/payload") == {"cents": 5}

    async def test_runs_are_filtered_and_paged(self, http, engine):
        for run in await engine.start_many("echo", range(5), ids=list("abcde")):
            await run.wait()
        await (await engine.start("etl", id="broken")).wait()
        first = await fetch(http, "runs", workflow="echo", limit=3)
        second = await fetch(http, "runs", workflow="echo", limit=3, cursor=first["cursor"])
        assert [run["id"] for run in first["items"] + second["items"]] == list("edcba")
        assert second["cursor"] is None
        assert [run["id"] for run in (await fetch(http, "runs", status="failed"))["items"]] == ["broken"]

    async def test_the_overview_sums_up_the_store(self, http, engine):
        state = await engine.run("echo")
        overview = await fetch(http, "overview")
        [echo] = [workflow for workflow in overview["workflows"] if workflow["name"] == "echo"]
        assert echo["counts"] == {"running": 0, "completed": 1, "failed": 0, "cancelled": 0}
        assert echo["durations"]["median"] == pytest.approx(state.duration, abs=0.001)
        assert [worker["alive"] for worker in overview["workers"]] == [True]
        assert overview["schedules"] == (await fetch(http, "schedules"))["items"]
        assert [schedule["cron"] for schedule in overview["schedules"]] == ["30 2 29 2 *"]
        assert [each["event"] for each in (await fetch(http, "subscriptions"))["items"]] == ["user:created"]


async def test_a_failed_run_is_explained_and_resumed(http, engine, shop):
    run = await engine.start("etl", "today", id="e")
    await run.wait()
    step = await fetch(http, "runs/e/steps/load")
    assert "raise ConnectionError" in step["error"]["traceback"]
    assert [line["message"] for line in step["logs"]] == ["Loading today"] * 2
    assert (await http.get("api/runs/e/steps/load/result")).status_code == 409
    shop.outage = None
    assert (await http.post("api/runs/e/resume")).status_code == 200
    assert (await run.wait()).status == "completed"
    assert (await http.post("api/runs/e/resume")).json()["code"] == "conflict"
    assert shop.extracted == 1
    await http.post("api/runs/e/resume", json={"from_step": "extract"})
    await run.wait()
    assert shop.extracted == 2


async def test_cancelling_says_whether_it_did(http, engine):
    run = await reaching(await engine.start("gated", id="g"), "work", "running")
    assert (await http.post("api/runs/g/cancel")).json() == {"id": "g", "cancelled": True}
    assert (await run.wait()).status == "cancelled"
    assert (await http.post("api/runs/g/cancel")).json() == {"id": "g", "cancelled": False}


async def test_an_event_with_an_id_starts_its_run_once(http, engine):
    event = {"event": "user:created", "payload": {"name": "Ada"}, "id": "u1"}
    first, again = [(await http.post("api/events", json=event)).json() for _ in range(2)]
    assert first == again
    [run] = first["runs"]
    assert (await (await engine.get(run["id"])).wait()).result("echo") == {"name": "Ada"}


async def test_any_id_works_in_a_route(http, engine):
    for id in AWKWARD_IDS:
        await engine.run("echo", id, id=id)
        escaped = quote(id, safe="").replace(".", "%2E")
        assert await fetch(http, f"runs/{escaped}/steps/echo/result") == id
        assert (await fetch(http, "runs/-", id=id))["id"] == id
        assert (await http.post(f"api/runs/{escaped}/cancel")).json()["id"] == id
    assert (await fetch(http, f"workflows/{quote(MARKUP, safe='')}/graph"))["nodes"][0]["id"] == MARKUP


async def test_items_are_paged_and_filtered(http, engine):
    await (await engine.start("batch", 30, id="b")).wait()
    page = await fetch(http, "runs/b/steps/invert/items", offset=28)
    assert ([item["index"] for item in page["items"]], page["total"]) == ([28, 29], 30)
    [failed] = (await fetch(http, "runs/b/steps/invert/items", status="failed"))["items"]
    assert (failed["index"], failed["error"]) == (17, "ZeroDivisionError: division by zero")
    assert await fetch(http, "runs/b/steps/invert/result", item=19) == 0.5


async def test_a_large_value_is_cut_short_unless_it_is_asked_for(http, engine):
    value = ["x" * 100] * 1000
    await engine.run("echo", value, id="large")
    preview = (await fetch(http, "runs/large/steps/echo"))["result_preview"]
    assert preview["truncated"] and len(preview["text"]) == 4000
    assert (await fetch(http, "runs/large/previews"))["input_preview"] == preview
    assert "result" not in (await fetch(http, "runs/large", results="false"))["steps"]["echo"]
    assert await fetch(http, "runs/large/steps/echo/result") == value


async def test_values_that_json_lacks_read_the_same_on_every_route(http, engine):
    await engine.run("echo", {"bytes": b"\xff", "nan": float("nan"), "keys": {1: 2, None: 3}}, id="odd")
    whole = await fetch(http, "runs/odd")
    assert whole["input"] == await fetch(http, "runs/odd/input") == await fetch(http, "runs/odd/steps/echo/result")
    assert whole["payload"] == await fetch(http, "runs/odd/payload")
    assert '"null": 3' in (await fetch(http, "runs/odd/previews"))["input_preview"]["text"]


async def test_a_stream_goes_on_from_the_last_event_seen(http, engine):
    await (await engine.start("etl", id="e")).wait()

    async def events(**headers):
        async with http.stream("GET", "api/runs/e/events", headers=headers) as stream:
            return [event async for event in events_in(stream)]

    every = await events()
    assert len(every) > 4
    assert await events(**{"Last-Event-ID": every[2]["id"]}) == every[3:]


async def test_the_live_view_sends_only_what_has_changed(http, engine, shop):
    await reaching(await engine.start("gated", id="g"), "work", "running")
    async with http.stream("GET", "api/runs/g/live") as stream:
        events = events_in(stream)
        first = (await anext(events))["data"]
        assert {name: step["status"] for name, step in first["steps"].items()} == {
            "work": "running",
            "after": "pending",
        }
        shop.gate.set()
        second = (await anext(events))["data"]
        assert "graph" in first and "graph" not in second
        assert second["steps"]["work"]["status"] == "done"
        await events.aclose()


def test_the_documented_routes_are_the_real_ones():
    text = (Path(__file__).parents[2] / "docs/http-api.md").read_text()
    documented = set(re.findall(r"^\| `(GET|POST) /api(\S+)`", text, re.MULTILINE))
    assert documented == {(method, path) for method, path, _, _ in ROUTES}
