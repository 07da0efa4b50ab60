"""Finds the fields that a dataset's later operations can read, so that its readers make no others.

A reader may make more all the same. So nothing is pruned on the way into a shuffle of whole records, where
the number of partitions, and with it the order of the groups, would follow what the reader had done.
"""

from collections import defaultdict
from copy import copy

from msgspec.structs import replace

from mapreduce.planning.nodes import Graph, Index, Map, Materialize, Node, NodeId, Position, Tabulate, Union
from mapreduce.tasks.joins.probes import Combining, Probe
from mapreduce.tasks.wrappers.base import NO_FIELDS, Fields, Wrapper, either


def prune_fields(graph: Graph) -> Graph:
    """Tell each map of a dataset which fields its records need."""
    needed = defaultdict[NodeId, Fields](lambda: NO_FIELDS)  # of each node's values
    sides = {side for node in graph.nodes for side in node.step.sides.values()}
    needed.update(dict.fromkeys(side for side in sides if not isinstance(graph[side], Index)))
    changed: dict[NodeId, Node] = {}
    for number, node in reversed(list(enumerate(graph.nodes))):
        own = _needed_by(node, needed[number])
        for source in node.sources:
            needed[source] = either(needed[source], own)
        if not (isinstance(node, Map) and isinstance(node.mapper, Wrapper)):
            continue
        mapper = node.mapper
        if isinstance(mapper, Probe):
            for side in node.step.sides.values():
                needed[side] = either(needed[side], own)
        if isinstance(mapper, Combining):
            mapper = copy(mapper)
            mapper.wanted = own
        changed[number] = replace(node, mapper=mapper, fields=own)
    return graph.replacing(changed)


def _needed_by(node: Node, later: Fields) -> Fields:
    """Return the fields that a node needs of its sources' values, given those that are needed of its own."""
    match node:
        case Map(mapper=Wrapper() as wrapper):
            return wrapper.fields_needed(later)
        case Materialize() | Union() | Position() | Index():
            return later
        case Tabulate(columns=columns) if columns and node.step.is_dataset:
            return frozenset(columns)
    return None
