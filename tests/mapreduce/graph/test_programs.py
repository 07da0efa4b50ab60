import operator
import random
from collections import Counter

import pytest

from mapreduce import Items, JobFailed, mapreduce
from mapreduce.graph import AdjacencyList, EdgeList, GraphJob, VertexProgram
from mapreduce.graph.layout import RUN_EDGES
from tests.support.disks import damage_when_read
from tests.support.programs import parts, write

pytestmark = pytest.mark.usefixtures("work")


def program(compute, **members):
    """Every vertex votes to halt after each call."""

    def halting(self, vertex, messages):
        vertex.vote_to_halt()
        return compute(vertex, messages)

    return type("Program", (VertexProgram,), {"compute": halting, **members})()


def run(source, compute, *, options=None, **members):
    if isinstance(source, list):
        source, members = Items(source), {"parse": lambda self, item: item, **members}
    else:
        source = write("graph.txt", source)
    return mapreduce(GraphJob(source, program(compute, **members), **options or {}), cluster="inline")


def describe(vertex, messages):
    vertex.value = vertex.value, list(zip(vertex.edges, vertex.weights, strict=True))


@pytest.fixture(params=[(1, "512MB"), (3, "512MB"), (1, "64kB"), (3, "64kB")], ids=str)
def options(request):
    return dict(zip(("partitions", "memory"), request.param, strict=True))


def test_a_message_wakes_a_halted_vertex_and_no_other():
    def compute(vertex, messages):
        vertex.value = [*(vertex.value or []), vertex.superstep]
        if messages or vertex.id == "a":
            vertex.send_to_neighbours(None)

    result = run("a b\nb c\nd\n", compute)
    assert dict(result) == {"a": [0], "b": [0, 1], "c": [0, 2], "d": [0]}
    assert [result.stats[name] for name in ("supersteps", "vertices", "edges", "messages")] == [3, 4, 2, 2]


def test_a_message_to_an_unknown_id_creates_the_vertex(options):
    def compute(vertex, messages):
        vertex.value = vertex.total_vertices, list(messages)
        if vertex.superstep == 0:
            vertex.send(("new", vertex.id), vertex.id)
        if vertex.superstep == 1:
            vertex.send(vertex.id[1], "hello")

    expected = {1: (4, ["hello"]), "b": (4, ["hello"]), ("new", 1): (2, [1]), ("new", "b"): (2, ["b"])}
    assert dict(run([(1, None, ["b"])], compute, options=options)) == expected


def test_an_aggregate_is_read_in_the_next_superstep_only(options):
    def compute(vertex, messages):
        vertex.value.append((vertex.aggregated("sum", "none"), vertex.aggregated("most")))
        if vertex.superstep == 0:
            vertex.aggregate("sum", vertex.id)
            vertex.aggregate("most", vertex.id)
        if vertex.superstep < 2:
            vertex.send(vertex.id, "wake")

    aggregates, options["checkpoint_every"] = {"sum": operator.add, "most": max}, 1
    result = run([(n, [], []) for n in range(10)], compute, options=options, aggregates=aggregates)
    assert dict(result) == dict.fromkeys(range(10), [("none", None), (45, 9), ("none", None)])  # noqa: RUF024


def test_a_combiner_leaves_one_message_and_shuffles_fewer(options):
    def compute(vertex, messages):
        vertex.value = messages
        if vertex.superstep == 0:
            vertex.send(0, vertex.id)
            vertex.send_to_neighbours(1000)

    result = run(
        [(n, None, [0] * (n < 2)) for n in range(100)], compute, options=options, combine=operator.add
    )
    assert dict(result)[0] == [4950 + 2000]
    assert result.stats["messages_shuffled"] <= 2 + options["partitions"]


@pytest.mark.parametrize("members", [{}, {"combine": operator.iadd}], ids=["plain", "combined in place"])
def test_each_receiver_has_its_own_copy_of_a_message(members):
    def compute(vertex, messages):
        if vertex.superstep == 0:
            vertex.send_to_neighbours(message := [vertex.id])
            message.append("too late")
        for message in messages:
            message.append(vertex.id)
            vertex.value = (vertex.value or []) + [item for item in message if item != vertex.id]

    assert dict(run("a x y\nb x y\n", compute, **members)) == {"a": None, "b": None} | {
        "x": ["a", "b"],
        "y": ["a", "b"],
    }


