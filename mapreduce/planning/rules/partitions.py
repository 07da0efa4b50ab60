"""Chooses each shuffle's partitions, from the bytes that its mappers emit wherever that is safe.

The number must be the same on every engine and with any slots. So the bytes are counted before any combiner,
and where even that count could depend on the splits, the size of the input decides instead.
"""

from collections.abc import Callable
from typing import cast

from msgspec.structs import replace

from mapreduce.config import BatchMapper, Mapper, Sorted, TableMapper, overrides
from mapreduce.planning.nodes import Graph, Iterate, Map, Node, NodeId, Reduce, Shuffle
from mapreduce.planning.partition_counts import ONE_PART_BYTES, combined_partitions, default_partitions
from mapreduce.planning.reuse import CACHED_PARTITIONS
from mapreduce.planning.task_counts import TaskCount

GROWN_BYTES = 32 << 20  # A small input has one partition, unless it emits more than this.
LEAST_PARTITIONS = 8  # for a large input that emits little, since its reducer may be slow
LEAST_BUCKETS, USUAL_BUCKETS = 16, 64
_POWERS_OF_TWO = [1 << power for power in range(22, 46)]  # the sizes past which a default can change


def choose_partitions(graph: Graph) -> Graph:
    """Give partitions to each shuffle that the user has given none."""
    before_loops, follow_splits = graph.before_loops(), _following_splits(graph)
    chosen: dict[NodeId, Node] = {}
    for number, shuffle in graph.each(Shuffle):
        if shuffle.partitions:
            continue
        for_bytes = combined_partitions if shuffle.combiner or shuffle.folded else default_partitions
        estimate = for_bytes(shuffle.step.input_bytes)
        if shuffle.step.is_cached:
            partitions = TaskCount.fixed(CACHED_PARTITIONS, "a new file must not change a cached task")
        elif number in before_loops:
            # The steps that find a graph seldom emit as much as they read.
            fewer = combined_partitions(shuffle.step.input_bytes)
            partitions = TaskCount.fixed(fewer, "a graph's checkpoint must know its stages")
        elif shuffle.source in follow_splits:
            partitions = TaskCount.fixed(estimate, "what its mapper emits may depend on the splits")
        elif shuffle.step.input_bytes <= ONE_PART_BYTES and _is_best_whole(shuffle, graph, number):
            partitions = TaskCount.fixed(1, "the input is small")
        else:
            partitions = by_emitted_bytes(for_bytes, shuffle.step.input_bytes)
        chosen[number] = replace(shuffle, partitions=partitions)
    return graph.replacing(chosen)


def by_emitted_bytes(for_bytes: Callable[[int], int], input_bytes: int) -> TaskCount:
    """Return partitions that follow what is emitted, within limits that the size of the input sets.

    Map tasks must divide their pairs for the most that there may be, so that number is not far above the
    default for the input's size. All are powers of two, so any smaller number joins neighbouring buckets.
    """
    estimate = default_partitions(input_bytes)
    least = min(for_bytes(input_bytes), LEAST_PARTITIONS)
    most = max(estimate, LEAST_BUCKETS, min(8 * estimate, USUAL_BUCKETS))
    counts = [(0, least)]
    for size_bytes in _POWERS_OF_TWO:
        count = min(for_bytes(size_bytes + 1), most)
        if count > counts[-1][1] and (input_bytes > ONE_PART_BYTES or size_bytes >= GROWN_BYTES):
            counts.append((size_bytes + 1, count))
    return TaskCount(tuple(counts))


def _is_best_whole(shuffle: Shuffle, graph: Graph, number: NodeId) -> bool:
    """Return whether a small input should have one partition, however much it emits.

    A reducer that sets up or tears down may count on seeing every key, and a sort would have to sample.
    """
    (reader,) = graph.readers(number)
    return isinstance(shuffle.partitioner, Sorted) or cast(Reduce, graph[reader]).sees_partitions


def _following_splits(graph: Graph) -> set[NodeId]:
    """Return the nodes that may give other pairs when the input is divided in another way."""
    found: set[NodeId] = set()
    for number, node in enumerate(graph.nodes):
        emits_by_split = isinstance(node, Map) and _may_aggregate(node.mapper)
        if emits_by_split or (not isinstance(node, Reduce | Iterate) and found.intersection(node.sources)):
            found.add(number)
    return found


def _may_aggregate(mapper: Mapper) -> bool:
    """Return whether a mapper gets many records or pairs at once, and so may emit a partial sum of them."""
    takes_many = isinstance(mapper, BatchMapper | TableMapper) or overrides(mapper, "groupby")
    return takes_many or overrides(mapper, "teardown")
