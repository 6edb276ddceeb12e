"""Which lanes one worker takes work from, and which side lanes it sets runs aside in."""

from typing import TYPE_CHECKING

from fanin.runtime.durable.catalog import entry
from fanin.runtime.durable.lanes import LANES, SideLane, home_queue, offer_lane, run_lane, through_lane
from fanin.runtime.durable.owned import OwnedRun
from fanin.runtime.durable.peers import read_profile
from fanin.runtime.execution.gates import Gate
from fanin.runtime.program import Program

if TYPE_CHECKING:
    from fanin.runtime.durable.worker import Worker

_MOST_OVERFLOW_LANES = 256
"""Every claim names every side lane, and none is ever removed."""


class ServedLanes:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.homes: set[str] = set()
        """The workflows whose runs it may own."""
        self.offers: list[str] = []
        self.has_step_priorities = False
        self._programs: set[Program] = set()
        self._runs: list[str] = []
        self._side: dict[str, SideLane] = {}
        self._overflow: dict[str, SideLane] = {}
        self._left_out: set[str] = set()
        """Overflow lanes whose gates were crowded at the last claim."""
        self._unfit: set[str] = set()
        """Lanes whose runs it has found that it cannot run, though it may have handlers of those names."""

    def learn(self, side_lanes: dict[str, SideLane]) -> bool:
        """Returns whether the worker now asks for something that it did not."""
        programs = self._worker.client._catalog.current
        if (current := set(programs.values())) != self._programs:
            self._programs, self._unfit = current, set()
            self.has_step_priorities = any(bound.step.priority for program in current for bound in program.bindings)
        self._side |= side_lanes
        self.homes = {name for name, program in programs.items() if self._may_own(program)}
        mine = {name: lane for name, lane in self._side.items() if lane.workflow in self.homes}
        before = self._runs, self._overflow
        self._overflow = {name: lane for name, lane in mine.items() if lane.limit}
        self._runs = [lane(name) for name in sorted(self.homes) for lane in (run_lane, through_lane)] + [
            name
            for name, lane in mine.items()
            if lane.handlers
            and name not in self._unfit
            and programs[lane.workflow].handler_names() >= set(lane.handlers)
        ]
        # A step keeps the queue to which it was sent, even if today's code names another.
        self.offers = [
            offer_lane(queue, name, children=children)
            for name in programs
            for queue in self._worker.queues
            for children in (False, True)
        ]
        return before != (self._runs, self._overflow)

    def for_claim(self) -> list[str]:
        lanes = self._runs
        if self._overflow:
            self._left_out = {name for name in self._overflow if not self._has_room(name)}
            lanes = lanes + [name for name in self._overflow if name not in self._left_out]
        if crowded := self._worker.parents.crowded:
            held_back = {run_lane(name) for name in crowded}
            held_back |= {
                name for name, side in self._overflow.items() if side.workflow in crowded and not side.children
            }
            lanes = [name for name in lanes if name not in held_back]
        return lanes

    def any_has_drained(self) -> bool:
        return bool(self._left_out) and any(map(self._has_room, self._left_out))

    def for_lack_of(self, handlers: tuple[str, ...], program: Program) -> str:
        lane = SideLane(program.name, handlers, program.fingerprint)
        if lane.name not in self._unfit:
            self._unfit.add(lane.name)
            self._announce(lane)
        return lane.name

    def for_overflow(self, gate: Gate, run: OwnedRun) -> str | None:
        """Where the run should wait in the store, if so many wait at this gate."""
        worker, priority = self._worker, run.origin.priority
        crowd = self._few_at(gate) + (2 * worker.dispatcher.slots if worker.load < 2 * worker.most_runs else 0)
        if len(gate.runs) <= crowd:
            return None
        if len(gate.runs) <= 2 * crowd and any(other.origin.priority < priority for other in gate.runs):
            return None
        lane = SideLane(run.program.name, limit=gate.need.key, children=bool(run.origin.family))
        if (name := lane.name) not in self._side:
            if len(self._overflow) >= _MOST_OVERFLOW_LANES:
                return None
            self._announce(lane)
        self._left_out.add(name)
        return name

    def _announce(self, lane: SideLane) -> None:
        self._worker.outbox.puts.append(entry(LANES, lane.name, lane))
        self.learn({lane.name: lane})

    def _may_own(self, program: Program) -> bool:
        home, worker = home_queue(program), self._worker
        peers = (read_profile(peer.info) for peer in worker.spreading.peers if not peer.gone)
        return worker.serves(home) or not any(home in p.queues and program.name in p.workflows for p in peers)

    def _has_room(self, lane: str) -> bool:
        side = self._overflow.get(lane)
        gate = side and self._worker.gates.gates.get(side.limit)
        return bool(side) and (not gate or len(gate.runs) < self._few_at(gate))

    def _few_at(self, gate: Gate) -> int:
        """Enough waiting runs to keep a limit in use while more are fetched."""
        return min(2 * gate.need.capacity, self._worker.dispatcher.slots) + 20
