"""Drives a machine by plain calls, as the runtime would."""

from fanin import DefinitionError
from fanin.core import records
from fanin.core.machine import Machine
from fanin.core.status import PENDING, RUNNING, WAITING
from tests.core.graphs import random_spec

FAILURE = ("ValueError", "boom", "")


def valid_spec(rng, **options):
    while True:
        spec = random_spec(rng, **options)
        try:
            return spec, spec.workflow()._compiled()
        except DefinitionError:
            continue


class Rig:
    """It is also the machine's oracle, and answers from the description."""

    def __init__(self, spec, plan, journal):
        self.spec = spec
        self.machine = Machine(plan, journal)
        self.machine.oracle = self
        self.now = 1.0
        self.ready = []
        self.timers = set()
        self.dying = set()

    @classmethod
    def recovered(cls, spec, plan, journal, now):
        rig = cls(spec, plan, journal)
        rig.now = now
        rig.machine.replay(journal)
        rig.machine.recount()
        rig.machine.carry_on(now)
        rig.collect()
        return rig

    def condition(self, step):
        answer = self.spec.steps[step].when
        return FAILURE if answer == "raises" else answer

    def item_count(self, step):
        count = self.spec.steps[step].items
        return FAILURE if count is None else count

    def map_width(self, step):
        return self.spec.steps[step].width

    def begin(self):
        self.machine.begin(self.now)
        self.collect()

    def collect(self):
        machine = self.machine
        self.ready = [node for node in self.ready + machine.ready if machine.status[node] == PENDING]
        assert len(set(self.ready)) == len(self.ready), "a node is ready twice"
        self.timers |= {node for _, node in machine.timers}
        self.timers = {node for node in self.timers if node == records.RUN or machine.status[node] == WAITING}
        self.dying |= set(machine.halts)
        for emptied in (machine.ready, machine.timers, machine.halts):
            emptied.clear()

    def running(self):
        machine = self.machine
        return [node for node, status in enumerate(machine.status) if status == RUNNING and node not in machine.items]

    def events(self):
        """What may happen next. The likelier events are listed several times."""
        machine = self.machine
        events = [("start", node) for node in self.ready] * 6
        for node in self.running():
            events += [("succeed", node)] * 6 + [("fail", node)] * 2 + [("retry", node)] * machine.may_retry(node)
        events += [("wake", node) for node in sorted(self.timers) if node != records.RUN] * 3
        events += [("signal", step) for step in machine.plan.shape.signals if machine.status[step] == WAITING] * 3
        events += [("stopped", node) for node in sorted(self.dying)] * 3
        assert events, "the run is stuck"
        return events * 3 + [("cancel", records.RUN)] + [("wake", records.RUN)] * (records.RUN in self.timers)

    def feed(self, event, node):
        machine = self.machine
        now = self.now = self.now + 1
        match event:
            case "start":
                machine.start(node, now)
            case "succeed":
                machine.succeed(node, f"result at {now}", now)
            case "fail":
                machine.fail(node, FAILURE, now)
            case "retry":
                machine.retry(node, FAILURE, now + 1, True, now)
            case "wake":
                self.timers.remove(node)
                machine.wake(node, now)
            case "signal":
                machine.signal(node, "yes", 0.0, now)
            case "stopped":
                self.dying.remove(node)
                machine.stopped(node, now)
            case "cancel":
                machine.cancel(now)
        self.collect()
