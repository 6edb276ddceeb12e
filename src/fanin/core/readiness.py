"""Whether a step runs, once everything that it waits for has ended."""

from collections.abc import Iterator

from fanin.core import records as r
from fanin.core.facts import Facts
from fanin.core.status import BLOCKED, DONE, FAILED, NAMES, PENDING, SKIPPED
from fanin.definition.plan import NEXT, ON_FAILURE, ON_SUCCESS

type Refusal = tuple[int, str]
"""The kind of record that ends the step, and the reason."""


def refusal(facts: Facts, step: int) -> Refusal | None:
    """Why the step does not run, or `None` if only its `when` can still stop it."""
    plan, status = facts.plan, facts.status
    routes = plan.routes.get(step)
    if routes and not any(_taken(facts, source, label) for source, label in routes):
        for source, label in routes:
            if label == NEXT and status[source] in (FAILED, BLOCKED):
                return r.BLOCK, _because(facts, source)
        return r.SKIP, "no route to it was taken"
    skipped = None
    for source in plan.required[step]:
        if status[source] == SKIPPED:
            skipped = source
        elif status[source] != DONE:
            return r.BLOCK, _because(facts, source)
    # Clean-up and targets do not require what they map over, but without it they have no items.
    if (over := plan.shape.maps.get(step)) is not None and skipped is None and status[over] != DONE:
        return r.SKIP, _because(facts, over)
    return None if skipped is None else (r.SKIP, f'"{plan.names[skipped]}" was skipped')


def blocked_by(facts: Facts, failed: list[int]) -> Iterator[tuple[int, str]]:
    """The pending steps that require one of these, directly or not. The caller blocks each as it comes."""
    plan = facts.plan
    requirers: dict[int, list[int]] = {}
    for step, required in enumerate(plan.required):
        if facts.status[step] in (PENDING, BLOCKED):
            following = (source for source, label in plan.routes.get(step, ()) if label == NEXT)
            for source in (*required, *following):
                requirers.setdefault(source, []).append(step)
    queue = failed.copy()
    while queue:
        source = queue.pop()
        for step in requirers.pop(source, ()):
            queue.append(step)
            if facts.status[step] == PENDING:
                yield step, _because(facts, source)


def _taken(facts: Facts, source: int, label: str) -> bool:
    shape, status = facts.plan.shape, facts.status[source]
    if label == ON_SUCCESS:
        return status == DONE
    if label == ON_FAILURE:
        return status == FAILED
    if status == FAILED:
        return source in facts.plan.tolerated and source not in shape.on_failure
    return source not in shape.on_success if status == DONE else facts.detail(source).declined


def _because(facts: Facts, source: int) -> str:
    """Names the failure at the root, however far upstream."""
    if facts.status[source] == BLOCKED:
        return facts.detail(source).reason or ""
    outcome = "failed" if facts.status[source] == FAILED else f"is {NAMES[facts.status[source]]}"
    return f'"{facts.plan.names[source]}" {outcome}'
