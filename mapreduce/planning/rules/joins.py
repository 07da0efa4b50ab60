"""Has a join's tasks fetch only their own matches, unless the other side is so small that all can take it.

A join needs no `Match` to be right. Without one its left side need not be stored, and each task takes the
whole other side, on disk if need be. With one, the choice is made once that side has been measured.
"""

from typing import cast

from msgspec.structs import replace

from mapreduce.formats.base.reader import LineReader
from mapreduce.planning.nodes import Graph, Index, Map, Match, Node, NodeId, Scan
from mapreduce.planning.partition_counts import default_partitions
from mapreduce.tasks.joins.probes import Probe

# These guess how many times larger than its files a side's table may be.
GROWTH_OF_TEXT, GROWTH_OF_OTHERS = 8, 64
LEAST_BUCKETS = 8
# A bucket holds so many of a shuffle's partitions, since each writes a block for every round of every task.
PARTITIONS_PER_BUCKET = 4


def match_large_sides(graph: Graph) -> Graph:
    """Put a `Match` before each join whose other side may not fit in a task."""
    changed: dict[NodeId, Node] = {}
    before_loops = graph.before_loops()
    for number, node in graph.each(Map):
        if not isinstance(node.mapper, Probe):
            continue
        index, most_bytes = node.step.sides[node.mapper.other], node.step.budget_bytes // 4
        if _guessed_bytes(graph, index) <= most_bytes:
            continue
        least_bytes = 0 if number in before_loops else most_bytes
        changed[node.source] = Match(node.step, graph[node.source].sources, index, least_bytes)
        buckets = max(LEAST_BUCKETS, default_partitions(node.step.input_bytes // PARTITIONS_PER_BUCKET))
        changed[index] = replace(cast(Index, graph[index]), buckets=buckets)
    return graph.replacing(changed)


def _guessed_bytes(graph: Graph, index: NodeId) -> int:
    inputs = [node.input for number in graph.leading_to([index]) if isinstance(node := graph[number], Scan)]
    return sum(
        each.size_bytes * (GROWTH_OF_TEXT if isinstance(each.feed.reader, LineReader) else GROWTH_OF_OTHERS)
        for each in inputs
    )
