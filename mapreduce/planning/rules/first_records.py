"""Has each map task of a sort keep only the first records, where a limit follows it."""

from typing import cast

from msgspec.structs import replace

from mapreduce.planning.nodes import Graph, Map, Materialize, Node, NodeId, Position, Reduce, Shuffle
from mapreduce.planning.task_counts import TaskCount
from mapreduce.tasks.wrappers.groups import EachRecord
from mapreduce.tasks.wrappers.records import Passing

FEW_RECORDS = 10_000  # One task can sort so many from each map task, and then none has to be sampled.


def keep_first_of_sorts(graph: Graph) -> Graph:
    """Tell each sort that only a limit reads how many records that takes."""
    changed: dict[NodeId, Node] = {}
    for _, position in graph.each(Position):
        if not position.stop or (number := _sort_before(graph, position.source)) is None:
            continue
        shuffle = replace(cast(Shuffle, graph[number]), first=position.stop)
        if position.stop <= FEW_RECORDS:
            shuffle = replace(shuffle, partitions=TaskCount.fixed(1, "only the first few are needed"))
        changed[number] = shuffle
    return graph.replacing(changed)


def _sort_before(graph: Graph, number: NodeId) -> NodeId | None:
    """Return the shuffle of the sort whose records a node only passes on, if nothing else reads those."""
    while len(graph.readers(number)) == 1:
        match node := graph[number]:
            case Reduce(reducer=EachRecord()):
                return node.source
            case Map(mapper=Passing()) | Materialize():
                number = node.source
            case _:
                break
    return None
