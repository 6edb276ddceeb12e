"""OpenTelemetry spans for runs and attempts.

A run outlives processes, so no process can hold its span open. Instead each process derives the span's ids from
what is stored with the run. Attempts name that span as their parent, and whoever ends the run writes it.
"""

import os
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, StatusCode, TraceFlags, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from fanin.runtime.context import Context
from fanin.runtime.durable.observer import Observer
from fanin.runtime.failures import StepError, failure_of
from fanin.runtime.origin import digest
from fanin.runtime.state import RunState, RunStatus
from fanin.telemetry.attempts import attempt_behind, outcome_of

_SEED = "fanin.seed"
_IN_ATTEMPT = context.create_key("fanin.attempt")
_W3C = TraceContextTextMapPropagator()


@dataclass(frozen=True, slots=True)
class RunSpan:
    """Where a run's span goes. It is also the id generator that puts it there."""

    cause: context.Context
    trace_id: int
    span_id: int

    @classmethod
    def of(cls, stored: Mapping[str, str], run_id: str, resume_token: str | None) -> RunSpan:
        """A run that was started with no tracing has no seed, so its id serves. Each resume gets a span of its own."""
        seed, cause = stored.get(_SEED, run_id), _W3C.extract(stored, context.Context())
        trace_id = trace.get_current_span(cause).get_span_context().trace_id or int(digest(seed), 16)
        return cls(cause, trace_id, int(digest(seed, resume_token)[:16], 16))

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


class Tracing(Observer):
    """One span for each run, and under it one for each attempt. `provider` defaults to the global one."""

    def __init__(self, provider: TracerProvider | None = None) -> None:
        self._provider = provider
        self._found: tuple[TracerProvider, Any] | None = None

    @property
    def _tracer(self) -> Any:
        """The global provider may be set after this observer is made, and a proxy would hide its sampler."""
        provider = self._provider or trace.get_tracer_provider()
        if self._found is None or self._found[0] is not provider:
            self._found = provider, provider.get_tracer("fanin")
        return self._found[1]

    def trace_for(self, parent: Mapping[str, str]) -> Mapping[str, str]:
        stored = {_SEED: os.urandom(12).hex()}
        if _SEED in parent and not context.get_value(_IN_ATTEMPT):
            _W3C.inject(stored, self._inside(RunSpan.of(parent, "", None), "run"))
        else:
            _W3C.inject(stored)
        return stored

    async def attempt(self, ctx: Context, call_next: Callable[[], Awaitable[Any]]) -> Any:
        run = RunSpan.of(ctx.trace, ctx.run_id, attempt_behind(ctx).host.facts.resume_token)
        attributes = _about_run(ctx.workflow, ctx.run_id, ctx.root_id)
        attributes |= {"fanin.step": ctx.step, "fanin.attempt": ctx.attempt}
        if ctx.index is not None:
            attributes["fanin.item"] = ctx.index
        parent = self._inside(run, f"run {ctx.workflow}")
        span = self._tracer.start_span(f"{'undo' if ctx.undoing else 'step'} {ctx.step}", parent, attributes=attributes)
        token = context.attach(context.set_value(_IN_ATTEMPT, True, trace.set_span_in_context(span)))
        error = None
        try:
            return await call_next()
        except BaseException as raised:
            error = raised
            raise
        finally:
            context.detach(token)
            span.set_attribute("fanin.outcome", outcome := outcome_of(ctx, error))
            if outcome == "timeout":
                _mark_failed(span, StepError("TimeoutError", "the attempt timed out"))
            elif outcome == "failed" and error is not None and span.is_recording():
                _mark_failed(span, StepError(*failure_of(error)))
            span.end()

    def run_ended(self, state: RunState) -> None:
        run = RunSpan.of(state.trace, state.id, state._view.facts.resume_token)
        # The API cannot choose a span's ids, but the SDK's tracer asks its generator. Others use this tracer too.
        tracer = copy(self._tracer)
        tracer.id_generator = run
        attributes = _about_run(state.workflow, state.id, state.root_id) | {"fanin.status": state.status.value}
        began = int(state.created_at.timestamp() * 1e9)
        span = tracer.start_span(f"run {state.workflow}", run.cause, attributes=attributes, start_time=began)
        if state.status is RunStatus.FAILED and (error := state.error):
            _mark_failed(span, error)
        span.end(began + int(max(state.duration or 0, 0) * 1e9))

    def _inside(self, run: RunSpan, name: str) -> context.Context:
        """The context of a span that is yet to be written, sampled as it will be."""
        sampler = getattr(self._tracer, "sampler", None)
        sampled = sampler is None or sampler.should_sample(run.cause, run.trace_id, name).decision.is_sampled()
        flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
        state = trace.get_current_span(run.cause).get_span_context().trace_state
        return trace.set_span_in_context(NonRecordingSpan(SpanContext(run.trace_id, run.span_id, True, flags, state)))


def _about_run(workflow: str, run_id: str, root_id: str) -> dict[str, str | int]:
    return {"fanin.workflow": workflow, "fanin.run_id": run_id, "fanin.root_id": root_id}


def _mark_failed(span: Span, error: StepError) -> None:
    span.set_status(StatusCode.ERROR, str(error))
    span.set_attribute("error.type", error.type)
    span.add_event(
        "exception",
        {"exception.type": error.type, "exception.message": error.message, "exception.stacktrace": error.traceback},
    )
