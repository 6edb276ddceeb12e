"""Problems that show only in the whole graph: cycles, misplaced clean-up, and steps that can never run."""

from collections.abc import Iterator
from itertools import islice

from fanin.definition.names import listed
from fanin.definition.plan import NEXT, ON_FAILURE, ON_SUCCESS, Plan

# Each tracked step widens a mask on every other step, so the search for contradictions is bounded.
_MOST_TRACKED = 4096
_ALL_BITS = -1


def graph_problems(plan: Plan) -> Iterator[str]:
    yield from _cleanup_problems(plan)
    if not plan.shape.parallel:
        yield from _sequence_problems(plan)
    if len(plan.order) < plan.size:
        yield from _cycles(plan)
    elif plan.shape.on_failure:
        yield from _contradictions(plan)


def _cleanup_problems(plan: Plan) -> Iterator[str]:
    names = plan.names
    for step in sorted(plan.cleanup):
        if step in plan.targets:
            yield f'step "{names[step]}" is clean-up (always=True), so it cannot be an on_success or on_failure target'
        if step in plan.shape.on_success or step in plan.shape.on_failure:
            yield f'step "{names[step]}" is clean-up, so it cannot route. Let other clean-up depend on it instead'
        elif others := [names[other] for other in plan.dependents[step] if other not in plan.cleanup]:
            yield f'only clean-up may depend on the clean-up step "{names[step]}", but {listed(others)} does'
        if step in plan.undoable:
            yield f'step "{names[step]}" is clean-up, which runs after undos, so it cannot have an undo'
        if not plan.shape.parallel and step + 1 < plan.size and step + 1 not in plan.cleanup:
            yield f'step "{names[step]}" is clean-up, so in a sequence it must come last'


def _sequence_problems(plan: Plan) -> Iterator[str]:
    names = plan.names
    for step, waits in enumerate(plan.waits):
        for later in (source for source in waits if source > step):
            if any(source == later for source, _ in plan.routes.get(step, ())):
                yield f'step "{names[later]}" routes back to "{names[step]}". To repeat a step, give it retry='
            else:
                yield f'step "{names[step]}" depends on the later step "{names[later]}". Move it, or set parallel=True'
        if step and step not in plan.routes and step not in plan.cleanup and step - 1 not in plan.cleanup:
            yield f'step "{names[step]}" can never run: the steps before it all route past it with on_success'


def _cycles(plan: Plan) -> Iterator[str]:
    stuck = set(range(plan.size)).difference(plan.order)
    seen: set[int] = set()
    for step in sorted(stuck):
        path: list[int] = []
        while step not in seen:
            seen.add(step)
            path.append(step)
            step = next(source for source in plan.waits[step] if source in stuck)
        if step in path:
            names = [plan.names[member] for member in (step, *reversed(path[path.index(step) :]))]
            shown = names if len(names) <= 40 else [*names[:20], f"({len(names) - 30:,} more)", *names[-10:]]
            yield f"these steps form a cycle, each waiting for the one before: {' -> '.join(shown)}"


def _contradictions(plan: Plan) -> Iterator[str]:
    """Steps that need one step both to succeed and to fail.

    Each step with an `on_failure` gets a bit. A step's two masks say which of those must have succeeded, and which
    must have failed, for it to run.
    """
    tracked = list(islice(plan.shape.on_failure, _MOST_TRACKED))
    bits = {step: 1 << place for place, step in enumerate(tracked)}
    must_succeed = [0] * plan.size
    must_fail = [0] * plan.size
    for step in plan.order:
        succeed = fail = 0
        if routes := plan.routes.get(step):
            succeed = fail = _ALL_BITS  # Any one route will do, so only what all of them need is needed.
            for source, label in routes:
                bit = bits.get(source, 0)
                after_success = label == ON_SUCCESS or (label == NEXT and source not in plan.conditional)
                succeed &= must_succeed[source] | (bit if after_success else 0)
                fail &= must_fail[source] | (bit if label == ON_FAILURE else 0)
        for source in plan.required[step]:
            succeed |= must_succeed[source] | bits.get(source, 0)
            fail |= must_fail[source]
        if both := succeed & fail:
            torn = plan.names[tracked[both.bit_length() - 1]]
            yield (
                f'step "{plan.names[step]}" can never run: it needs "{torn}" both to succeed and to fail. '
                "To join a step and its fallback, wrap each in optional()"
            )
        must_succeed[step], must_fail[step] = succeed & ~both, fail & ~both
