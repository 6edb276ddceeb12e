"""Random runs with maps, timers, signals, undos and resumes: the journal tells all, and the promises hold."""

from collections import Counter

from fanin.core import records
from fanin.core.facts import Facts
from fanin.core.resuming import resumption
from fanin.core.status import BLOCKED, CANCELLED, DONE, FAILED, RUNNING, UNDONE
from tests.core.rig import Rig, valid_spec


def picture(facts):
    details = {node: repr(sorted(vars(detail).items())) for node, detail in facts.details.items()}
    lists = facts.status, facts.results, facts.started, facts.finished, facts.blamed, facts.parents
    tables = facts.items, facts.undos, facts.signals, details
    return *map(list, lists), *map(dict, tables), facts.cancelled, facts.abort, facts.deadline


class Journal(list):
    """Checks at each record that applying the records so far gives what the live machine knows."""

    def follow(self, machine):
        self.live, self.copy = machine, Facts(machine.plan)
        self.copy.replay(self)
        assert picture(self.copy) == picture(machine)

    def append(self, record):
        super().append(record)
        if hasattr(self, "live"):
            self.copy.replay([record])
            assert picture(self.copy) == picture(self.live), record


def ancestors(plan, step):
    return {found for source in plan.waits[step] for found in (source, *ancestors(plan, source))}


def work_has_ended(machine):
    return all(machine.status[step] >= DONE for step in range(machine.plan.size) if step not in machine.plan.cleanup)


def check_recovery(rig):
    """A worker that takes the run over has nothing to decide again, and the same things to do."""
    machine = rig.machine
    other = Rig.recovered(rig.spec, machine.plan, list(machine.journal), rig.now)
    assert other.machine.journal == machine.journal
    assert other.machine.outcome == machine.outcome
    assert other.timers - {records.RUN} == rig.timers - {records.RUN}
    # Which of a narrow map's items come next is open.
    differences = Counter(map(machine.step_of, other.ready))
    differences.subtract(map(machine.step_of, rig.ready))
    # Clean-up that was ready when a late cancel called for undos now waits for them.
    assert {step for step in differences if differences[step]} <= (machine.plan.cleanup if machine.undos else set())


def check_start(rig, node):
    machine, plan = rig.machine, rig.machine.plan
    step, status = machine.step_of(node), machine.status
    if machine.is_undo(node):
        assert machine.doomed and status[step] == DONE and work_has_ended(machine)
        assert set(map(machine.step_of, rig.dying)) <= plan.cleanup
        assert not any(status[other] == DONE and step in ancestors(plan, other) for other in plan.undoable)
        return
    assert all(status[source] >= DONE for source in plan.waits[step])
    assert all(status[source] == DONE for source in plan.required[step])
    if step in plan.cleanup and plan.undoable:
        assert work_has_ended(machine)
        if set(machine.blamed) - plan.cleanup or CANCELLED in status[: plan.size]:
            assert all(status[undo] >= DONE for undo in machine.undos.values())
    if node == step:
        assert step in plan.cleanup or not machine.stopping
    elif width := rig.spec.steps[step].width:
        assert sum(status[item] == RUNNING for item in machine.items[step]) < width


def check_end(machine):
    plan, status = machine.plan, machine.status
    assert all(status[step] >= DONE for step in range(plan.size))
    assert all(status[item] >= DONE for items in machine.items.values() for item in items)
    assert not any(status[step] in (BLOCKED, CANCELLED) for step in plan.cleanup)
    if machine.outcome == "completed":
        assert UNDONE not in status and CANCELLED not in status[: plan.size]
        return
    stuck = [step for step, node in machine.undos.items() if status[node] == FAILED]
    spared = {other for step in stuck for other in (step, *ancestors(plan, step))}
    assert {step for step in plan.undoable if status[step] == DONE} <= spared


def run_to_end(rig, rng, seen):
    machine = rig.machine
    machine.journal.follow(machine)
    while not machine.outcome:
        if not rig.dying:
            check_recovery(rig)
        event, node = rng.choice(rig.events())
        if event == "start":
            check_start(rig, node)
        elif event == "cancel":
            running = [step for step in machine.plan.undoable if machine.status[step] == RUNNING]
        rig.feed(event, node)
        if event == "cancel":
            assert all(machine.status[step] == RUNNING for step in running)
    check_recovery(rig)
    check_end(machine)
    seen.update(kind for kind, *_ in machine.journal)


def run_and_resume(rng, seen):
    spec, plan = valid_spec(rng, large=True)
    rig = Rig(spec, plan, Journal())
    rig.machine.journal.follow(rig.machine)
    rig.begin()
    run_to_end(rig, rng, seen)
    for _ in range(2):
        chosen = [rng.randint(0, plan.size - 1)] * (rig.machine.outcome == "completed" or rng.randint(0, 1))
        old = rig.machine
        record = resumption(old, chosen, None, rig.now)
        causes = {*chosen, *old.blamed, *(step for step in range(plan.size) if old.status[step] in (CANCELLED, UNDONE))}
        kept = [s for s in range(plan.size) if old.status[s] == DONE and not causes & {s, *ancestors(plan, s)}]
        rig = Rig.recovered(spec, plan, Journal([*old.journal, record]), rig.now)
        run_to_end(rig, rng, seen)
        assert [rig.machine.finished[step] for step in kept] == [old.finished[step] for step in kept]


def test_the_records_tell_all_at_every_prefix(on_random_runs):
    seen = Counter()
    on_random_runs(lambda rng: run_and_resume(rng, seen), shrinking=50, seeded=400)
    assert all(seen[kind] >= 20 for kind in (records.EXPAND, records.UNDONE, records.RESUME, records.SIGNAL))
