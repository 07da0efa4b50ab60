"""Partitions follow what is emitted, and a small output is one part."""

from pathlib import Path

import pytest

from mapreduce import Items, Mapper, MapReduce, Reducer, Sorted, explain, mapreduce, submit
from mapreduce.formats import Csv, JsonLines, Text, Writer
from mapreduce.graph import Components, GraphJob
from mapreduce.reducers import Sum
from tests.support.jobs import add, collect, run, words
from tests.support.programs import parts, write

pytestmark = pytest.mark.usefixtures("work")
LINES = 5000


@pytest.fixture
def large():
    """Write 5 MB, which is enough for several partitions."""
    write("in", "".join(f"w{number % 700} {'x' * 1000}\n" for number in range(LINES)))


def reduce_tasks(step, cluster=None, **options):
    job = submit(step, cluster, quiet=True, **options)
    job.wait()
    return [stage.tasks for stage in job.status().stages if stage.kind == "reduce"]


def first_words(_, line):
    return [(line.split()[0], 1)]


def test_a_small_input_that_emits_much_gets_the_same_partitions_on_any_engine(shared_cluster):
    def job(size):
        return MapReduce(
            Items(range(40)), lambda number, _: [(number, "x" * size)], lambda _, texts: len(texts)
        )

    assert reduce_tasks(job(500_000), "inline") == [1]
    assert reduce_tasks(job(1 << 20), "inline") == reduce_tasks(job(1 << 20), shared_cluster.token) == [16]


def test_a_large_input_that_emits_little_gets_few_partitions():
    write("in", ("x" * (1 << 20) + "\n") * 40)
    assert reduce_tasks(MapReduce("in", lambda number, line: [(number, line)], lambda *_: 0), "inline") == [
        16
    ]
    assert reduce_tasks(MapReduce("in", lambda number, _: [(number, 1)], add), "inline") == [8]


@pytest.mark.parametrize("partitioner", [None, Sorted()])
def test_partitions_that_were_chosen_are_those_that_could_have_been_given(large, partitioner):
    def job(**options):
        return MapReduce("in", lambda n, line: [(n, line * 3)], collect, partitioner=partitioner, **options)

    assert reduce_tasks(job(), slots=3) == [8]
    assert list(mapreduce(job(), slots=3)) == list(mapreduce(job(partitions=8), "inline"))


def test_a_reducer_that_tears_down_sees_all_keys_of_a_small_input_however_much_is_emitted():
    class Counting(Reducer):
        def setup(self):
            self.keys = 0

        def reduce(self, key, values):
            self.keys += 1

        def teardown(self):
            yield "keys", self.keys

    assert list(run(Items(range(40)), lambda n, _: [(n, "x" * (1 << 20))], Counting())) == [("keys", 40)]


def test_the_input_decides_where_what_is_emitted_depends_on_the_splits(large):
    class Buffering(Mapper):
        def teardown(self):
            yield "end", 1

    assert "into 4 partitions, since what its mapper emits" in explain(MapReduce("in", Buffering(), add))


def rekeyed(word, counts):
    yield None, {"word": word}
    yield None, {"word": f"{word} has {len(counts)}"}


@pytest.mark.parametrize(
    "options",
    [
        {"reducer": add},
        {"reducer": Sum(), "sort_key": len, "writer": JsonLines(compression="gzip")},
        {"reducer": rekeyed, "writer": Csv(key=None)},
        {"reducer": add, "partitioner": Sorted()},
        {"reducer": add, "writer": Csv(partition_by="value")},
        {},
    ],
    ids=["summed", "sort key", "other keys", "sorted", "folders", "no reducer"],
)
def test_a_small_output_of_a_large_input_is_what_one_task_would_have_written(large, options):
    mapreduce(MapReduce("in", first_words, output_folder="one", partitions=1, **options), "inline")
    result = mapreduce(MapReduce("in", first_words, output_folder="out", **options), slots=2)
    assert contents("out") == contents("one")
    assert result.stats["output_bytes"] == sum(map(len, contents("out").values()))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("part-*")}


def test_a_later_steps_small_output_is_one_part(large):
    counts = MapReduce("in", first_words, Sum())
    result = mapreduce(MapReduce(counts, lambda word, n: [(n, word)], lambda _, found: len(found), "out"))
    assert (len(result.files), parts("out")) == (1, {"part-00000": b"7\t600\n8\t100\n"})


def test_a_graphs_small_output_is_one_part():
    write("edges", "".join(f"{number % 50} {number % 7}{' ' * 1000}\n" for number in range(LINES)))
    mapreduce(GraphJob("edges", Components(), "one", partitions=1), "inline")
    mapreduce(GraphJob("edges", Components(), "out"), "inline")
    assert parts("out") == parts("one")


def test_a_large_output_keeps_its_parts_and_so_do_given_partitions(large):
    assert len(run("in", lambda n, line: [(n, line * 2)], collect, "large").files) == 8
    assert len(run("in", first_words, add, "given", partitions=5).files) == 5


def test_the_small_parts_beside_a_large_one_are_joined_in_order(large):
    def uneven(number, line):
        return [(number, line * 4000 if number == LINES // 2 else "")] if number % 100 == 0 else []

    run("in", uneven, None, "out", split_size="500kB")
    assert list(parts("out")) == ["part-00000", "part-00001", "part-00002"]
    keys = [int(line.split(b"\t")[0]) for line in b"".join(parts("out").values()).splitlines()]
    assert keys == list(range(100, LINES + 1, 100))


def test_parts_stay_as_they_are_if_their_pairs_cannot_be_written_again(large):
    class Unloadable(str):
        def __reduce__(self):
            return int, ("x",)

    class Own(Writer):
        def write(self, pairs, stream):
            stream.write(b"%d\n" % len(list(pairs)))

    assert len(run("in", first_words, lambda word, _: Unloadable(word), "text", writer=Text()).files) == 4
    assert len(b"".join(parts("text").values()).splitlines()) == 700
    assert len(run("in", words, add, "own", writer=Own()).files) > 1
