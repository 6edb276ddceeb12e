"""The rules as they are written, with no thought for speed: names, sets, and a fresh look at every step each time.

It shares no code with the core. Where the rules leave the order of decisions open, it gives every possible result.
"""

from typing import NamedTuple

ENDED = {"done", "failed", "blocked", "skipped", "cancelled"}


class World(NamedTuple):
    statuses: tuple
    """Beside the public ones there are "ready", and "declined" for a step that its own `when` skipped."""
    blamed: frozenset = frozenset()
    stopped: bool = False
    cancelled: bool = False
    timed_out: bool = False
    dying: frozenset = frozenset()
    """Cancelled steps whose attempts have not stopped."""


class Model:
    def __init__(self, spec):
        self.spec = spec
        self.steps = {step.name: step for step in spec.steps}
        self.names = list(self.steps)
        self.work = [step.name for step in spec.steps if not step.always]

    def start(self):
        return self.settle(World(("pending",) * len(self.names)))

    def status(self, world, name):
        return world.statuses[self.names.index(name)].replace("declined", "skipped")

    def put(self, world, name, status):
        statuses = (status if other == name else old for other, old in zip(self.names, world.statuses, strict=True))
        return world._replace(statuses=tuple(statuses))

    def outcome(self, world):
        if any(self.status(world, name) not in ENDED for name in self.names):
            return None
        return "cancelled" if world.cancelled else "failed" if world.blamed or world.timed_out else "completed"

    # Who waits for whom

    def routers(self, name):
        return [step.name for step in self.spec.steps if name in (step.on_success, step.on_failure)]

    def forerunners(self, name):
        """The steps of a sequence that may go on to this one."""

        def following(step):
            return next((later for later in self.work[self.work.index(step) + 1 :] if not self.routers(later)), None)

        def may_go_on(step):
            return not step.on_success or step.when is not None or (step.allow_failure and not step.on_failure)

        if self.spec.parallel:
            return []
        return [other for other in self.work if following(other) == name and may_go_on(self.steps[other])]

    def with_stand_ins(self, name, listed):
        found = set(listed)
        for source in listed:
            chain, link = [], self.steps[source]
            while link.on_success and link.on_failure != name:
                link = self.steps[link.on_success]
                chain.append(link.name)
            if name not in chain:
                found.update(chain)
        # A sequence cannot wait for what is written later.
        return {other for other in found if self.spec.parallel or self.names.index(other) < self.names.index(name)}

    def required(self, name):
        step = self.steps[name]
        return set() if step.always else self.with_stand_ins(name, step.required) - set(self.routers(name))

    def waits(self, name):
        step = self.steps[name]
        listed = self.with_stand_ins(name, step.required + step.optional)
        if not step.always:
            return listed | {*self.routers(name), *self.forerunners(name)}
        return (listed or set(self.work)) if self.spec.parallel else set(self.names[: self.names.index(name)])

    # What happens

    def failed(self, world, name):
        world, step = self.put(world, name, "failed"), self.steps[name]
        return world if step.allow_failure or step.on_failure else self.blame(world, name)

    def blame(self, world, name):
        world = world._replace(blamed=world.blamed | {name})
        return self.stop(world) if self.spec.fail_fast else world

    def stop(self, world):
        if world.stopped:
            return world
        doomed = set(world.blamed)
        for name in self.names * len(self.names):
            sources = {*self.required(name), *self.forerunners(name)}
            if sources & doomed and self.status(world, name) in ("pending", "ready", "blocked"):
                doomed.add(name)
        for name in self.work:
            if self.status(world, name) == "running":
                world = world._replace(dying=world.dying | {name})
            if self.status(world, name) not in ENDED:
                world = self.put(world, name, "blocked" if name in doomed else "cancelled")
        return world._replace(stopped=True)

    def settle(self, world):
        """Every world that deciding all that can be decided may lead to."""
        seen, todo, settled = {world}, [world], set()
        while todo:
            world = todo.pop()
            successors = {self.decide(world, name) for name in self.names if self.is_due(world, name)}
            if not successors:
                settled.add(world)
            todo += successors - seen
            seen |= successors
        return settled

    def is_due(self, world, name):
        if self.status(world, name) != "pending" or (self.steps[name].always and world.dying):
            return False
        return all(self.status(world, source) in ENDED for source in self.waits(name))

    def decide(self, world, name):
        verdict = self.verdict(world, name)
        if verdict == "ready":
            return self.put(world, name, verdict)
        world = self.failed(world, name) if verdict == "failed" else self.put(world, name, verdict)
        for step in self.spec.steps:
            if step.on_failure == name and self.status(world, step.name) == "failed" and not step.allow_failure:
                world = self.blame(world, step.name)
        return world

    def verdict(self, world, name):
        routers, forerunners = self.routers(name), self.forerunners(name)
        if (routers or forerunners) and not any(self.goes_to(world, source, name) for source in routers + forerunners):
            broken = any(self.status(world, source) in ("failed", "blocked") for source in forerunners)
            return "blocked" if broken else "skipped"
        needed = {self.status(world, source) for source in self.required(name)}
        if needed & {"failed", "blocked"}:
            return "blocked"
        if "skipped" in needed:
            return "skipped"
        return {None: "ready", True: "ready", False: "declined", "raises": "failed"}[self.steps[name].when]

    def goes_to(self, world, source, name):
        step, onward = self.steps[source], source in self.forerunners(name)
        match world.statuses[self.names.index(source)]:
            case "done":
                return step.on_success == name if step.on_success else onward
            case "failed":
                return step.on_failure == name if step.on_failure else onward and step.allow_failure
            case status:
                return onward and status == "declined"
