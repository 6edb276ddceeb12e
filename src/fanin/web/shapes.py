"""Runs and steps as JSON whose size does not depend on the size of their values."""

import json
from datetime import datetime
from typing import Any

import msgspec

from fanin import Graph, RunState, StepError, StepState, StepStatus

PREVIEW = 4000
MOST_CHILDREN = 100
_SHORT = 300
_PRETTY = json.JSONEncoder(
    indent=2, ensure_ascii=False, skipkeys=True, default=lambda value: msgspec.to_builtins(value, enc_hook=repr)
)


def outline(state: RunState) -> dict[str, Any]:
    """The run without its steps."""
    names = "id workflow status priority worker root_id parent_id event reason critical_path"
    return {name: getattr(state, name) for name in names.split()} | {
        "created_at": _text(state.created_at),
        "ended_at": _text(state.ended_at),
        "failed_step": next(iter(state.failed_steps), None),
    }


def drawing(graph: Graph) -> dict[str, Any]:
    """Its dict, in which each edge also says whether it is optional."""
    data = graph.to_dict()
    for shown, edge in zip(data["edges"], graph.edges, strict=True):
        shown["optional"] = edge.optional
    return data


def brief(step: StepState) -> dict[str, Any]:
    """Enough to draw a step or an item, and to tell that it has changed. What it does not have is left out."""
    data: dict[str, Any] = {
        "status": step.status.value,
        "attempts": step.attempts,
        "spans": [[_text(span.started_at), _text(span.finished_at), span.error is not None] for span in step.history],
        "started_at": _text(step.started_at),
        "finished_at": _text(step.finished_at),
        "wake_at": _text(step.wake_at),
        "reason": step.reason,
        "wait": (wait := step.wait) and wait.to_dict(),
        "error": _short(step.error),
        "logs": len(step.logs),
        "items": step.kind == "map" and {status.value: count for status, count in step.item_counts.items()},
        "undo": (undo := step.undo) and brief(undo),
    }
    return {key: value for key, value in data.items() if value}


def detail(step: StepState) -> dict[str, Any]:
    """All about a step or an item, but only the start of its result. A map's result is its items'."""
    data = {"name": step.name, **step.to_dict(results=False)}
    if children := data.get("children"):
        data |= {"children": children[:MOST_CHILDREN], "child_count": len(children)}
    if step.status in (StepStatus.DONE, StepStatus.UNDONE) and step.kind not in ("map", "sleep"):
        data["result_preview"] = preview(step.result)
    return data


def preview(value: Any) -> dict[str, Any]:
    """The start of a value as indented JSON. The rest is never encoded."""
    text = ""
    for part in _PRETTY.iterencode(value):
        text += part[: PREVIEW + 1]
        if len(text) > PREVIEW:
            break
    return {"text": text[:PREVIEW], "truncated": len(text) > PREVIEW}


def _short(error: StepError | None) -> str | None:
    return str(error)[:_SHORT] if error else None


def _text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
