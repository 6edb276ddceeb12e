"""A malformed request gets a 4xx that names the field, and changes nothing."""

import asyncio
import codecs
import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from fanin.web.app import MAX_BODY
from tests.web.hosting import reaching


def nested(depth):
    return '{"workflow": "echo", "input": ' + "[" * depth + "]" * depth + "}"


BAD_READS = [
    ("runs?limit=0", 400, "limit"),
    ("runs?limit=ten", 400, "limit"),
    ("runs?limit=101&explain=true", 400, "limit"),
    (f"runs?limit={'9' * 5000}", 400, "limit"),
    ("runs?status=broken", 400, "status"),
    ("runs?cursor=x", 400, "cursor"),
    ("runs?workflow=%00", 400, "workflow"),
    ("runs?staus=failed", 400, "staus"),
    ("runs/o?results=no", 400, "results"),
    ("runs/missing", 404, "id"),
    ("runs/%00%FF", 404, "id"),
    ("runs/missing/events", 404, "id"),
    ("runs/o/steps/missing", 404, "step"),
    ("runs/o/steps/ship?item=0", 400, "item"),
    ("runs/o/steps/ship/items?offset=-1", 400, "offset"),
    ("workflows/missing/graph", 404, "workflow"),
    ("workflows/%00/graph", 404, "workflow"),
    ("runs/o/cancel", 405, "method"),
    ("nothing", 404, "path"),
]
BAD_WRITES = [
    ("runs", "", 400, "workflow"),
    ("runs", "{", 400, "body"),
    ("runs", "[]", 400, "body"),
    ("runs", b'{"workflow": "\xff"}', 400, "body"),
    ("runs", '{"workflow": "\\ud800"}', 400, "body"),
    ("runs", {"workflow": 1}, 400, "workflow"),
    ("runs", {"workflow": "missing"}, 404, "workflow"),
    ("runs", {"workflow": "echo", "inptu": 1}, 400, "inptu"),
    ("runs", {"workflow": "echo", "id": ""}, 400, "id"),
    ("runs", {"workflow": "echo", "id": "x" * 501}, 400, "id"),
    ("runs", {"workflow": "echo", "id": "o"}, 409, "id"),
    ("runs", {"workflow": "echo", "priority": 2**40}, 400, "priority"),
    ("runs", {"workflow": "echo", "delay": -1}, 400, "delay"),
    ("runs", {"workflow": "echo", "delay": 1e300}, 400, "delay"),
    ("runs", {"workflow": "order", "input": {"cents": "five"}}, 400, "input"),
    ("runs", nested(2000), 400, "input"),
    ("runs", nested(400_000), 400, "body"),
    ("runs", {"workflow": "echo", "input": "x" * MAX_BODY}, 413, "body"),
    ("runs/o/signal", {"name": "aproval"}, 400, "name"),
    ("runs/o/signal", {"name": "approval", "value": {"approved": "yes"}}, 400, "value"),
    ("runs/o/cancel", {"force": True}, 400, "force"),
    ("runs/o/resume", {"upgrade": "yes"}, 400, "upgrade"),
    ("runs/e/resume", {"from_step": "missing"}, 400, "from_step"),
    ("runs/e/resume", {"from_step": ["extract", "missing"]}, 400, "from_step"),
    ("events", {"event": ""}, 400, "event"),
    ("events", {"event": "user:created", "id": ""}, 400, "id"),
    ("events", {"event": "user:created", "delay": -1}, 400, "delay"),
]


async def test_each_bad_request_names_its_field(http, engine):
    waiting = await reaching(await engine.start("order", {"cents": 1}, id="o"), "approval", "waiting")
    failed = await engine.start("etl", id="e")
    await failed.wait()
    wrong = []
    for method, (path, body, status, field) in [
        *(("GET", (path, None, status, field)) for path, status, field in BAD_READS),
        *(("POST", case) for case in BAD_WRITES),
    ]:
        content = json.dumps(body) if isinstance(body, dict) else body
        response = await http.request(method, f"api/{path}", content=content)
        if response.status_code != status or response.json()["field"] != field or len(response.text) > 1000:
            wrong.append((path[:80], str(body)[:80], response.status_code, response.text[:300]))
    assert wrong == []
    assert [run.id for run in await engine.list_runs()] == ["e", "o"]
    assert ((await waiting.state()).steps["approval"].status, (await failed.state()).status) == ("waiting", "failed")


async def test_a_body_of_undeclared_length_is_held_to_the_limit(http):
    async def chunks():
        for _ in range(3):
            yield b" " * (MAX_BODY // 2)

    assert (await http.post("api/runs", content=chunks())).status_code == 413


async def test_a_client_that_sends_everything_before_it_listens_hears_the_refusal(http):
    with pytest.raises(HTTPError) as refusal:
        await asyncio.to_thread(urlopen, f"{http.base_url}api/runs", b" " * 8 * MAX_BODY)
    with refusal.value as response:
        assert response.code == 413


async def test_a_body_saved_on_windows_reads_like_a_clean_one(http):
    body = codecs.BOM_UTF8 + b'{\r\n"workflow": "echo"\r\n}\r\n'
    assert (await http.post("api/runs", content=body)).status_code == 201


async def test_the_deepest_input_that_is_taken_can_be_read_back(http, engine):
    assert (await http.post("api/runs", content=nested(510))).status_code == 400
    id = (await http.post("api/runs", content=nested(500))).json()["id"]
    await (await engine.get(id)).wait()
    assert (await http.get(f"api/runs/{id}/steps/echo/result")).text == "[" * 500 + "]" * 500
    for view in ("", "/previews", "/steps/echo"):
        assert (await http.get(f"api/runs/{id}{view}")).status_code == 200