@pytest.mark.parametrize("one_in", [1, 2, 40])
def test_messages_come_in_one_order_whatever_the_memory_and_the_splits(one_in):
    rng = random.Random(one_in)
    edges = [(rng.randrange(3000), int(4000 * rng.random() ** 3)) for _ in range(5000)]
    text = "".join(f"{source} {target}\n" for source, target in edges)

    def compute(vertex, messages):
        vertex.value = list(messages)
        if vertex.superstep == 0 and vertex.id % one_in == 0:
            vertex.send_to_neighbours(vertex.id)

    def heard(**options):
        return run(text, compute, options={"partitions": 2, **options}, parse=EdgeList(ids=int))

    roomy, tight = heard(), heard(memory="32kB", split_size=9000)
    assert tight.stats["spills"] > roomy.stats["spills"] == 0
    assert list(roomy) == list(tight)
    delivered = Counter((source, target) for target, sources in roomy for source in sources)
    assert delivered == Counter(edge for edge in edges if edge[0] % one_in == 0)


@pytest.mark.parametrize("memory", ["512MB", "256kB"])
def test_a_vertex_may_have_more_edges_in_and_out_than_fit_in_memory(memory):
    leaves = range(3, RUN_EDGES + 1000)

    def compute(vertex, messages):
        if vertex.superstep == 0 and vertex.id < 3:
            vertex.value = vertex.degree, sum(vertex.edges), sum(vertex.weights), vertex.edges[-1]
            vertex.send_to_neighbours(vertex.id)
        elif vertex.superstep == 1:
            vertex.value = sum(messages)
            vertex.send(-1, [vertex.id])
        elif vertex.superstep == 2:
            vertex.value = len(messages), sum(leaf for (leaf,) in messages), messages[-1] in messages[-2:]

    graph = [(0, None, [3]), (1, None, dict.fromkeys(leaves, 2)), (1, None, [4]), (2, None, {5: 7})]
    found = dict(run(graph, compute, options={"memory": memory, "partitions": 2}))
    assert found == dict.fromkeys(leaves, 1) | {
        0: (1, 3, 1, 3),
        1: (len(leaves) + 1, sum(leaves) + 4, 2 * len(leaves) + 1, 4),
        2: (1, 5, 7, 5),
        4: 2,
        5: 3,
        -1: (len(leaves), sum(leaves), True),
    }


def test_saying_two_things_to_the_neighbours_delivers_both():
    def compute(vertex, messages):
        vertex.value = messages
        for message in (0, b"two") if vertex.superstep == 0 else ():
            vertex.send_to_neighbours(message)

    assert dict(run("a b\n", compute))["b"] == [0, b"two"]


@pytest.mark.parametrize("members", [{}, {"combine": operator.iadd}], ids=["plain", "combined in place"])
def test_a_message_too_large_to_broadcast_is_still_a_copy_for_each_receiver(members):
    def compute(vertex, messages):
        if vertex.superstep == 0:
            vertex.send_to_neighbours(message := list(range(1000)))
            message.clear()
        for message in messages:
            vertex.value = (vertex.value or 0) + len(message)
            message.clear()

    assert dict(run("a x y\nb x\n", compute, **members)) == {"a": None, "b": None, "x": 2000, "y": 1000}


def test_a_small_message_of_any_type_is_shuffled_once_for_each_partition():
    def compute(vertex, messages):
        vertex.value = messages
        if vertex.superstep == 0:
            vertex.send_to_neighbours({"from": vertex.id})

    result = run([(0, None, range(1, 50))], compute, options={"partitions": 2})
    assert dict(result) == {0: []} | {leaf: [{"from": 0}] for leaf in range(1, 50)}
    assert (result.stats["messages"], result.stats["messages_shuffled"]) == (49, 2)


def test_combined_floats_are_the_same_whatever_the_memory(monkeypatch):
    monkeypatch.setattr("mapreduce.graph.outbox.BATCH_BYTES", 3000)

    def compute(vertex, messages):
        vertex.value = messages
        for to in range(5) if vertex.superstep == 0 else ():
            vertex.send(to, random.Random(vertex.id + to).random())

    graph = [(n, None, []) for n in range(1000)]
    roomy, tight = (
        run(graph, compute, options={"memory": memory}, combine=operator.add) for memory in ("512MB", "4kB")
    )
    assert 5 < roomy.stats["messages_shuffled"] < 5000
    assert list(roomy) == list(tight)


@pytest.mark.parametrize("memory", ["512MB", "256kB"])
def test_a_hub_hears_every_broadcast_in_order(memory):
    def compute(vertex, messages):
        if vertex.superstep == 0:
            vertex.send_to_neighbours(vertex.id)
        else:
            vertex.value = list(messages) == list(range(3000)), type(messages) is list

    result = run([(n, None, [0]) for n in range(3000)], compute, options={"memory": memory})
    assert dict(result)[0] == (True, memory == "512MB")


