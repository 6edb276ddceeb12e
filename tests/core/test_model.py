"""The machine against a naive model, after every event of random runs."""

from collections import Counter

from fanin import DefinitionError
from fanin.core import records
from fanin.core.status import NAMES
from tests.core.graphs import random_spec
from tests.core.model import ENDED, Model
from tests.core.rig import Rig, valid_spec


def as_the_model_says(rig):
    machine = rig.machine
    statuses = tuple(
        "ready" if step in rig.ready else "declined" if machine.detail(step).declined else NAMES[status]
        for step, status in enumerate(machine.status)
    )
    names = machine.plan.names
    return statuses, {names[step] for step in machine.blamed}, {names[step] for step in rig.dying}, machine.outcome


def after(model, world, event, node):
    name = model.names[node]
    match event:
        case "cancel":
            return model.stop(world._replace(cancelled=True))
        case "wake" if node == records.RUN:
            in_time = all(model.status(world, name) in ENDED for name in model.work)
            return world if in_time else model.stop(world._replace(timed_out=True))
        case "fail":
            return model.failed(world, name)
        case "stopped":
            return world._replace(dying=world.dying - {name})
        case _:
            status = {"start": "running", "succeed": "done", "retry": "waiting", "wake": "ready"}[event]
            return model.put(world, name, status)


def compare(rng, seen):
    spec, plan = valid_spec(rng)
    model, rig = Model(spec), Rig(spec, plan, None)
    rig.begin()
    worlds, story = model.start(), []
    while True:
        found = as_the_model_says(rig)
        allowed = [(world.statuses, world.blamed, world.dying, model.outcome(world)) for world in worlds]
        assert found in allowed, (spec, story)
        if rig.machine.outcome:
            seen.update([*found[0], f"run {rig.machine.outcome}", *(event for event, _ in story)])
            return
        world = list(worlds)[allowed.index(found)]
        story.append(event := rng.choice(rig.events()))
        rig.feed(*event)
        worlds = model.settle(after(model, world, *event))


def test_the_machine_does_what_the_rules_say(on_random_runs):
    seen = Counter()
    on_random_runs(lambda rng: compare(rng, seen))
    expected = {*ENDED, "declined", "run completed", "run failed", "run cancelled", "retry", "stopped"}
    assert {case for case, count in seen.items() if count >= 20} >= expected


def can_run(model, name):
    """Whether any luck at all lets the step run."""
    todo = list(model.start())
    seen = set(todo)
    while todo:
        world = todo.pop()
        if model.status(world, name) == "ready":
            return True
        for other in (other for other in model.names if model.status(world, other) == "ready"):
            ends = [model.put(world, other, "done"), model.failed(world, other)]
            ends += [model.put(world, other, "declined")] * bool(model.steps[other].when)
            successors = {settled for end in ends for settled in model.settle(end)}
            todo += successors - seen
            seen |= successors
    return False


def test_a_step_that_is_refused_as_contradictory_really_can_never_run(on_random_runs):
    refused = []

    def check(rng):
        spec = random_spec(rng)
        spec.fail_fast = False
        for step in spec.steps:
            step.when = None if step.when is None else True
        try:
            spec.workflow().validate()
        except DefinitionError as error:
            if all("both to succeed and to fail" in problem for problem in error.problems):
                refused.append(name := error.problems[0].split('"')[1])
                assert not can_run(Model(spec), name), spec

    on_random_runs(check)
    assert len(refused) >= 10
