"""An engine's options, its store's URL, and its life from opening to closing."""

import asyncio
import inspect
import subprocess
import sys
from urllib.parse import quote

import pytest

from fanin import DefinitionError, Engine, FaninError, InvalidInput, Run, StoreError, SyncClient, Workflow
from fanin.stores.urls import redact
from tests.engine.flows import Script, approval, echo, reaches, statuses
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

REQUIRED = inspect.Parameter.empty
CONTRACT = [
    (
        Engine.__init__,
        {"store": "sqlite:///fanin.db"},
        {"workflows": (), "worker": True, "concurrency": 100, "lease": 10.0, "drain": 10.0, "retention": None}
        | {"namespace": "fanin", "queues": ("default",), "middleware": (), "codec": None},
    ),
    *(
        row
        for kind in (Engine, SyncClient)
        for row in [
            (kind.start, {"workflow": REQUIRED, "input": None}, {"id": None, "priority": 0, "delay": None}),
            (kind.run, {"workflow": REQUIRED, "input": None}, {"id": None, "priority": 0, "delay": None}),
            (kind.start_many, {"workflow": REQUIRED, "inputs": REQUIRED}, {"ids": None}),
            (kind.get, {"id": REQUIRED}, {}),
            (kind.list_runs, {}, {"workflow": None, "status": None, "limit": 100, "cursor": None}),
            (kind.publish, {"event": REQUIRED, "payload": None}, {"id": None, "delay": None}),
        ]
    ),
    (Run.wait, {"timeout": None}, {}),
    (Run.resume, {}, {"from_step": None, "upgrade": False}),
    (Run.signal, {"name": REQUIRED, "value": None}, {}),
]


def output_of(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **options).stdout


