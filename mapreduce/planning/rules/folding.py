"""Folds a key's values on the map side, for a reducer that only sums, counts or takes extremes of them.

That is exactly the same only for integers. A sum of floats depends on their order, and an extreme does with a
NaN or a negative zero.
"""

from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from mapreduce.config import BatchMapper, Mapper, Sorted, TableMapper, overrides
from mapreduce.planning.nodes import Graph, Map, Node, NodeId, Reduce, Shuffle
from mapreduce.tasks.calling.process_setup import has_process_setup

if TYPE_CHECKING:
    from mapreduce.analysis.summaries import Use

LEAST_INPUT_BYTES = 1 << 20  # With less, looking at the code would take longer than folding saves.


def fold_reducers(graph: Graph) -> Graph:
    """Give each shuffle the folds that its reducer allows."""
    changed: dict[NodeId, Node] = {}
    for _, reduce in graph.each(Reduce):
        shuffle = cast(Shuffle, graph[reduce.source])
        is_large = shuffle.step.input_bytes >= LEAST_INPUT_BYTES
        if graph.may_compile and is_large and (uses := _uses(graph, shuffle, reduce)):
            from mapreduce.tasks.operators.summaries import Summary

            changed[reduce.source] = replace(shuffle, combiner=None, folded=Summary(uses))
    return graph.replacing(changed)


def _uses(graph: Graph, shuffle: Shuffle, reduce: Reduce) -> "frozenset[Use] | None":
    """Return what a reducer asks of its values, if folds can certainly answer that."""
    from mapreduce.analysis.integers import emits_integers
    from mapreduce.analysis.summaries import Use, only_gives, uses_of_values

    if shuffle.folded or reduce.sort_values or isinstance(shuffle.partitioner, Sorted):
        return None
    # The analysis sees the objects as they are now, and not what setting them up would make of them.
    if has_process_setup(reduce.reducer) or reduce.sees_partitions:
        return None
    mappers = [cast(Map, graph[number]).mapper for number in graph.maps_of(shuffle.source)]
    if not (mappers and all(map(_emits_only_by_map, mappers))):
        return None
    uses = uses_of_values(reduce.reducer.reduce)
    if not (uses and all(emits_integers(mapper.map) for mapper in mappers)):
        return None
    if not (combiner := shuffle.combiner):
        return uses
    # A combiner that only does what the fold does need not run.
    if any(overrides(combiner, method) for method in ("setup_process", "setup", "teardown")):
        return None
    is_the_fold = any(
        uses == {use} and only_gives(combiner.reduce, use) for use in (Use.SUM, Use.MIN, Use.MAX)
    )
    return uses if is_the_fold else None


def _emits_only_by_map(mapper: Mapper) -> bool:
    if isinstance(mapper, BatchMapper | TableMapper) or has_process_setup(mapper):
        return False
    return not (overrides(mapper, "groupby") or overrides(mapper, "teardown"))
