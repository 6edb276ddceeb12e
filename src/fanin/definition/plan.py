"""From a shape to what the state machine counts with: who waits for whom, and how."""

from collections.abc import Collection, Iterator, Sequence

from fanin.definition.shape import Shape

DEPENDS_ON = "dependsOn"
NEXT = "next"
ON_SUCCESS = "onSuccess"
ON_FAILURE = "onFailure"


class Plan:
    """Routes, sequences and clean-up all come down to `waits`, so one scheduler serves them all."""

    def __init__(self, shape: Shape, index: dict[str, int] | None = None) -> None:
        self.shape = shape
        self.names = shape.names
        self.index = index or {name: step for step, name in enumerate(shape.names)}
        self.size = len(shape.names)
        self.cleanup = frozenset(shape.always)
        self.tolerated = frozenset(shape.allow_failure)
        self.conditional = frozenset(shape.conditional)
        self.undoable = frozenset(shape.undoable)
        self.targets = frozenset((*shape.on_success.values(), *shape.on_failure.values()))

        self.routes: dict[int, list[tuple[int, str]]] = {}
        """For each step that runs only if it is routed to: the sources, and the kind of each route."""
        for source, target, label in self._routes():
            self.routes.setdefault(target, []).append((source, label))

        self.required = list(shape.required)
        self.waits = list(shape.required)
        """Everything that must end before a step is decided. `required` is the part that must be done."""
        rewired = range(self.size) if shape.on_success else {*shape.optional, *self.routes, *self.cleanup}
        for step in rewired:
            self._wire(step)

        self.dependents = _inverted(self.waits)
        self.counts = list(map(len, self.waits))
        self.roots = [step for step, count in enumerate(self.counts) if not count]
        self.order = self._sorted()
        """Each step after all that it waits for. Steps on or behind a cycle are left out."""

        self.readable: list[Collection[int]] = (
            _searchable(self.waits) if shape.parallel else list(map(range, range(self.size)))
        )
        """The steps whose results each step may read."""

        self.simple = [True] * self.size
        """Whether a step just runs once all that it waits for is done."""
        for step in (*self.cleanup, *self.conditional, *self.targets, *shape.maps, *shape.sleeps, *shape.signals):
            self.simple[step] = False
        # A step with an `on_success` goes on to the next one only when it does not succeed.
        for step, routes in self.routes.items():
            if any(source in shape.on_success for source, _ in routes):
                self.simple[step] = False
        self.simple_start = shape.timeout is None and all(self.simple[step] for step in self.roots)

    def _sorted(self) -> Sequence[int]:
        if all(not later or later[0] > step for step, later in enumerate(self.dependents)):
            return range(self.size)
        counts, order, dependents = self.counts.copy(), self.roots.copy(), self.dependents
        for step in order:
            for dependent in dependents[step]:
                counts[dependent] -= 1
                if not counts[dependent]:
                    order.append(dependent)
        return order

    def ranks(self, costs: Sequence[float]) -> list[int]:
        """Each step's place when sorted by longest remaining path, then by the order written."""
        remaining = list(costs)
        for step in reversed(self.order):
            if dependents := self.dependents[step]:
                remaining[step] += max(map(remaining.__getitem__, dependents))
        ranks = [0] * self.size
        for rank, step in enumerate(sorted(range(self.size), key=remaining.__getitem__, reverse=True)):
            ranks[step] = rank
        return ranks

    def _routes(self) -> Iterator[tuple[int, int, str]]:
        shape = self.shape
        yield from ((source, target, ON_SUCCESS) for source, target in shape.on_success.items())
        yield from ((source, target, ON_FAILURE) for source, target in shape.on_failure.items())
        if shape.parallel:
            return
        passed: list[int] = []
        for step in range(self.size):
            if step in self.cleanup:
                continue
            if step not in self.targets:
                yield from ((source, step, NEXT) for source in passed)
                passed.clear()
            carries_on = step in self.tolerated and step not in shape.on_failure
            if step not in shape.on_success or step in self.conditional or carries_on:
                passed.append(step)

    def _wire(self, step: int) -> None:
        shape = self.shape
        required = self._extended(step, shape.required[step])
        optional = self._extended(step, shape.optional.get(step, ()))
        if step in self.cleanup:
            if not shape.parallel:
                # The clean-up before it has waited for all the rest.
                optional = [*optional, *([step - 1] if step - 1 in self.cleanup else range(step))]
            elif not required and not optional:
                optional = [other for other in range(self.size) if other not in self.cleanup]
            required, optional = [], [*required, *optional]
        elif routes := self.routes.get(step):
            optional = [*optional, *(source for source, _ in routes)]
            routers = {source for source, label in routes if label != NEXT}
            required = [source for source in required if source not in routers]
        self.required[step] = tuple(dict.fromkeys(required))
        self.waits[step] = tuple(dict.fromkeys((*required, *optional)))

    def _extended(self, step: int, listed: Sequence[int]) -> Sequence[int]:
        """The listed steps, and the `on_success` targets that stand in for them."""
        shape = self.shape
        if not shape.on_success:
            return listed
        extended = list(listed)
        for source in listed:
            chain: dict[int, None] = {}
            while source in shape.on_success and shape.on_failure.get(source) != step:
                source = shape.on_success[source]
                if source == step:
                    chain.clear()
                    break
                if source in chain or (source > step and not shape.parallel):
                    break
                chain[source] = None
            extended += chain
        return extended


def _searchable(waits: list[tuple[int, ...]]) -> list[Collection[int]]:
    """A short tuple is as quick to search as a set, and far smaller."""
    return [sources if len(sources) <= 16 else frozenset(sources) for sources in waits]


def _inverted(waits: Sequence[Sequence[int]]) -> list[list[int]]:
    """For each step, those that wait for it, in the order written."""
    dependents: list[list[int]] = [[] for _ in waits]
    for step, sources in enumerate(waits):
        for source in sources:
            dependents[source].append(step)
    return dependents
