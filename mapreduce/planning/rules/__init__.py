"""The rules that rewrite a job's graph. Each is a pure function from a graph to a graph, in its own file."""

from mapreduce.planning.nodes import Graph
from mapreduce.planning.rules.column_types import keep_column_types
from mapreduce.planning.rules.composing import compose_operations
from mapreduce.planning.rules.fields import prune_fields
from mapreduce.planning.rules.first_records import keep_first_of_sorts
from mapreduce.planning.rules.folders import skip_folders
from mapreduce.planning.rules.folding import fold_reducers
from mapreduce.planning.rules.fusing import fuse_steps
from mapreduce.planning.rules.idle_maps import drop_idle_maps
from mapreduce.planning.rules.joins import match_large_sides
from mapreduce.planning.rules.lending import lend_unchanged_values
from mapreduce.planning.rules.line_counts import skip_line_counts
from mapreduce.planning.rules.partitions import choose_partitions
from mapreduce.planning.rules.small_outputs import join_small_outputs

RULES = (
    prune_fields,
    skip_folders,
    keep_first_of_sorts,
    match_large_sides,
    keep_column_types,
    choose_partitions,
    join_small_outputs,
    fuse_steps,
    drop_idle_maps,
    lend_unchanged_values,
    fold_reducers,
    skip_line_counts,
    compose_operations,
)


def optimise(graph: Graph) -> Graph:
    """Apply the rules in order."""
    for rule in RULES:
        graph = rule(graph)
    return graph
