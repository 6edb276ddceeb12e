"""Who is let in, and what an application that mounts the dashboard gets."""

import pytest
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import Mount

from fanin import InvalidInput
from fanin.web import create_app
from tests.web.hosting import hosted

START = {"workflow": "echo"}


async def test_a_foreign_host_is_refused(http):
    for host, status in [
        ("evil.example", 403),
        ("localhost.evil.example", 403),
        ("localhost:1", 200),
        ("[::1]:1", 200),
    ]:
        for path in ("", "api/runs"):
            assert (await http.get(path, headers={"Host": host})).status_code == status, host


async def test_a_host_can_be_allowed(engine):
    async with hosted(create_app(engine, auth="none", allowed_hosts=["Ops.example"])) as http:
        assert (await http.get("api/runs", headers={"Host": "ops.example:443"})).status_code == 200
        assert (await http.get("api/runs", headers={"Host": "evil.example"})).json()["field"] == "Host"


async def test_a_write_from_another_origin_is_refused(http, engine):
    own = str(http.base_url).rstrip("/")
    origins = ["http://evil.example", "null", "http://127.0.0.1:1", f"{own}.evil.example", "http://["]
    for headers in [*({"Origin": origin} for origin in origins), {"Sec-Fetch-Site": "cross-site"}]:
        response = await http.post("api/runs", json=START, headers=headers)
        assert (response.status_code, response.json()["field"]) == (403, "Origin")
    assert (await engine.list_runs()).items == []
    assert (await http.post("api/runs", json=START, headers={"Origin": own})).status_code == 201


async def test_no_data_is_served_without_the_token(engine):
    await engine.run("echo", id="r")
    async with hosted(create_app(engine, token="secret")) as http:
        for headers in [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "secret"}, {"Authorization": b"\xff"}]:
            for path in ("runs", "runs/r/live", "runs/r/events"):
                assert (await http.get(f"api/{path}", headers=headers)).status_code == 401
            assert (await http.post("api/runs", json=START, headers=headers)).status_code == 401
        assert (await http.get("%61pi/runs")).status_code in (401, 404)
        assert (await http.get("api/runs", headers={"Authorization": "Bearer secret"})).status_code == 200


@pytest.mark.parametrize(
    "options",
    [{}, {"auth": True}, {"token": ""}, {"token": "t", "auth": "none"}, {"auth": "none", "max_body": 0}],
    ids=str,
)
def test_mounting_needs_one_clear_choice_of_authentication(url, options):
    with pytest.raises(InvalidInput, match=r"token|max_body"):
        create_app(url, **options)


async def test_the_application_decides_who_is_let_in(engine):
    async def auth(request):
        answers = {"admin": True, "guest": False, "truthy": "yes"}
        return answers.get(request.headers.get("user"), RedirectResponse("/login"))

    async with hosted(create_app(engine, auth=auth)) as http:
        for user, status in [("admin", 200), ("guest", 401), ("truthy", 401), ("stranger", 307)]:
            for path in ("", "api/runs"):
                assert (await http.get(path, headers={"user": user})).status_code == status


@pytest.mark.parametrize("framework", [FastAPI, Starlette])
async def test_it_works_under_any_path_with_no_lifespan(framework, engine, url, namespace):
    await engine.run("echo", id="a/b c")
    dashboard, app = create_app(url, namespace=namespace, auth="none"), framework()
    app.mount("/größe x", Starlette(routes=[Mount("/api", dashboard)]))
    async with hosted(app, dashboard, "/größe x/api/") as http:
        assert "<title>fanin" in (await http.get(str(http.base_url).rstrip("/"), follow_redirects=True)).text
        assert (await http.get("js/main.js")).headers["content-type"].startswith("text/javascript")
        assert (await http.get("api/runs/a%2Fb%20c")).json()["id"] == "a/b c"


async def test_only_the_assets_are_served_and_all_under_a_strict_policy(http):
    for path in ("", "js/main.js", "api/runs", "api/nothing", "nothing"):
        policy = (await http.get(path)).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    for path in ("%2E%2E/app.py", "js/%2E%2E%2F%2E%2E%2Fapp.py", "%00", "x" * 5000):
        assert (await http.get(path)).status_code == 404
    assert "Permission is hereby granted" in (await http.get("vendor/dagre.esm.js.LEGAL.txt")).text
