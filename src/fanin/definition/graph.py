"""A workflow's graph, for people and for drawing tools."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from fanin.definition.plan import DEPENDS_ON, NEXT, ON_FAILURE, Plan

# Mermaid reads a label as Markdown, in which `_`, `-` and `.` are plain only inside a word. It also takes any line
# with "direction TB" in it for a statement.
_MERMAID_SYNTAX = r"[^\w .,/-]|(?<![^\W_])[_.-]|[_.-](?![^\W_])|(?<=direction) "


class Node(NamedTuple):
    name: str
    kind: str
    """`step`, `map`, `sleep` or `wait`."""
    always: bool


class Edge(NamedTuple):
    source: str
    target: str
    label: str
    """`dependsOn`, `next`, `onSuccess` or `onFailure`."""
    optional: bool = False


class Graph:
    """The edges as they were written. Clean-up that waits for everything is drawn after the last steps."""

    def __init__(self, plan: Plan) -> None:
        self.name = plan.shape.name
        self.parallel = plan.shape.parallel
        self.nodes = [Node(name, plan.shape.kind(step), step in plan.cleanup) for step, name in enumerate(plan.names)]
        self.edges = [
            Edge(plan.names[source], name, label, optional)
            for step, name in enumerate(plan.names)
            for source, label, optional in _edges_into(plan, step)
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "parallel": self.parallel,
            "nodes": [{"id": node.name, **node._asdict()} for node in self.nodes],
            "edges": [{"from": edge.source, "to": edge.target, "label": edge.label} for edge in self.edges],
        }

    def to_mermaid(self) -> str:
        ids = {node.name: f"n{number}" for number, node in enumerate(self.nodes)}
        lines = ["flowchart TD", *(f'    {ids[node.name]}["{_mermaid_text(node.name)}"]' for node in self.nodes)]
        for edge in self.edges:
            arrow = "-.->" if _dashed(edge) else "-->"
            label = "" if edge.label == DEPENDS_ON else f"|{edge.label}|"
            lines.append(f"    {ids[edge.source]} {arrow}{label} {ids[edge.target]}")
        return "\n".join(lines) + "\n"

    def to_dot(self) -> str:
        lines = [f"digraph {_dot_text(self.name)} {{", "    node [shape=box];"]
        lines += (f"    {_dot_text(node.name)};" for node in self.nodes)
        for edge in self.edges:
            style = ", style=dashed" if _dashed(edge) else ""
            lines.append(f'    {_dot_text(edge.source)} -> {_dot_text(edge.target)} [label="{edge.label}"{style}];')
        return "\n".join(lines) + "\n}\n"


def _edges_into(plan: Plan, step: int) -> Iterator[tuple[int, str, bool]]:
    shape = plan.shape
    required, optional = shape.required[step], shape.optional.get(step, ())
    yield from ((source, DEPENDS_ON, step in plan.cleanup) for source in required)
    yield from ((source, DEPENDS_ON, True) for source in optional)
    yield from ((source, label, False) for source, label in plan.routes.get(step, ()))
    if step not in plan.cleanup:
        return
    if not shape.parallel and step - 1 in plan.cleanup:
        yield step - 1, NEXT, True
    elif not shape.parallel or not (required or optional):
        last = (source for source in plan.waits[step] if plan.cleanup.issuperset(plan.dependents[source]))
        yield from ((source, DEPENDS_ON if shape.parallel else NEXT, True) for source in last)


def _dashed(edge: Edge) -> bool:
    return edge.optional or edge.label == ON_FAILURE


def _mermaid_text(text: str) -> str:
    return re.sub(_MERMAID_SYNTAX, lambda found: f"#{ord(found[0])};", text)


def _dot_text(text: str) -> str:
    """A name is also its node's id, so no two may come out alike. An id that starts with % would be hidden."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("%", "&#37;")
    return '"' + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in escaped) + '"'
