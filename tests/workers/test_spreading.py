"""Each of these steps waits until every slot of every worker is in use, so no test depends on timing."""

import asyncio
from collections import Counter

import pytest

from fanin import Step, Workflow
from tests.support.waiting import until
from tests.workers.watching import WORKER, batches_of, completed, for_ever, mapping


class Gathering:
    def __init__(self, size):
        self.size = size
        self.ran = Counter()
        self._full = asyncio.Event()

    async def join(self):
        self.ran[WORKER.get()] += 1
        if self.ran.total() == self.size:
            self._full.set()
        await self._full.wait()
        await asyncio.sleep(0.01)


def fan(handler, width, name="fan"):
    return Workflow(name, [Step(f"step-{number}", handler, depends_on=[]) for number in range(width)])


@pytest.mark.parametrize("starter", ["worker", "client"])
async def test_runs_spread(crew, starter):
    gathering = Gathering(9)
    engines = await crew.several(3, fan(gathering.join, 1), concurrency=3)
    engine = engines[0] if starter == "worker" else await crew.client()
    await completed([await engine.start("fan") for _ in range(30)])
    assert len(gathering.ran) == 3 and gathering.ran.total() == 30


@pytest.mark.parametrize("shape", ["fan", "map", "children"])
async def test_one_wide_run_spreads(crew, shape):
    gathering = Gathering(20)
    child = fan(gathering.join, 1, "child")

    async def item(ctx, number):
        await (gathering.join() if shape == "map" else ctx.run(child))

    workflow = fan(gathering.join, 100) if shape == "fan" else mapping(item, range(100))
    engines = await crew.several(4, workflow, child, concurrency=5)
    await completed([await engines[0].start(workflow)])
    assert len(gathering.ran) == 4 and gathering.ran.total() == 100


async def test_a_worker_that_arrives_late_gets_its_share(crew):
    gathering = Gathering(4)
    workflow = fan(gathering.join, 10)
    run = await (await crew.worker(workflow, concurrency=2)).start(workflow)
    await until(lambda: gathering.ran)
    await crew.worker(workflow, concurrency=2)
    await completed([run])
    assert len(gathering.ran) == 2


async def test_a_worker_offers_nothing_unless_a_peer_could_take_it(crew):
    async def pause():
        await asyncio.sleep(0.01)

    engine = await crew.worker(fan(pause, 10), concurrency=2)
    batches = batches_of(engine)
    await engine.run("fan")
    await crew.worker(fan(pause, 1, "other"))
    await until(lambda: engine._worker.spreading.peers)
    await engine.run("fan")
    assert batches and not any(batch.offers or batch.messages for batch in batches)


async def test_offers_that_no_peer_takes_come_back(crew):
    workflow = fan(Gathering(2).join, 10)
    owner, peer = await crew.several(2, workflow, concurrency=2)
    peer._worker.intake.ask = lambda batch: None
    batches = batches_of(owner)
    run = await owner.start(workflow)
    await completed([run])
    assert any(batch.offers for batch in batches)


async def test_fail_fast_stops_the_steps_on_every_worker(crew):
    gathering = Gathering(6)

    async def work(ctx):
        await gathering.join()
        assert ctx.step != "step-0"
        await for_ever()

    engines = await crew.several(3, fan(work, 20), concurrency=2)
    state = await (await engines[0].start("fan")).wait(60)
    assert Counter(step.status for step in state.steps.values()) == {"failed": 1, "cancelled": 19}
    await until(lambda: not any(engine.load.busy or engine._worker.guests.seated for engine in engines))
