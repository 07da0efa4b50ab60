import math
import random

import pytest

from mapreduce import Items, JobFailed, Mapper, MapReduce, mapreduce
from mapreduce.graph import Components, GraphJob, PageRank, ShortestPaths, VertexProgram
from tests.support.jobs import add, as_pair, collect, run
from tests.support.programs import rows

CHAIN = [(n + 1, n) for n in range(5)] + [(9, None)]
ROOTS = dict.fromkeys(range(6), 0) | {9: 9}


def step(pairs):
    return MapReduce(Items(pairs), as_pair)


def inline(job):
    return mapreduce(job, cluster="inline")


def test_a_graph_reads_a_step_and_a_step_reads_it(work, engine):
    graph = GraphJob(step(CHAIN), Components(), "roots", checkpoint_every=4)
    result = run(graph, lambda vertex, root: [(root, 1)], add, cluster=engine)
    assert dict(result) == {0: 6, 9: 1}
    assert rows("roots") == [(str(vertex), str(root)) for vertex, root in ROOTS.items()]
    assert (result.stats["converged"], result.stats["checkpoints"], result.stats["vertices"]) == (1, 1, 7)


@pytest.mark.parametrize(
    ("pairs", "distances"),
    [
        ([("a", "b"), ("b", ["c", "d"]), ("c", {"e"}), ("z", None)], [0, 1, 2, 2, 3, math.inf]),
        ([((0, 0), (0, 1)), ((0, 1), {(1, 1): 2.5})], [0, 1, 3.5]),
    ],
)
def test_a_pair_is_an_edge_or_several(pairs, distances):
    assert [distance for _, distance in inline(GraphJob(step(pairs), ShortestPaths()))] == distances


def test_parse_gets_each_pair_and_components_needs_edges_one_way_only():
    program = Components(parse=lambda pair: (pair[1][0], None, pair[1][1:]))
    assert dict(inline(GraphJob(step([("band", [3, 2]), ("band", [2, 1])]), program))) == {1: 1, 2: 1, 3: 1}


def test_checkpoints_keep_the_earlier_steps_that_later_ones_read(work):
    class Drawing(Mapper):
        def map(self, _, edge):
            self.context.count("draws")
            return [(edge[0], (edge[1], random.random()))]

    class Labelled(Components):
        def output(self, vertex, root):
            return root, self.context.side("drawn").get(vertex)

    drawn = MapReduce(Items(CHAIN), Drawing(), partitions=2, split_size=1)
    edges = MapReduce(drawn, lambda source, value: [(source, value[0])])
    graph = GraphJob(edges, Labelled(), side={"drawn": drawn}, checkpoint_every=1, partitions=2)
    joined, aside = inline([MapReduce({graph: None, drawn: None}, reducer=collect), step([(1, 2)])])
    assert all(values[0] == (ROOTS[vertex], values[1]) for vertex, values in joined if vertex)
    assert (len(list(joined)), list(aside), joined.counters) == (7, [(1, 2)], {"draws": 6})
    assert joined.stats["checkpoints"] > 3


def test_a_job_may_have_several_graphs_in_line_or_side_by_side(work):
    roots = GraphJob(step(CHAIN), Components(), checkpoint_every=2)
    ranks = GraphJob(roots, PageRank(), checkpoint_every=2, max_supersteps=3, name="ranks")
    apart = GraphJob(step(CHAIN), ShortestPaths(5), "distances", checkpoint_every=2)
    results = inline([apart, roots, ranks, GraphJob(step([]), Components())])
    assert rows("distances")[0] == ("0", "5") and dict(results[1]) == ROOTS and list(results[3]) == []
    assert sum(dict(results[2]).values()) == pytest.approx(1)
    assert results[0].stats["converged"] == 0
    assert [note[:40] for note in results[0].notes] == ['WARNING: step "ranks" did not converge. ']


def test_a_step_after_a_graph_that_fails_leaves_nothing(work):
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        run(GraphJob(step(CHAIN), Components(), "roots", checkpoint_every=1), lambda *_: 1 / 0)
    assert list(work.iterdir()) == []


def test_the_warning_of_a_graph_comes_before_a_thousand_other_notes():
    class Endless(VertexProgram):
        def compute(self, vertex, messages):
            pass

    edges = MapReduce(Items([(1, 2), *range(1100)]), lambda _, edge: [tuple(edge)], skip_bad_records=1100)
    assert "did not converge" in inline(GraphJob(edges, Endless(), max_supersteps=1)).notes[0]
