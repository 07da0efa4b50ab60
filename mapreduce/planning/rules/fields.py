"""Finds the fields that a dataset's later operations can read, so that its readers make no others.

A reader may make more all the same. So records are trimmed before a sort, whose number of partitions would
otherwise depend on that. Records that are grouped stay whole, or the order of the groups would depend on what
is done with them later.
"""

from collections import defaultdict
from copy import copy

from msgspec.structs import replace

from mapreduce.core.primitives import Trimming
from mapreduce.planning.nodes import (
    Graph,
    Index,
    Map,
    Materialize,
    Node,
    NodeId,
    Position,
    Reduce,
    Shuffle,
    Tabulate,
    Union,
)
from mapreduce.tasks.joins.probes import Combining, Probe
from mapreduce.tasks.wrappers.base import NO_FIELDS, Fields, Wrapper, either
from mapreduce.tasks.wrappers.groups import EachRecord
from mapreduce.tasks.wrappers.records import KeepingKeys, Keying


def prune_fields(graph: Graph) -> Graph:
    """Tell each map of a dataset which fields its records need."""
    needed = defaultdict[NodeId, Fields](lambda: NO_FIELDS)  # of each node's values
    sides = {side for node in graph.nodes for side in node.step.sides.values()}
    needed.update(dict.fromkeys(side for side in sides if not isinstance(graph[side], Index)))
    sorts = (node for _, node in graph.each(Reduce) if isinstance(node.reducer, EachRecord))
    before_sorts = {graph[sort.source].source for sort in sorts}
    changed: dict[NodeId, Node] = {}
    for number, node in reversed(list(enumerate(graph.nodes))):
        later = needed[number]
        own = _needed_by(node, later)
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
        if isinstance(mapper, Keying | KeepingKeys) and number in before_sorts and later is not None:
            mapper = copy(mapper)
            mapper.as_value = Trimming(*sorted(later))
        changed[number] = replace(node, mapper=mapper, fields=own)
    return graph.replacing(changed)


def _needed_by(node: Node, later: Fields) -> Fields:
    """Return the fields that a node needs of its sources' values, given those that are needed of its own."""
    # A memo knows a record by all of its content, and a bad record is kept whole.
    if isinstance(node, Map) and (node.step.calls or node.step.allowance.are_kept):
        return None
    match node:
        case Map(mapper=Wrapper() as wrapper):
            return wrapper.fields_needed(later)
        case Materialize() | Union() | Position() | Index() | Shuffle() | Reduce(reducer=EachRecord()):
            return later
        case Tabulate(columns=columns) if columns and node.step.is_dataset:
            return frozenset(columns)
    return None
