"""Lets a mapper's columns keep their types, where its pairs go into tables unchanged."""

from typing import cast

from msgspec.structs import replace

from mapreduce.config import TableMapper
from mapreduce.formats.columns.table_writer import TableWriter
from mapreduce.planning.nodes import Graph, Map, NodeId, Reduce, Scan, Shuffle, Tabulate, Write
from mapreduce.tasks.wrappers.records import Persisting


def keep_column_types(graph: Graph) -> Graph:
    """Have each map whose pairs go into tables unchanged note the columns that they are made from."""
    writes = [write for _, write in graph.each(Write) if isinstance(write.writer, TableWriter)]
    tabulates = [tabulate for _, tabulate in graph.each(Tabulate)]
    persisting = [number for number, node in graph.each(Map) if isinstance(node.mapper, Persisting)]
    maps = [each for number in persisting for each in _reading_maps(graph, number)]
    for node in (*writes, *tabulates):
        is_dataset = graph[node.source].step.is_dataset
        maps += _reading_maps(graph, node.source) if is_dataset else _unchanged_maps(graph, node.source)
    return graph.replacing({number: replace(cast(Map, graph[number]), notes_origins=True) for number in maps})


def _unchanged_maps(graph: Graph, node: NodeId) -> list[NodeId]:
    """Return the maps whose pairs this node gives, at most in another order."""
    maker = graph.maker(node)
    if not isinstance(maker, Reduce):
        return graph.maps_of(node)
    shuffle = cast(Shuffle, graph[maker.source])
    return graph.maps_of(shuffle.source) if maker.only_sorts and shuffle.combiner is None else []


def _reading_maps(graph: Graph, node: NodeId) -> list[NodeId]:
    """Return the maps that make a dataset's records of files or tables, with no aggregate or table since."""
    found, reached = [], {node}
    for number in range(node, -1, -1):
        each = graph[number]
        if number not in reached or not each.step.is_dataset or (isinstance(each, Shuffle) and each.folded):
            continue
        if isinstance(each, Map) and (
            isinstance(each.mapper, TableMapper) or isinstance(graph[each.source], Scan)
        ):
            found.append(number)
        else:
            reached.update(each.sources, each.step.sides.values())
    return found
