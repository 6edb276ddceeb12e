import asyncio
import json
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.trace import StatusCode

from fanin import Engine, Retry, Step, SyncClient, Workflow
from fanin.telemetry import Tracing


class Collector:
    def __init__(self, **options):
        self.exporter = InMemorySpanExporter()
        provider = TracerProvider(**options)
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = provider.get_tracer("application")
        self.observers = [Tracing(provider)]

    def engine(self, *workflows, store="memory://", **options):
        return Engine(store, workflows=workflows, observers=self.observers, **options)

    def spans(self, name=None):
        return [span for span in self.exporter.get_finished_spans() if name in (None, span.name)]

    def tree(self):
        """Each span's name with its parent's, which must have been exported too."""
        names = {(span.context.trace_id, span.context.span_id): span.name for span in self.spans()}
        assert len(names) == len(self.spans())
        return sorted(
            (span.name, names[span.parent.trace_id, span.parent.span_id] if span.parent else "")
            for span in self.spans()
        )


@pytest.fixture
def collector():
    return Collector()


async def nothing():
    pass


async def test_a_run_spans_its_attempts_under_the_span_that_started_it(collector):
    def query():
        collector.tracer.start_span("query").end()

    workflow = Workflow("w", [Step("a", nothing), Step("b", query)])
    async with collector.engine(workflow) as engine:
        with collector.tracer.start_as_current_span("request"):
            run = await engine.start(workflow, id="one")
        await run.wait()
    expected = [("query", "step b"), ("request", ""), ("run w", "request"), ("step a", "run w"), ("step b", "run w")]
    assert collector.tree() == expected
    [whole], [first], [last] = (collector.spans(name) for name in ("run w", "step a", "step b"))
    assert whole.start_time <= first.start_time <= last.end_time <= whole.end_time + 1_000_000
    assert (whole.attributes["fanin.run_id"], whole.attributes["fanin.status"]) == ("one", "completed")


async def test_each_attempt_has_its_outcome_and_a_failed_run_its_error(collector):
    async def flaky(ctx):
        if ctx.attempt == 1:
            await asyncio.Event().wait()
        raise ValueError("no luck")

    workflow = Workflow("w", [Step("a", flaky, retry=Retry(2, delay=0), timeout=0.2)])
    async with collector.engine(workflow) as engine:
        await (await engine.start(workflow)).wait()
    attempts = [
        (span.attributes["fanin.attempt"], span.attributes["fanin.outcome"], span.attributes["error.type"])
        for span in collector.spans("step a")
    ]
    assert attempts == [(1, "timeout", "TimeoutError"), (2, "failed", "ValueError")]
    [whole] = collector.spans("run w")
    assert (whole.status.status_code, whole.status.description) == (StatusCode.ERROR, "ValueError: no luck")
    assert "in flaky" in whole.events[0].attributes["exception.stacktrace"]


async def test_children_chained_runs_and_subscribers_share_the_trace(collector):
    child, after = Workflow("child", [Step("c", nothing)]), Workflow("after", [Step("n", nothing)])
    listener = Workflow("listener", [Step("l", nothing)], on="ping")

    async def call(ctx):
        await ctx.run(child)
        ctx.publish("ping")

    parent = Workflow("parent", [Step("p", call)], on_success=after)
    async with collector.engine(parent, child, listener) as engine:
        await engine.run(parent)
        for summary in await engine.list_runs():
            await (await engine.get(summary.id)).wait()
    runs = {name: cause for name, cause in collector.tree() if name.startswith("run")}
    assert runs == {"run parent": "", "run child": "step p", "run after": "run parent", "run listener": "run parent"}


async def test_a_resumed_run_gets_a_second_span_in_the_same_trace(collector):
    outcomes = iter([0, 1])
    workflow = Workflow("w", [Step("a", lambda: 1 / next(outcomes))])
    async with collector.engine(workflow) as engine:
        run = await engine.start(workflow)
        await run.wait()
        await run.resume()
        await run.wait()
    assert collector.tree() == [("run w", "")] * 2 + [("step a", "run w")] * 2
    assert [span.parent.span_id for span in collector.spans("step a")] == [
        span.context.span_id for span in collector.spans("run w")
    ]
    assert len({span.context.trace_id for span in collector.spans()}) == 1


async def test_a_step_on_another_worker_is_under_a_run_that_was_started_untraced(collector, durable_url, namespace):
    workflow = Workflow("w", [Step("a", nothing), Step("b", nothing, queue="gpu")])
    options = {"store": durable_url, "namespace": namespace}
    async with (
        collector.engine(workflow, **options),
        collector.engine(workflow, queues=["gpu"], **options),
        Engine(durable_url, namespace=namespace, worker=False) as client,
    ):
        await client.run("w")
    assert collector.tree() == [("run w", ""), ("step a", "run w"), ("step b", "run w")]


async def test_a_sync_client_passes_on_its_callers_span(collector, tmp_path):
    workflow, store = Workflow("w", [Step("a", nothing)]), f"sqlite:///{tmp_path}/fanin.db"

    def view():
        with SyncClient(store, observers=collector.observers) as client, collector.tracer.start_as_current_span("view"):
            client.run("w")

    async with collector.engine(workflow, store=store):
        await asyncio.to_thread(view)
    assert collector.tree() == [("run w", "view"), ("step a", "run w"), ("view", "")]


async def test_sampling_keeps_or_drops_a_run_whole():
    collector = Collector(sampler=ParentBasedTraceIdRatio(0.5))
    workflow = Workflow("w", [Step("a", nothing)])
    async with collector.engine(workflow) as engine:
        for run in await engine.start_many(workflow, range(100)):
            await run.wait()
    kept = len(collector.spans("run w"))
    assert 0 < kept < 100
    assert collector.tree() == [("run w", "")] * kept + [("step a", "run w")] * kept


async def test_with_no_sdk_set_up_runs_still_complete(caplog):
    workflow = Workflow("w", [Step("a", lambda: 7)])
    async with Engine("memory://", observers=[Tracing()]) as engine:
        assert (await engine.run(workflow)).result("a") == 7
    assert not caplog.records


WORKER = """
import asyncio, os, signal, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from fanin import Engine, Step, Workflow
from fanin.telemetry import Tracing

tracing, provider = Tracing(), TracerProvider()
exporter = ConsoleSpanExporter(formatter=lambda span: span.to_json(indent=None) + "\\n")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

def second():
    if sys.argv[1] == "die":
        os.kill(os.getpid(), signal.SIGKILL)

async def main():
    workflow = Workflow("w", [Step("first", lambda: 1), Step("second", second)])
    async with Engine(workflows=[workflow], observers=[tracing]) as engine:
        await engine.run(workflow, id="one")

asyncio.run(main())
"""


async def test_the_process_that_ends_a_run_writes_the_parent_of_a_killed_ones_spans(tmp_path):
    async def spans_of(fate):
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", WORKER, fate, cwd=tmp_path, stdout=asyncio.subprocess.PIPE
        )
        return {span["name"]: span for span in map(json.loads, (await process.communicate())[0].splitlines())}

    before, after = await spans_of("die"), await spans_of("live")
    assert (list(before), list(after)) == (["step first"], ["step second", "run w"])
    whole = after["run w"]
    for attempt in (before["step first"], after["step second"]):
        assert attempt["context"]["trace_id"] == whole["context"]["trace_id"]
        assert attempt["parent_id"] == whole["context"]["span_id"]
    assert whole["start_time"] <= before["step first"]["start_time"]
