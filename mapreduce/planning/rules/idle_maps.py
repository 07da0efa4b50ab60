"""Drops the maps of a dataset that only pass on what they are handed in the same task."""

from mapreduce.planning.nodes import Graph, Map, Pipe
from mapreduce.tasks.wrappers.records import Passing


def drop_idle_maps(graph: Graph) -> Graph:
    """Turn each such map into a pipe."""
    return graph.replacing(
        {
            number: Pipe(node.step, node.sources)
            for number, node in graph.each(Map)
            if isinstance(node.mapper, Passing) and isinstance(graph[node.source], Pipe)
        }
    )