def test_a_superstep_runs_again_if_the_edges_of_a_hub_are_damaged_on_disk(monkeypatch):
    def compute(vertex, _):
        vertex.value = sum(vertex.edges), sum(vertex.weights)
        vertex.vote_to_halt()

    damaged = damage_when_read(monkeypatch, "pages-")
    assert dict(run([(1, None, [1] * (RUN_EDGES + 1))], compute)) == {1: (RUN_EDGES + 1, RUN_EDGES + 1)}
    assert damaged


def test_the_edges_of_a_hub_cannot_be_changed():
    with pytest.raises(JobFailed, match=r"(?s)at vertex 0\n.*edges cannot be changed"):
        run([(0, None, [0] * (RUN_EDGES + 1))], lambda vertex, _: vertex.edges.append(1))


def test_counters_side_files_and_output_work():
    class Named(VertexProgram):
        def setup(self):
            self.prefix = self.context.file("prefix.txt").read_text()

        def compute(self, vertex, messages):
            self.context.count("calls")
            if vertex.superstep == 4:
                vertex.vote_to_halt()

        def output(self, vertex_id, value):
            return self.prefix + vertex_id

    job = GraphJob(write("g", "b a\n"), Named(), "out", files=[write("prefix.txt", "x")], checkpoint_every=2)
    assert mapreduce(job, cluster="inline").counters == {"calls": 10}
    assert parts("out") == {"part-00000": b"a\txa\nb\txb\n"}


def test_a_graph_with_no_vertices_gives_an_empty_output():
    assert dict(run("# nothing\n", describe)) == {}


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (
            EdgeList(),
            "\ufeff# SNAP\r\n#From\tTo\r\n\r\na\tb # why\r\na\ta\r\n",
            {"a": [("b", 1), ("a", 1)], "b": []},
        ),
        (
            EdgeList(weight=float, separator=","),
            "a, b,2\na,b,\nc,,\n",
            {"a": [("b", 2), ("b", 1)], "b": [], "c": []},
        ),
        (EdgeList(separator=","), '"x, y",z\n', {"x, y": [("z", 1)], "z": []}),
        (
            EdgeList(),
            '"New York"\t"the ""5"" # 1" #\twhy\n',
            {"New York": [('the "5" # 1', 1)], 'the "5" # 1': []},
        ),
        (
            AdjacencyList(),
            '% sym unweighted\n%20 5" 6"\n',
            {"%20": [('5"', 1), ('6"', 1)], '5"': [], '6"': []},
        ),
        (EdgeList(separator="\t"), 'Paris, France\n"1,2"\n', {"Paris, France": [], "1,2": []}),
        (
            AdjacencyList(),
            '1 1 "0.5"\n0.5 1 0.5\n',
            {"1": [("1", 1), ("0.5", 1)], "0.5": [("1", 1), ("0.5", 1)]},
        ),
        (EdgeList(ids=int, directed=False), "1 2\n2 2\n", {1: [(2, 1)], 2: [(1, 1), (2, 1)]}),
        (
            AdjacencyList(separator="\t"),
            "x, y\tC#\nx, y\tz\n",
            {"x, y": [("C#", 1), ("z", 1)], "C#": [], "z": []},
        ),
    ],
)
def test_the_built_in_formats_read_files_as_they_are_saved(parse, text, expected):
    assert dict(run(text, describe, parse=parse)) == {key: (None, edges) for key, edges in expected.items()}


