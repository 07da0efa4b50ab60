"""Any job, split size, partition count and memory budget gives what a plain in-memory MapReduce gives."""

import random
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import Items, Sorted
from mapreduce.core.native import encode_key
from tests.support.jobs import add, as_pair, collect, group, run, words
from tests.support.programs import parts


def model(files, mapper, reducer):
    groups = defaultdict(list)
    for lines in files:
        for number, line in enumerate(lines, 1):
            for key, value in mapper(number, line):
                groups[key].append(value)
    return {key: reducer(key, values) for key, values in groups.items()}


def positions(number, line):
    for column, word in enumerate(line.split()):
        yield word, (number, column)


def mixed_keys(number, line):
    return [((None, len(word), word, (word, 1.5))[len(word) % 4], number) for word in line.split()]


def ones_then_more(number, line):
    return [(word, 1 if number < 4 else number) for word in line.split()]


JOBS = [
    (words, add, add),
    (words, add, None),
    (positions, collect, None),
    (mixed_keys, collect, None),
    (ones_then_more, collect, None),
]
files = st.lists(st.lists(st.text("ab é\u2028", max_size=14), max_size=12), min_size=1, max_size=3)
layouts = st.fixed_dictionaries(
    {
        "split_size": st.none() | st.integers(8, 200),
        "partitions": st.integers(1, 4),
        "memory": st.sampled_from([1, 700, 5000, "1MB"]),
        "partitioner": st.sampled_from([None, None, Sorted()]),
    }
)


@settings(max_examples=40)
@given(files, st.sampled_from(JOBS), layouts, st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_job_in_any_layout_agrees_with_the_model(files, job, layout, line_end):
    mapper, reducer, combiner = job
    with tempfile.TemporaryDirectory() as folder:
        for number, lines in enumerate(files):
            Path(folder, str(number)).write_bytes("".join(line + line_end for line in lines).encode())
        found = list(run(folder, mapper, reducer, combiner=combiner, **layout))
    expected = model(files, mapper, reducer)
    assert (dict(found), len(found)) == (expected, len(expected))
    if layout["partitioner"] or layout["partitions"] == 1:
        assert [key for key, _ in found] == sorted(expected, key=encode_key)


@pytest.mark.parametrize("distinct", [3, 30_000], ids=["grouped", "ungrouped"])
def test_values_keep_their_order_through_many_spills_and_merges(distinct):
    generator = random.Random(1)
    pairs = [(generator.randrange(distinct), (index, "x")) for index in range(30_000)]
    result = run(
        Items(pairs),
        as_pair,
        collect,
        memory="30kB" if distinct == 3 else "1MB",
        partitions=1,
        split_size="1GB",
    )
    assert result.stats["spills"] > (32 if distinct == 3 else 0)
    assert list(result) == sorted(model([pairs], as_pair, collect).items())


@pytest.mark.parametrize("memory", ["20kB", "64MB"])
def test_values_read_like_a_list_small_or_spilled(memory):
    def look(_, values):
        seen = (
            len(values),
            values[0],
            values[-1],
            values[2:4],
            sum(values),
            sum(values),
            max(reversed(values)),
        )
        return *seen, 7 in values, values.index(9), values == list(range(5000)), values, type(values) is list

    ((_, seen),) = group([("k", n) for n in range(5000)], look, memory=memory)
    total = sum(range(5000))
    assert seen == (
        5000,
        0,
        4999,
        [2, 3],
        total,
        total,
        4999,
        True,
        9,
        True,
        list(range(5000)),
        memory == "64MB",
    )


def test_values_are_never_compared():
    assert group([("k", {"n": 2}), ("k", {"n": 1})], memory=1) == [("k", [{"n": 2}, {"n": 1}])]


def test_parts_are_the_same_bytes_in_any_layout(work, engine):
    Path("in").write_text("".join(f"w{n % 97} w{n % 13} {n}\n" for n in range(600)))
    run("in", positions, collect, "expected", partitions=3, split_size="1MB")
    run("in", positions, collect, "out", partitions=3, split_size=900, memory="30kB", cluster=engine)
    assert parts("out") == parts("expected")


@given(
    st.lists(
        st.lists(
            st.tuples(st.sampled_from([0, 0.0, "k"]), st.sampled_from([1, 1, 1, True, None, "v"])), max_size=3
        ),
        max_size=6,
    )
)
def test_values_that_travel_as_counts_keep_their_place_and_type(tasks):
    found = run(Items(tasks), lambda _, pairs: pairs, collect, split_size=1)
    assert repr(list(found)) == repr(
        sorted(model([tasks], lambda _, pairs: pairs, collect).items(), key=lambda item: encode_key(item[0]))
    )