@pytest.mark.parametrize(("function", "positional", "keywords"), CONTRACT)
def test_signatures_keep_their_names_and_defaults(function, positional, keywords):
    _, *parameters = inspect.signature(function).parameters.values()
    assert [(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD] == [*positional.items()]
    assert {p.name: p.default for p in parameters if p.name in keywords} == keywords


@pytest.mark.parametrize(
    "option",
    [
        {"store": echo()},
        {"worker": "yes"},
        {"concurrency": 0},
        {"lease": 0},
        {"drain": -1},
        {"retention": "30d"},
        {"queues": "gpu"},
        {"queues": []},
        {"middleware": [1]},
        {"codec": {}},
        {"service": ""},
    ],
    ids=str,
)
def test_a_wrong_option_is_refused_by_name(option):
    with pytest.raises(InvalidInput, match=next(iter(option))):
        Engine(**option)


@pytest.mark.parametrize("workflows", [["echo"], [echo(), echo()], [Workflow("empty")]])
def test_wrong_workflows_are_refused_before_the_store_is_touched(workflows):
    with pytest.raises(DefinitionError):
        Engine(workflows=workflows)


async def test_the_default_store_is_a_file_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Engine() as engine:
        assert (await engine.run(echo(), 1)).result("echo") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["fanin.db"]


@pytest.mark.parametrize(
    "url",
    ["fanin.db", "", "mysql://me:hunter2@db/x", "me:hunter2@db", "sqlite://", "memory://x", "redis://:hunter2@:port"],
)
async def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(StoreError) as caught:
        async with Engine(url):
            pass
    assert "hunter2" not in f"{caught.value} {Engine(url)!r}"


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hun/ter2", "hun#ter2", "hun:ter2", "//hunter2", "h?ter2"])
@pytest.mark.parametrize(
    "form",
    ["redis://:{}@db:1/0", "postgresql://me:{}@db/x", "postgresql://db/x?password={}&sslmode=require", "redis://{}@db"],
)
def test_passwords_are_hidden_however_they_are_written(form, password):
    shown = redact(form.format(password))
    assert "ter2" not in shown
    assert "db" in shown


@pytest.mark.parametrize("url", ["redis://db:6379/0", "postgresql://me@db:5432/x", "sqlite:///a:b@c.db"])
def test_a_url_with_no_password_is_shown_as_it_is(url):
    assert redact(url) == url


@pytest.mark.parametrize(("kind", "installed"), [(RedisServer, "redis_server"), (PostgresServer, "postgres_server")])
async def test_a_wrong_password_fails_at_once_and_is_never_shown(kind, installed, request, tmp_path_factory, caplog):
    request.getfixturevalue(installed)
    with kind(tmp_path_factory.mktemp("guarded"), password="right") as server:
        url = server.url.replace("right", quote("hunter2/@", safe=""))
        with pytest.raises(StoreError, match=r"(?i)password") as caught:
            async with Engine(url):
                pass
        assert "hunter2" not in f"{caught.getrepr(style='native')} {caplog.text}"


@pytest.mark.parametrize(
    ("url", "driver", "command"),
    [("redis://", "redis", "pip install 'redis[hiredis]'"), ("postgresql://", "asyncpg", "pip install 'asyncpg'")],
)
def test_a_missing_extra_names_the_command_that_installs_it(url, driver, command):
    code = f"""
import sys
sys.modules[{driver!r}] = None
from fanin import StoreError
from fanin.stores.urls import store_for
try:
    store_for({url!r}, "fanin")
except StoreError as error:
    print(error)
"""
    assert command in output_of(code)


def test_a_plain_run_imports_no_optional_library():
    code = """
import asyncio, sys
from dataclasses import dataclass
from fanin import Engine, Step, Workflow

@dataclass
class Job:
    n: int

async def main():
    async with Engine("memory://") as engine:
        await engine.run(Workflow("w", [Step("s", lambda: 1)], input=Job), {"n": 1})

asyncio.run(main())
print(sorted({"redis", "asyncpg", "pydantic", "cronsim", "rich"} & sys.modules.keys()))
"""
    assert output_of(code) == "[]\n"


async def test_a_reader_never_creates_a_store(client, tmp_path):
    for _ in range(2):
        with pytest.raises(StoreError):
            async with client(create=False):
                pass
    assert not [*tmp_path.iterdir()]


async def test_namespaces_keep_apart(worker, namespace):
    async with worker() as one, worker(namespace=f"{namespace}-other") as other:
        await one.run(echo(), 1, id="same")
        assert (await other.run(echo(), 2, id="same")).result("echo") == 2


async def test_an_engine_that_is_not_open_says_so(engine_on):
    engine = engine_on()
    with pytest.raises(FaninError, match="not open"):
        await engine.start(echo())
    async with engine:
        run = await engine.start(echo())
        with pytest.raises(FaninError, match="already open"):
            await engine.__aenter__()
    for call in (run.state, run.cancel, engine.list_runs, lambda: engine.start("echo")):
        with pytest.raises(FaninError, match="closed"):
            await call()


async def test_an_engine_opens_again(worker):
    engine = worker(workflows=[approval()])
    async with engine:
        await engine.start("approval", id="a")
    async with engine:
        run = await engine.get("a")
        await run.signal("approve", 1)
        assert (await run.wait()).status == "completed"


async def test_closing_ends_waiters_and_leaves_no_task(engine_on):
    before = asyncio.all_tasks()
    async with engine_on() as engine:
        run = await engine.start(approval())
        waiting = asyncio.create_task(run.wait())
        await reaches(run, "approve", "waiting")
    with pytest.raises(FaninError, match="unharmed"):
        await waiting
    assert asyncio.all_tasks() == before


async def test_leaving_drains_and_hands_the_rest_back(worker):
    script, began = Script(), asyncio.Event()
    flow = Workflow("flow")

    @flow.step
    async def slow():
        began.set()
        await until(lambda: not first.load.slots)

    flow.step(script.handle, name="after")
    async with worker(workflows=[flow], drain=60) as first:
        await first.start(flow, id="a")
        await began.wait()
    assert not script.calls
    async with worker(workflows=[flow], lease=600) as second:
        state = await (await second.get("a")).wait(30)
    assert statuses(state) == {"slow": "done", "after": "done"}
    assert len(state.steps["slow"].history) == 1
