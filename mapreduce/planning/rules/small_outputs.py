"""Sees to it that a small output comes as one part, however many tasks have made it."""

from typing import Literal, cast

from msgspec.structs import replace

from mapreduce import formats
from mapreduce.config import Sorted, overrides
from mapreduce.formats.base.writer import Writer
from mapreduce.formats.files import Files
from mapreduce.planning.nodes import Graph, Node, NodeId, Reduce, Shuffle, Write
from mapreduce.planning.outputs import is_cut
from mapreduce.planning.partition_counts import ONE_PART_BYTES, default_partitions
from mapreduce.planning.rules.partitions import by_emitted_bytes
from mapreduce.planning.task_counts import TaskCount
from mapreduce.reducers import built_in


def join_small_outputs(graph: Graph) -> Graph:
    """Choose how each output comes to have few parts.

    With no reducer, the pairs are stored and then gathered, if the number of parts is given or the input is
    small. Otherwise each task writes its own part, and the commit joins those that turn out small.
    """
    changed: dict[NodeId, Node] = {}
    for number, write in graph.each(Write):
        is_map_only, given = bool(graph.maps_of(write.source)), write.config.partitions
        if is_cut(write.writer) or isinstance(write.writer, Files):
            continue
        if given and is_map_only:
            changed[number] = replace(write, gathers=TaskCount.fixed(given))
        elif given or write.writer.like_input or write.step.is_cached:
            continue  # Its parts follow the given number, the input files or the cached tasks.
        elif is_map_only and write.step.input_bytes <= ONE_PART_BYTES:
            changed[number] = replace(write, gathers=by_emitted_bytes(default_partitions, 0))
        elif _is_built_in(write.writer):
            changed[number] = replace(write, copying="in order" if is_map_only else _copying(write, graph))
    return graph.replacing(changed)


def _is_built_in(writer: Writer) -> bool:
    """Return whether the writer is exactly one of ours, and so can be given the same pairs twice."""
    name = type(writer).__name__
    return name in formats.__all__ and type(writer) is getattr(formats, name)


def _copying(write: Write, graph: Graph) -> Literal["in order", "by group"] | None:
    """Say how a reducer's parts can be joined into what one task would have written, or return None."""
    reduce = graph.maker(write.source)
    if not isinstance(reduce, Reduce):  # It is a graph job, whose parts are in the order of their own keys.
        return "by group"
    shuffle = cast(Shuffle, graph[reduce.source])
    if shuffle.name_of or reduce.sees_partitions:  # The user names the parts, or can tell them apart.
        return None
    if isinstance(shuffle.partitioner, Sorted):
        return "in order"
    # Once pairs have been stored, only their own keys say which groups they came from.
    keeps_keys = built_in(reduce.reducer) or not overrides(reduce.reducer, "reduce")
    return "by group" if keeps_keys or graph[write.source] is reduce else None
