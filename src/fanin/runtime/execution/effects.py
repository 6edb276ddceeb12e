"""What a handler leaves behind besides its result. All but its log lines count only if it succeeds."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from fanin.core import records
from fanin.definition.durations import Duration, checked_seconds
from fanin.definition.names import name_problem
from fanin.errors import Fatal, InvalidInput
from fanin.runtime.execution.scope import ReadOnlyScope
from fanin.runtime.failures import storable

MAX_LOG_LINES = 200
MAX_LOG_LINE_LENGTH = 2_000
_FORMATTER = logging.Formatter()


class Publication(NamedTuple):
    event: str
    held: Any
    id: str | None
    delay: float | None


def publication(event: str, held: Any, id: str | None, delay: Duration | None) -> Publication:
    if problem := name_problem("An event's name", event) or (id is not None and name_problem("An event's id", id)):
        raise InvalidInput(f"{problem}.")
    return Publication(event, held, id, None if delay is None else checked_seconds("delay", delay, zero=True))


class WritingScope(ReadOnlyScope):
    writes: dict[str, Any] | None = None
    publications: Sequence[Publication] = ()
    eventful: bool
    """Whether there is more to the attempt's end than its result."""
    _lines = 0

    def payload_keys(self) -> list[str]:
        return list(dict.fromkeys((*super().payload_keys(), *(self.writes or ()))))

    def payload_value(self, key: str) -> Any:
        if self.writes and key in self.writes:
            return self.host.program.values.plain(self.writes[key])
        return super().payload_value(key)

    def set_payload(self, values: dict[str, Any]) -> None:
        host = self.host
        if host.facts.is_undo(self.node):
            raise Fatal("An undo cannot call set_payload, since no step comes after it. Use ctx.log instead.")
        form, label = host.program.values, host.facts.label(self.node)
        held = {
            key: form.hold_plain(value, f'The payload key "{key}" of step "{label}"') for key, value in values.items()
        }
        writes = self.writes = self.writes or {}
        self.eventful = True
        for key, value in held.items():
            try:
                unchanged = form.same(host.held_value(self.seen, key), value)
            except KeyError:
                unchanged = False
                form.hold_plain(key, f'A payload key of step "{label}"')
            if unchanged:
                writes.pop(key, None)
            else:
                writes[key] = value

    def publish(self, event: str, payload: Any, id: str | None, delay: Duration | None) -> None:
        if not self.host.durable:
            raise Fatal("ctx.publish needs an engine: run the workflow with Engine, not with workflow.run().")
        held = self.host.program.values.hold_plain(payload, f'The payload of the event "{event}"')
        self.publications = [*self.publications, publication(event, held, id, delay)]
        self.eventful = True

    def log(self, record: logging.LogRecord) -> None:
        super().log(record)
        self._lines = (self._lines or len(self.host.facts.detail(self.node).logs)) + 1
        if self._lines <= MAX_LOG_LINES:
            line = record.levelno, storable(_FORMATTER.format(record), MAX_LOG_LINE_LENGTH)
        elif self._lines == MAX_LOG_LINES + 1:
            line = logging.WARNING, f"Later lines are not kept: the limit is {MAX_LOG_LINES} for each step."
        else:
            return
        self.host.dispatcher.from_any_thread(self.host.note, records.LOG, self.node, line)
