"""Built-in reducers together with a job's other options."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from mapreduce import BatchMapper, Items, MapReduce, Sorted, TableMapper
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Aggregate, Count, Distinct, Max, Mean, Sum, Top
from tests.support.jobs import add, as_pair, collect, failure, group, run, words
from tests.support.programs import write

PAIRS = [("b", 1), ("ab", 5), ("b", 2), ("aa", 4)]


def test_a_chain_gives_the_top_of_the_counts():
    counts = MapReduce(Items(["a b a", "c a b"]), words, Sum(), partitions=3)
    assert dict(run(counts, lambda word, n: [("top", (n, word))], Top(2))) == {"top": [(3, "a"), (2, "b")]}


def test_a_join_folds_the_values_of_all_its_inputs():
    inputs = {Items(PAIRS): as_pair, MapReduce(Items(["b c"]), words): None}
    assert dict(run(inputs, reducer=Sum())) == {"aa": 4, "ab": 5, "b": 4, "c": 1}


def test_keys_follow_the_sorting_options():
    options = {"partitioner": Sorted(), "partitions": 2, "sort_values": True}
    assert group(PAIRS, Sum(), **options) == [("aa", 4), ("ab", 5), ("b", 3)]
    assert group(PAIRS, Sum(), sort_key=len, **options) == [("b", 3), ("aa", 4), ("ab", 5)]


def test_named_partitions_and_table_writers_get_the_results(work):
    both = Aggregate(n=Count(), mean=Mean())
    result = run(Items(PAIRS), as_pair, both, "out", partitioner=lambda key: key[0], writer=JsonLines())
    means = [[json.loads(line)["mean"] for line in Path(f).read_text().splitlines()] for f in result.files]
    assert means == [[4, 5], [1.5]]
    (part,) = run(Items(PAIRS), as_pair, both, "csv", writer=Csv()).files
    assert Path(part).read_text().splitlines()[-1].endswith("2,1.5")


def test_batch_mappers_are_folded_too():
    class Lengths(BatchMapper):
        def map_batch(self, keys, values):
            return zip(map(len, values), keys, strict=True)

    assert dict(run(Items(["a", "bb", "c"]), Lengths(), Sum())) == {1: 4, 2: 2}


@pytest.mark.parametrize("partitioner", [None, Sorted()], ids=["hashed", "sorted"])
def test_table_mappers_are_folded_and_a_table_of_only_keys_is_counted(work, partitioner):
    pytest.importorskip("pyarrow")
    write("in.csv", "product,n,price\ntea,1,0.5\njam,,2\ntea,3,0.25\n")

    def folded(reducer, *columns):
        mapper, reader = TableMapper(), Csv(types={"n": int, "price": float})
        mapper.key, mapper.columns = "product", ("product", *columns)
        return dict(run("in.csv", mapper, reducer, reader=reader, partitions=2, partitioner=partitioner))

    assert folded(Count()) == {"jam": 1, "tea": 2}
    assert folded(Sum(), "n") == {"jam": None, "tea": 4}
    both = Aggregate(n=Count("n"), price=Mean("price"))
    assert folded(both, "n", "price") == {"jam": {"n": 0, "price": 2}, "tea": {"n": 2, "price": 0.375}}


def test_cached_states_are_reused_only_by_the_same_reducer(work):
    def cached(reducer):
        result = run("in", lambda _, line: [("k", (int(line), 1))], reducer, cache=True)
        return result.stats.get("map_tasks_reused", 0), dict(result)["k"]

    write("in/a", "1\n2\n")
    assert cached(Sum(0)) == (0, 3)
    write("in/b", "2\n")
    assert cached(Sum(0)) == (1, 5)
    assert [cached(Sum(1)), cached(Distinct(0))] == [(0, 3), (0, 2)]
    assert cached(Top(1, by=lambda pair: pair[0])) == (0, [(2, 1)])
    assert cached(Top(1, by=lambda pair: -pair[0])) == (0, [(1, 1)])


def test_a_combiner_that_could_change_the_result_is_refused():
    assert group(PAIRS, Count(), combiner=Count())[-1] == ("b", 2)
    assert "Leave combiner= out" in failure(Items(PAIRS), as_pair, Count(), combiner=add)
    assert "Count() cannot be a combiner" in failure(Items(PAIRS), as_pair, add, combiner=Count())


def test_sum_min_and_max_serve_as_combiners():
    pairs = [*PAIRS, ("z", None), ("z", None)]
    result = run(Items([pairs]), lambda _, pairs: pairs, collect, combiner=Max())
    assert list(result)[-2:] == [("b", [2]), ("z", [None])]


def test_a_subclass_with_its_own_reduce_gets_the_values():
    class AtLeastFour(Sum):
        def reduce(self, key, values):
            return total if (total := super().reduce(key, values)) >= 4 else None

    assert group(PAIRS, AtLeastFour()) == [("aa", 4), ("ab", 5)]


HOT_KEY = """
    import resource
    from mapreduce import Items, MapReduce, mapreduce
    from mapreduce.reducers import Aggregate, Distinct, Quantiles

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def measure(count):
        pairs = lambda *_: (("hot", (n, f"{n:100}")) for n in range(count))
        both = Aggregate(n=Distinct(1), median=Quantiles(0.5, field=0))
        result = mapreduce(MapReduce(Items([0]), pairs, both, memory="8MB"), cluster="inline")
        assert dict(result) == {"hot": {"n": count, "median": [(count - 1) / 2]}}
        return peak()

    print(measure(40_000), measure(400_000))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count memory in other units")
def test_ten_times_the_distinct_values_of_one_key_take_no_more_memory(work):
    # Through a shell that forks, since a process inherits the peak of the one that started it.
    command = ["sh", "-c", '"$@" && true', "sh", sys.executable, write("job.py", HOT_KEY)]
    small_kb, large_kb = map(int, subprocess.run(command, capture_output=True, check=True).stdout.split())
    assert large_kb - small_kb < 12_000  # The values alone are 40 MB.
