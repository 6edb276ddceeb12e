"""The shapes that are measured. Each maps a step to its dependencies, in an order in which they could run."""

import random

type Graph = dict[str, tuple[str, ...]]

DIAMOND: Graph = {"a": (), "b": (), "join": ("a", "b"), "final": ("join",)}


def chain(size: int) -> Graph:
    return {f"s{i}": (f"s{i - 1}",) if i else () for i in range(size)}


def wide_join(size: int) -> Graph:
    roots: Graph = {f"s{i}": () for i in range(size)}
    return {**roots, "join": tuple(roots)}


def fan(size: int) -> Graph:
    middle: Graph = {f"s{i}": ("root",) for i in range(size)}
    return {"root": (), **middle, "join": tuple(middle)}


def layered(size: int, depth: int = 100) -> Graph:
    """Equal layers, in which a step depends on 3 random steps of the layer before."""
    choose = random.Random(1).sample
    graph: Graph = {}
    previous: list[str] = []
    for level in range(depth):
        layer = [f"s{level}_{i}" for i in range(max(1, size // depth))]
        graph |= {step: tuple(choose(previous, min(3, len(previous)))) for step in layer}
        previous = layer
    return graph


SHAPES = {"chain": chain, "fan": fan, "wide join": wide_join, "layered": layered}


def levels(graph: Graph) -> list[list[str]]:
    """The steps grouped by depth, for an engine that has no explicit dependencies."""
    depth: dict[str, int] = {}
    groups: dict[int, list[str]] = {}
    for step, dependencies in graph.items():
        depth[step] = 1 + max((depth[dependency] for dependency in dependencies), default=0)
        groups.setdefault(depth[step], []).append(step)
    return list(groups.values())
