"""Spares the copy of a value that a fused mapper only looks at and passes on, as a filter does."""

from msgspec.structs import replace

from mapreduce.config import BatchMapper, Mapper, TableMapper, overrides
from mapreduce.planning.nodes import Graph, Map, Node, NodeId, Pipe
from mapreduce.planning.rules.interference import effects_in_a_step


def lend_unchanged_values(graph: Graph) -> Graph:
    """Mark each map between two pipes that certainly changes nothing.

    The values that it gets are copies already, which no other step holds.
    """
    changed: dict[NodeId, Node] = {}
    for number, node in graph.each(Map):
        (reader,) = graph.readers(number)
        is_between_pipes = isinstance(graph[node.source], Pipe) and isinstance(graph[reader], Pipe)
        if is_between_pipes and _changes_nothing(node.mapper):
            changed[number] = replace(node, lends_values=True)
    return graph.replacing(changed)


def _changes_nothing(mapper: Mapper) -> bool:
    if isinstance(mapper, BatchMapper | TableMapper):
        return False
    # The analysis sees the mapper as it is now, and not what setting it up would make of it.
    if any(overrides(mapper, method) for method in ("setup_process", "setup", "groupby")):
        return False
    return effects_in_a_step(mapper.map).why_impure is None
