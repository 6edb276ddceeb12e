"""A client's call whose reply is lost takes effect once, and gives the true answer."""

import asyncio
from functools import partial

import pytest

from fanin import Engine, Every, StoreUnavailable
from tests.engine.flows import Script, approval, echo, ids, reaches
from tests.support.proxy import Proxy


@pytest.fixture(params=["redis", "postgres"])
def durable_url(request):
    return request.getfixturevalue(f"{request.param}_server").url


@pytest.fixture
def proxy(durable_url):
    with Proxy.before(durable_url) as proxy:
        yield proxy


@pytest.fixture
def far_client(proxy, namespace):
    return partial(Engine, proxy.url, namespace=namespace, worker=False)


async def losing_its_reply(proxy, call):
    """Each commit that tells the workers of something has a notice with these bytes."""
    proxy.drop_reply(b":true")
    answer = await call
    assert proxy.dropped.is_set()
    return answer


async def test_each_call_survives_a_lost_reply(worker, far_client, proxy):
    script = Script(broken={"a"})
    async with worker(workflows=[echo(on="x"), approval(), script.workflow("a")]), far_client() as caller:
        started = await losing_its_reply(proxy, caller.start("echo"))
        published = await losing_its_reply(proxy, caller.publish("x"))
        assert await ids(caller) == sorted(run.id for run in [started, *published])

        run = await caller.start("approval")
        await losing_its_reply(proxy, run.signal("approve", 1))
        assert (await run.wait()).result("approve") == 1

        run = await caller.start("flow")
        await run.wait()
        await losing_its_reply(proxy, run.resume())
        await run.wait()
        assert script.calls == {"a": 2}

        assert await losing_its_reply(proxy, (await caller.start("echo", delay=3600)).cancel())
        script.stuck.add("a")
        await reaches(run := await caller.start("flow"), "a", "running")
        assert await losing_its_reply(proxy, run.cancel())

        await losing_its_reply(proxy, caller.schedule("echo", Every(3600)))
        assert await losing_its_reply(proxy, caller.unschedule("echo"))


async def test_in_an_outage_calls_give_up_in_time_and_a_wait_goes_on(worker, far_client, proxy):
    async with worker(workflows=[approval()]) as engine, far_client(outage_timeout=0.05) as caller:
        run = await caller.start("approval")
        waiting = asyncio.create_task(run.wait())
        await reaches(run, "approve", "waiting")
        proxy.refuse()
        for call in (run.state(), run.cancel(), caller.start("approval"), caller.publish("x"), caller.list_runs()):
            with pytest.raises(StoreUnavailable):
                await call
        await (await engine.get(run.id)).signal("approve")
        proxy.accept()
        assert (await waiting).status == "completed"
