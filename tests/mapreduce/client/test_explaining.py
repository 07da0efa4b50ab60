import os

import pytest

from mapreduce import Items, MapReduce, explain, mapreduce
from mapreduce.graph import GraphJob, PageRank
from mapreduce.reducers import Sum
from tests.support.jobs import as_pair, words
from tests.support.programs import write


@pytest.mark.compiled
def test_it_gives_each_stage_with_its_code_and_the_users_line(work):
    write("in", "a b\n" * 100)
    job = MapReduce(MapReduce("in", words, name="split"), None, Sum(), "out", name="count", partitions=3)
    line = f"{words.__code__.co_filename}:{words.__code__.co_firstlineno}"
    assert explain(job, slots=2).splitlines() == [
        "map of split + count: 8 tasks",
        "  read 1 file of in, 400 B",
        f"  map with words ({line})",
        "    compiled",
        "  map with Mapper, fused",
        "  combine with Sum(), and shuffle into 3 partitions, since partitions= is given",
        "reduce of count: 3 tasks",
        "  reduce with Sum()",
        "  write out",
        "commit: 1 task",
    ]


def test_it_runs_nothing_and_leaves_an_iterator_for_the_job(work):
    job = MapReduce(
        GraphJob(MapReduce(Items(iter([(1, 2), (2, 1)])), as_pair), PageRank()), output_folder="out"
    )
    text = explain(job)
    assert "run the supersteps of PageRank" in text
    assert repr(text) == text
    assert os.listdir() == []
    assert mapreduce(job, "inline").stats["records_written"] == 2
