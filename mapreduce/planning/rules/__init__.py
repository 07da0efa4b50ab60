"""The rules that rewrite a job's graph. Each is a pure function from a graph to a graph, in its own file."""

from mapreduce.planning.nodes import Graph
from mapreduce.planning.rules.column_types import keep_column_types
from mapreduce.planning.rules.folding import fold_reducers
from mapreduce.planning.rules.fusing import fuse_steps
from mapreduce.planning.rules.lending import lend_unchanged_values
from mapreduce.planning.rules.line_counts import skip_line_counts
from mapreduce.planning.rules.partitions import choose_partitions
from mapreduce.planning.rules.small_outputs import join_small_outputs

RULES = (
    keep_column_types,
    choose_partitions,
    join_small_outputs,
    fuse_steps,
    lend_unchanged_values,
    fold_reducers,
    skip_line_counts,
)


def optimise(graph: Graph) -> Graph:
    """Apply the rules in order."""
    for rule in RULES:
        graph = rule(graph)
    return graph
