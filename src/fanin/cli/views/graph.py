"""A graph as a table, in an order in which its steps could run."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

from fanin import Graph
from fanin.cli.lines import Line, Part, line, table
from fanin.cli.text import counted

_KINDS = {"step": "", "map": "map", "sleep": "timer", "wait": "signal"}
_ROUTES = {"onSuccess": " (on success)", "onFailure": " (on failure)"}


def size(graph: Graph) -> str:
    return f"{counted(len(graph.nodes), 'step')}, {'parallel' if graph.parallel else 'in sequence'}"


def outline(graph: Graph) -> Iterator[Line]:
    yield line((graph.name, "bold"), (f" ({size(graph)})", "dim"))
    yield from table(_rows(graph), ("DEPTH", "STEP", "KIND", "AFTER"), "  ")


def _rows(graph: Graph) -> Iterator[list[Part]]:
    places = {node.name: place for place, node in enumerate(graph.nodes)}
    sorter = TopologicalSorter(dict.fromkeys(range(len(places)), ()))
    after: list[list[str]] = [[] for _ in places]
    for edge in graph.edges:
        sorter.add(places[edge.target], places[edge.source])
        after[places[edge.target]].append(edge.source + _ROUTES.get(edge.label, " (optional)" * edge.optional))
    sorter.prepare()
    depth = 0
    while ready := sorted(sorter.get_ready()):
        depth += 1
        for place in ready:
            node = graph.nodes[place]
            kind = "clean-up" if node.always else _KINDS[node.kind]
            yield [(str(depth), "dim"), node.name, (kind, "cyan"), ", ".join(after[place])]
        sorter.done(*ready)
