import math
import random
import runpy

import networkx as nx
import pytest
from networkx.algorithms.link_analysis.pagerank_alg import _pagerank_python  # nx.pagerank needs SciPy

from mapreduce import JobFailed, mapreduce
from mapreduce.graph import GraphJob
from tests.support.programs import ROOT, python, rows, write

CHAIN = "".join(f"v{n:02} v{n + 1:02}\n" for n in range(39)) + "lone\n"


def example(name, program):
    return runpy.run_path(ROOT / "examples" / f"{name}.py")[program]


def run(program, text, **options):
    return mapreduce(GraphJob(write("graph.txt", text), program, **options), cluster="inline")


def random_graph(seed, edges):
    return nx.relabel_nodes(nx.gnm_random_graph(60, edges, seed=seed, directed=True), str)


def adjacency(graph):
    """Leaves out the vertices that are only targets."""
    listed = [vertex for vertex in graph if graph.out_degree(vertex) or not graph.in_degree(vertex)]
    return "".join(" ".join([vertex, *graph[vertex]]) + "\n" for vertex in listed)


@pytest.fixture(params=[(1, 1), (2, 3)], ids=["1 partition", "3 partitions"])
def case(request, work):
    return request.param


def test_pagerank_agrees_with_networkx(case):
    seed, partitions = case
    graph = random_graph(seed, 150)
    found = dict(run(example("pagerank", "PageRank")(), adjacency(graph), partitions=partitions))
    assert found == pytest.approx(_pagerank_python(graph, tol=1e-12, max_iter=500), abs=1e-7)


def test_components_agree_with_networkx(case):
    seed, partitions = case
    graph = random_graph(seed, 45)
    found = dict(run(example("components", "Components")(), adjacency(graph), partitions=partitions))
    assert found == {vertex: min(some) for some in nx.weakly_connected_components(graph) for vertex in some}


def test_shortest_paths_agree_with_networkx(case):
    seed, partitions = case
    graph, rng = random_graph(seed, 150), random.Random(seed)
    nx.set_edge_attributes(graph, {edge: rng.randrange(20) for edge in graph.edges}, "weight")
    text = "\n".join(["# From To Weight", *nx.generate_edgelist(graph, data=["weight"]), *nx.isolates(graph)])
    found = dict(run(example("shortest_paths", "ShortestPaths")("7"), text, partitions=partitions))
    assert found == dict.fromkeys(graph, math.inf) | nx.single_source_dijkstra_path_length(graph, "7")


def test_the_highest_value_reaches_all_that_it_has_a_path_to(case):
    seed, partitions = case
    graph, rng = random_graph(seed, 80), random.Random(seed)
    values = {vertex: rng.randrange(-500, 500) for vertex in graph}
    text = "".join(" ".join([vertex, str(values[vertex]), *graph[vertex]]) + "\n" for vertex in graph)
    found = dict(run(example("highest", "Highest")(), text, partitions=partitions))
    assert found == {v: max(values[other] for other in nx.ancestors(graph, v) | {v}) for v in graph}


def test_a_chain_and_a_lone_vertex_halt_by_themselves_as_two_components(work):
    result = run(example("components", "Components")(), CHAIN)
    assert dict(result) == {f"v{n:02}": "v00" for n in range(40)} | {"lone": "lone"}
    assert (result.stats["converged"], result.stats["vertices"], result.notes) == (1, 41, ())


def test_reaching_the_superstep_limit_is_said_loudly(work, capsys):
    result = run(example("components", "Components")(), CHAIN, output_folder="out", max_supersteps=5)
    assert (result.stats["converged"], result.stats["supersteps"]) == (0, 5)
    for told in (result.notes[0], capsys.readouterr().err, (work / "out/_SUCCESS").read_text()):
        assert "did not converge" in told


def test_a_start_that_is_not_in_the_graph_is_an_error(work):
    with pytest.raises(JobFailed, match="no vertex 'z'"):
        run(example("shortest_paths", "ShortestPaths")("z"), "a b\n")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        # b has no line, and so no edges out: a = 0.075 + 0.425 b, and a + b = 1.
        ("pagerank", "a b\n", {"a": 0.5 / 1.425, "b": 1 - 0.5 / 1.425}),
        ("highest", "a 3 b\nb 10 c\nc 2 b d\n", {"a": 3, "b": 10, "c": 10, "d": 10}),
        ("components", "2 1\n3 2\n4\n", {"1": 1, "2": 1, "3": 1, "4": 4}),
        ("shortest_paths", "a b 5\na c\nc b 2.5\nd a\n", {"a": 0, "b": 3.5, "c": 1, "d": math.inf}),
    ],
)
def test_an_example_runs_from_the_shell(work, name, text, expected):
    python(ROOT / "examples" / f"{name}.py", write("graph.txt", text), "out")
    assert {vertex: float(value) for vertex, value in rows("out")} == pytest.approx(expected, abs=1e-7)
