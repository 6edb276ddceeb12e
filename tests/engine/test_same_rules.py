"""A workflow ends the same way under an engine as under `workflow.run()`, and reads back the same from the store."""

import asyncio
from random import Random

from fanin import DefinitionError, Fatal, Retry, RunFailed, Step, Workflow, optional


def handler_for(name, reads, behaviour):
    async def handle(ctx):
        seen = [{source: ctx.result(source, None) is not None for source in reads}, sorted(ctx.errors), {**ctx.payload}]
        ctx.set_payload({name: ctx.attempt})
        await asyncio.sleep(0)
        if behaviour == "fatal":
            raise Fatal(name)
        if behaviour == "broken" or (behaviour == "flaky" and ctx.attempt == 1):
            raise ValueError(name)
        return seen

    return handle


def random_workflow(seed):
    """Fail-fast is left to sequences, since among parallel steps it makes the outcome a matter of timing."""
    random = Random(seed)
    parallel, names = random.random() < 0.6, [f"s{n}" for n in range(random.randint(1, 8))]
    steps = []
    for position, name in enumerate(names):
        reads = [source for source in names[:position] if parallel and random.random() < 0.4]
        later = names[position + 1 :]
        options = {
            route: random.choice(later) for route in ("on_success", "on_failure") if later and random.random() < 0.2
        }
        if parallel:
            options["depends_on"] = [optional(source) if random.random() < 0.3 else source for source in reads]
        if random.random() < 0.15:
            options["when"] = lambda ctx: False
        behaviour = random.choice(["fine"] * 6 + ["flaky", "broken", "fatal"])
        handler = handler_for(name, reads, behaviour)
        steps.append(Step(name, handler, allow_failure=random.random() < 0.2, **options))
    if random.random() < 0.3:
        steps.append(Step("tidy", handler_for("tidy", [], "fine"), always=True))
    return Workflow(f"w{seed}", steps, parallel=parallel, fail_fast=not parallel, step_retry=Retry(2, delay=0))


def valid_workflows():
    for workflow in map(random_workflow, range(120)):
        try:
            workflow.validate()
        except DefinitionError:
            continue
        yield workflow


def outcome(state):
    steps = {name: (step.status, step.attempts, step.reason, step.result) for name, step in state.steps.items()}
    return state.status, state.parallel, state.current_step, state.payload, sorted(state.failed_steps), steps


async def without_a_store(workflow):
    try:
        return await workflow.run({"day": 1})
    except RunFailed as error:
        return error.state


async def test_random_workflows_end_the_same_with_and_without_a_store(engine_on):
    async def check(workflow):
        run = await engine.start(workflow, {"day": 1})
        expected = await without_a_store(workflow)
        assert outcome(await run.wait()) == outcome(expected), workflow
        assert outcome(await run.state()) == outcome(expected), workflow
        return expected.status

    workflows = list(valid_workflows())
    async with engine_on(workflows=workflows) as engine:
        ends = await asyncio.gather(*map(check, workflows))
    assert min(ends.count("completed"), ends.count("failed")) > 20


async def test_a_timeout_fails_the_run_and_clean_up_still_runs(engine_on):
    steps = [Step("hang", asyncio.Event().wait), Step("tidy", lambda: "tidied", always=True, timeout=60)]
    async with engine_on() as engine:
        for name, options in {"step": {"step_timeout": 0.02}, "run": {"timeout": 0.02}}.items():
            workflow = Workflow(name, steps, **options)
            state = await (await engine.start(workflow)).wait()
            assert (state.status, state.error.type, state.result("tidy")) == ("failed", "TimeoutError", "tidied")


async def test_unordered_writes_of_one_key_conflict(engine_on):
    async def write(ctx):
        ctx.set_payload({**ctx.payload, "key": 1})

    workflow = Workflow("flow", [Step(name, write, depends_on=[], retry=Retry(delay=0)) for name in "ab"])
    async with engine_on() as engine:
        state = await (await engine.start(workflow, {"day": 1})).wait()
    assert (state.error.type, state.steps[state.failed_steps[0]].attempts) == ("PayloadConflict", 1)