@pytest.mark.parametrize(
    ("parse", "line", "cause"),
    [
        (AdjacencyList(), "1,2", "separator"),
        (AdjacencyList(), "1: 2 3", "separator"),
        (AdjacencyList(), "1 2 0.5", "0.5 reads as a weight"),
        (AdjacencyList(), "1 2 1700000000 0.5", "0.5 reads as a weight"),
        (AdjacencyList(), "1 2 1e+05", "reads as a weight"),
        (AdjacencyList(separator=","), "a,b,1e-05,1700000000", "reads as a weight"),
        (AdjacencyList(), "1 2 {'weight': 3}", "reads as a weight"),
        (AdjacencyList(value=int), "1", "expected a value"),
        (EdgeList(), "1 2 3", "weight="),
        (EdgeList(separator=","), "Source,Target", "header"),
        (staticmethod(lambda line: ("a", 0, [("b", 2)]) if line else None), "x", "dict of id to weight"),
        (EdgeList(separator=","), "sep=,", "header"),
        (EdgeList(separator=","), "1;2", "divided by ';'"),
        (EdgeList(separator=","), "1\t2", "seems to be divided"),
        (AdjacencyList(separator="\t"), "1,2", "divided by ','"),
        (EdgeList(separator=","), '1,"2', "must end on its line"),
        (AdjacencyList(), "%%MatrixMarket matrix coordinate", "line of sizes"),
        (EdgeList(separator=","), "1,,2", "field 2 is empty"),
        (staticmethod(lambda line: ("a", ["b"]) if line else None), "x", r"expected \(id, value, edges\)"),
        (staticmethod(lambda line: ("a", 0, "bc") if line else None), "x", "expected edges"),
        (staticmethod(lambda line: ("a", 0, [["b"]]) if line else None), "x", "cannot be an id"),
        (staticmethod(lambda line: (float("nan"), 0, []) if line else None), "x", "NaN"),
    ],
)
def test_a_bad_line_is_named_and_can_be_skipped(parse, line, cause):
    with pytest.raises(JobFailed, match=f"(?s)graph.txt line 2.*{cause}"):
        run(f"\n{line}\n", describe, parse=parse)
    assert run(f"\n{line}\n", describe, parse=parse, options={"skip_bad_records": 1}).stats["skipped_records"]


def test_two_values_for_one_vertex_are_refused():
    with pytest.raises(JobFailed, match=r"vertex 'a'\n.*two values: 1 and 2"):
        run("a 1\na 1 b\na 2\n", describe, parse=AdjacencyList(value=int))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda vertex: 1 / 0, "ZeroDivisionError"),
        (lambda vertex: next(iter([])), "StopIteration"),
        (lambda vertex: vertex.send(["c"], 1), "cannot be an id"),
        (lambda vertex: vertex.send("a", (n for n in "")), "cannot be pickled"),
        (lambda vertex: vertex.aggregate("typo", 1), "no aggregate 'typo'"),
        (lambda vertex: vertex.aggregated("typo"), "no aggregate 'typo'"),
        (lambda vertex: vertex.edges.append("c"), "append"),
        (lambda vertex: setattr(vertex, "value", (n for n in "")), "cannot be pickled"),
        (lambda vertex: 5, "set vertex.value"),
    ],
)
def test_an_error_names_the_superstep_and_the_vertex_and_none_of_our_frames(fault, cause):
    def compute(vertex, messages):
        return fault(vertex) if messages else vertex.send_to_neighbours(1)

    with pytest.raises(
        JobFailed, match=f"(?s)^Job failed in superstep 1, at vertex 'b'\n.*{cause}"
    ) as failed:
        run("a b\n", compute)
    assert all("test_programs.py" in line for line in str(failed.value).split("\n") if "  File " in line)


def test_a_value_that_cannot_be_written_names_its_vertex():
    with pytest.raises(JobFailed, match="in output, at vertex 'a'"):
        run([("a", object(), [])], lambda *_: None, options={"output_folder": "out"})


def test_a_job_that_cannot_be_right_is_refused_before_it_runs():
    class Yielding(VertexProgram):
        def compute(self, vertex, messages):
            yield "a", 1

    for given, cause in ((Yielding, "not a class"), (Yielding(), "yield"), (VertexProgram(), "no compute")):
        with pytest.raises(TypeError, match=cause):
            GraphJob("graph.txt", given)
    with pytest.raises(TypeError, match="setup"):
        GraphJob("graph.txt", program(describe, setup=lambda self: (yield)))

    async def compute(self, vertex, messages):
        pass

    with pytest.raises(TypeError, match="async"):
        GraphJob("graph.txt", type("Program", (VertexProgram,), {"compute": compute})())
    with pytest.raises(ValueError, match="max_supersteps"):
        GraphJob("graph.txt", program(describe), max_supersteps=0)


@pytest.mark.parametrize("header", ["from to", "node_1 node_2", "SourceID TargetID", "id neighbours"])
def test_a_header_is_not_taken_for_an_edge(work, header):
    class Halting(VertexProgram):
        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    with pytest.raises(JobFailed, match=r"(?s)line 1.*reads as a header"):
        mapreduce(GraphJob(write("in", f"{header}\n1 2\n"), Halting()), "inline")
    assert len(list(mapreduce(GraphJob(write("in", f"\n{header}\n1 2\n"), Halting()), "inline"))) == 4
