"""Between a run's state machine and the world: it feeds in what happens, and carries out what is decided."""

import logging
from asyncio import TimerHandle
from functools import cached_property
from inspect import iscoroutine
from typing import Any

from fanin.core import records
from fanin.core.machine import Machine
from fanin.core.records import Failure
from fanin.core.status import DONE, PENDING, RUNNING, WAITING
from fanin.definition.handlers import arguments_taken
from fanin.errors import InvalidInput, PayloadConflict
from fanin.runtime.context import Context
from fanin.runtime.execution.attempt import HALT, Attempt
from fanin.runtime.execution.host import Host
from fanin.runtime.execution.scope import ReadOnlyScope
from fanin.runtime.execution.verdict import Verdict, judge
from fanin.runtime.failures import failure_of

MAX_ITEMS = 1_000_000

log = logging.getLogger("fanin")


class Driver(Host):
    facts: Machine
    particular = False
    """Whether nodes need a look one by one before they are queued."""
    has_timers = False
    _proceeding = False

    @cached_property
    def timers(self) -> dict[int, tuple[float, TimerHandle]]:
        return {}

    @cached_property
    def causes(self) -> dict[int, BaseException]:
        """The first exception that failed each step in this process."""
        return {}

    def cause(self) -> BaseException | None:
        """The exception behind the run's `error`."""
        blamed, abort = self.facts.blamed, self.facts.abort
        if abort and abort[0] == TimeoutError.__name__:
            return TimeoutError(abort[1])
        return self.causes.get(blamed[0] if blamed and not abort else records.RUN)

    def begin_attempt(self, node: int, now: float, slots: int) -> Attempt | None:
        machine = self.facts
        if self.particular or node in self.attempts or machine.status[node] != PENDING:
            if attempt := self.seat(node, slots):
                machine.start(node, now)
            return attempt
        binding = self.program.bindings[node] if node < machine.plan.size else self.binding(node)
        attempt = self.attempts[node] = Attempt(self, node, binding)
        self.queued -= 1
        self.dispatcher.free -= 1
        machine.start(node, now)
        return attempt

    def succeeded(self, attempt: Attempt, result: Any) -> None:
        del self.attempts[attempt.node]
        self.dispatcher.free += 1
        self.facts.succeed(attempt.node, result, self.dispatcher.clock())
        self.proceed()

    def straggles(self, attempt: Attempt, verdict: Verdict | None, error: BaseException | None) -> None:
        if verdict is not None and self.facts.status[attempt.node] == RUNNING and not verdict.cut_short:
            self.facts.lingering.add(attempt.node)
            self.report(attempt.node, verdict, error)
        self.proceed()

    def report(self, node: int, verdict: Verdict, error: BaseException | None) -> None:
        machine, now = self.facts, self.dispatcher.clock()
        if machine.status[node] >= DONE:
            machine.stopped(node, now)
        elif verdict.cut_short:
            self.interrupted(node, records.HANDOVER if verdict.spent else records.UNLAUNCHED, now)
        elif verdict.failure is not None:
            self._failed(node, verdict, error, now)
        elif verdict.writes and (conflict := self._conflict(node, verdict.writes)):
            self._failed(node, judge(conflict, None, 1), conflict, now)
        else:
            if verdict.writes:
                machine.record(records.WRITES, node, now, verdict.writes)
            self.accepted(verdict)
            machine.succeed(node, verdict.result, now)

    def note(self, kind: int, node: int, data: Any) -> None:
        if self.facts.outcome is None:
            self.facts.record(kind, node, self.dispatcher.clock(), data)

    def interrupted(self, node: int, cause: str, now: float) -> None:
        self.facts.interrupt(node, cause, now)

    def accepted(self, verdict: Verdict) -> None:
        """A success is about to be recorded."""

    def withdraw(self, node: int) -> None:
        """Stop a node that has no attempt here."""
        self.facts.stopped(node, self.dispatcher.clock())

    def carry_out(self) -> None:
        """Empty the machine's lists. Each action may add to them."""
        machine = self.facts
        if self._proceeding:
            return
        self._proceeding = True
        while machine.ready or machine.has_news:
            ready, machine.ready = machine.ready, []
            if self.particular:
                for node in ready:
                    if machine.status[node] == PENDING:
                        self.enqueue(node)
            elif ready:
                self.queued += len(ready)
                self.dispatcher.add(self, ready)
            if machine.has_news:
                machine.has_news = False
                if machine.outcome is None or not machine.smooth:
                    self._follow_news()
        self._proceeding = False

    def next_wake(self) -> float | None:
        machine = self.facts
        live = (
            at
            for node, (at, _) in self.timers.items()
            if (not machine.stopping if node == records.RUN else machine.status[node] == WAITING)
        )
        return min(live, default=None)

    def cancel_timers(self) -> None:
        if self.has_timers:
            for _, handle in self.timers.values():
                handle.cancel()
            self.timers.clear()

    def condition(self, step: int) -> bool | Failure:
        binding = self.program.bindings[step]
        if not binding or (when := binding.step.when) is None:
            return True
        try:
            arguments = (Context(ReadOnlyScope(self, step)),) if arguments_taken(when) else ()
            answer = self.variables.copy().run(when, *arguments)
            if iscoroutine(answer):  # It would count as true, whatever it came to.
                answer.close()
                raise InvalidInput("when= returned a coroutine. Do slow work in a step and read its result.")
            return bool(answer)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return self._refusal(step, error)

    def item_count(self, step: int) -> int | Failure:
        plan = self.facts.plan
        over = plan.shape.maps[step]
        start = f'Step "{plan.names[step]}" maps over "{plan.names[over]}", which returned'
        try:
            if (items := self.held_items(over)) is None:
                raise InvalidInput(f"{start} a {type(self.result(over)).__name__}, not a list. Return a list there.")
            if len(items) > MAX_ITEMS:
                raise InvalidInput(f"{start} {len(items):,} items. The limit is {MAX_ITEMS:,}: map over batches.")
        except Exception as error:
            return self._refusal(step, error)
        return len(items)

    def map_width(self, step: int) -> int | None:
        binding = self.program.bindings[step]
        return binding.step.concurrency if binding else None

    def _refusal(self, step: int, error: BaseException) -> Failure:
        self.causes[step] = error
        return failure_of(error)

    def _failed(self, node: int, verdict: Verdict, error: BaseException | None, now: float) -> None:
        machine = self.facts
        assert verdict.failure is not None
        if verdict.retry_in is not None and machine.may_retry(node):
            self._log_failure(node, verdict.failure, f"will be tried again in {verdict.retry_in:.3g} s")
            machine.retry(node, verdict.failure, now + verdict.retry_in, verdict.spent, now)
            return
        if error is not None:
            self.causes.setdefault(machine.step_of(node), error)
        self._log_failure(node, verdict.failure, "failed")
        machine.fail(node, verdict.failure, now)

    def _log_failure(self, node: int, failure: Failure, what: str) -> None:
        if log.isEnabledFor(logging.INFO):
            label, fields = self.facts.label(node), self.log_fields(node)
            log.info("Step %r of run %r %s: %s: %s", label, self.origin.id, what, *failure[:2], extra=fields)

    def _conflict(self, node: int, writes: dict[str, Any]) -> PayloadConflict | None:
        machine = self.facts
        if not (machine.has_writes and (rival := machine.payload.rival(machine.step_of(node), writes))):
            return None
        return PayloadConflict(
            f'Steps "{machine.label(rival[1])}" and "{machine.label(node)}" both wrote the payload key "{rival[0]}", '
            "and neither waits for the other. Use different keys, return the value, or make one depend on the other."
        )

    def _follow_news(self) -> None:
        machine, dispatcher = self.facts, self.dispatcher
        timers, machine.timers = machine.timers, []
        for at, node in timers:
            self.has_timers = True
            self.timers[node] = at, dispatcher.loop.call_later(at - dispatcher.clock(), self.wake, node)
        halts, machine.halts = machine.halts, []
        for node in halts:
            if attempt := self.attempts.get(node):
                if not attempt.launched:
                    machine.record(records.INTERRUPT, node, dispatcher.clock(), records.UNLAUNCHED)
                attempt.stop(HALT)
            else:
                self.withdraw(node)

    def wake(self, node: int) -> None:
        if timer := self.timers.pop(node, None):
            timer[1].cancel()
            self.facts.wake(node, self.dispatcher.clock())
            self.proceed()
