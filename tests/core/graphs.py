"""Random workflows, as plain descriptions that the model reads and as the plans that the machine runs."""

from dataclasses import dataclass, field

from fanin import Step, Workflow, optional
from fanin.definition.step import MapStep, SleepStep, WaitStep


@dataclass
class StepSpec:
    name: str
    required: list = field(default_factory=list)
    optional: list = field(default_factory=list)
    on_success: str | None = None
    on_failure: str | None = None
    when: object = None
    """None for no condition, else what it does: True, False or "raises"."""
    always: bool = False
    allow_failure: bool = False
    kind: str = "step"
    over: str | None = None
    items: int | None = 0
    """None where what it maps over is not a list."""
    width: int | None = None
    undo: bool = False


@dataclass
class Spec:
    steps: list
    parallel: bool
    fail_fast: bool
    timeout: bool

    def workflow(self):
        steps = [_step(step) for step in self.steps]
        timeout = 1000 if self.timeout else None
        return Workflow("random", steps, parallel=self.parallel, fail_fast=self.fail_fast, timeout=timeout)


def random_spec(rng, *, large=False):
    """All edges point forwards. With `large` there are maps, timers, signals and undos too."""

    def chance(percent):
        return rng.randint(0, 99) >= 100 - percent

    parallel = chance(65)
    work = [StepSpec(f"s{number}") for number in range(rng.randint(1, 7))]
    cleanup = [StepSpec(f"c{number}", always=True) for number in range(rng.choice((0, 0, 1, 2)))]
    steps = work + cleanup
    for number, step in enumerate(steps):
        earlier, later = steps[:number], work[number + 1 :]
        for _ in range(rng.randint(0, 3) if earlier and (parallel or chance(20)) else 0):
            (step.optional if chance(30) else step.required).append(rng.choice(earlier).name)
        step.on_success = rng.choice(later).name if later and chance(20) else None
        step.on_failure = rng.choice(later).name if later and chance(25) else None
        step.when = rng.choice((True, False, False, "raises")) if chance(20) else None
        step.allow_failure = chance(20)
        if large:
            step.kind = rng.choice(("step", "step", "step", "step", "sleep", "wait", "map" if earlier else "step"))
            step.undo = not step.always and step.kind in ("step", "map") and chance(50)
        if step.kind == "map":
            step.over = rng.choice(earlier).name
            step.items, step.width = rng.choice((0, 1, 2, 3, 3, None)), rng.choice((None, 1, 2))
    return Spec(steps, parallel, fail_fast=chance(50), timeout=chance(30))


async def _handler(ctx, item=None):
    raise AssertionError("The core calls no handler.")


def _step(spec):
    wiring = {
        "depends_on": [*spec.required, *map(optional, spec.optional)],
        "on_success": spec.on_success,
        "on_failure": spec.on_failure,
        "when": None if spec.when is None else lambda: True,
        "always": spec.always,
        "allow_failure": spec.allow_failure,
    }
    match spec.kind:
        case "map":
            step = MapStep(spec.name, lambda ctx, item: None, spec.over, spec.width, **wiring)
        case "sleep":
            step = SleepStep(spec.name, 5, **wiring)
        case "wait":
            step = WaitStep(spec.name, int, 5, **wiring)
        case _:
            step = Step(spec.name, _handler, **wiring)
    if spec.undo:
        step.undo(_handler)
    return step
