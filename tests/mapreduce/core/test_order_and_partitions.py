import random
from collections import Counter
from dataclasses import dataclass

import pytest

from mapreduce import Items, Reducer, Sorted
from mapreduce.core.ranges import choose_bounds
from tests.support.jobs import as_pair, collect, every_layout, failure, group, run
from tests.support.programs import parts, rows


@every_layout
def test_each_name_from_the_partitioner_gets_its_own_part(work, layout):
    pairs = [(word, 1) for word in ["pear", "fig", "plum", "apple", "fig", "7"]]
    run(
        Items(pairs),
        as_pair,
        Reducer(),
        "out",
        partitioner=lambda key: int(key) if key.isdigit() else key[0],
        **layout,
    )
    assert parts("out") == {
        "part-00007": b"7\t1\n",
        "part-a": b"apple\t1\n",
        "part-f": b"fig\t1\nfig\t1\n",
        "part-p": b"pear\t1\nplum\t1\n",
    }


def test_any_name_gives_a_separate_safe_file_that_a_next_job_reads(work):
    names = [
        "../x",
        "a/b",
        "a%2Fb",
        "_SUCCESS",
        "Orlando",
        "ORLANDO",
        "",
        ".",
        "x.gz",
        "é" * 300,
        "00001",
        1,
        "\0",
    ]
    run(Items(enumerate(names)), as_pair, Reducer(), "out", partitioner=names.__getitem__)
    assert [path.name for path in work.iterdir()] == ["out"]
    assert len({name.casefold() for name in parts("out")}) == len(names)
    assert len(list(run("out"))) == len(names)


def test_a_partitioner_that_gives_no_name_fails_with_the_key():
    assert "the partitioner, at 'k'" in failure(
        Items([("k", 1)]), as_pair, collect, partitioner=lambda key: None
    )


@pytest.mark.parametrize("shape", ["random", "sorted", "skewed", "periodic"])
def test_sorted_parts_are_in_one_order_and_balanced(work, shape):
    generator = random.Random(1)
    keys = {
        "random": lambda n: generator.random(),
        "sorted": lambda n: n,
        "skewed": lambda n: 0 if n % 4 == 0 else generator.paretovariate(1),
        "periodic": lambda n: n % 4,
    }[shape]
    pairs = [(keys(n), n) for n in range(16_000)]
    run(Items(pairs), as_pair, Reducer(), "out", partitioner=Sorted(), partitions=4)
    assert [int(value) for _, value in rows("out")] == [n for _, n in sorted(pairs)]
    assert max(part.count(b"\n") for part in parts("out").values()) < 4000 * 1.15


def test_sorted_bounds_do_not_depend_on_the_splits(work, engine):
    pairs = [(f"k{n * 7919 % 5003}", n) for n in range(5000)]
    run(Items(pairs), as_pair, Reducer(), "a", partitioner=Sorted(), partitions=2, split_size="1GB")
    run(
        Items(pairs),
        as_pair,
        Reducer(),
        "b",
        partitioner=Sorted(),
        partitions=2,
        split_size="9kB",
        cluster=engine,
    )
    assert parts("a") == parts("b")


@pytest.mark.parametrize("options", [{}, {"memory": "5kB"}, {"partitioner": Sorted(), "partitions": 3}])
def test_sort_key_orders_keys_and_keeps_those_that_tie_apart(options):
    pairs = [(f"{'x' * (n % 7)}{n % 50}", n) for n in range(700)]
    groups = group(pairs, lambda _, values: len(values), sort_key=lambda key: -len(key), **options)
    assert groups == sorted(
        Counter(key for key, _ in pairs).items(), key=lambda item: (-len(item[0]), item[0])
    )


@pytest.mark.parametrize("memory", ["64MB", "20kB"])
@pytest.mark.parametrize("by", [True, lambda value: -value[0]], ids=["values", "function"])
def test_sort_values_is_a_stable_secondary_sort_past_memory(memory, by):
    generator = random.Random(1)
    values = [[generator.randrange(50), generator.random()] for _ in range(4000)]
    groups = group([("k", value) for value in values], sort_values=by, memory=memory)
    assert groups == [("k", sorted(values, key=by if callable(by) else None))]


def test_values_that_cannot_be_sorted_fail_with_their_key():
    assert "sort_values, at key 'k'" in failure(
        Items([("k", {1: 1}), ("k", {2: 2})]), as_pair, collect, sort_values=True
    )


def test_sorting_needs_no_reducer():
    assert list(run(Items([("b", 1), ("a", 2)]), as_pair, partitioner=Sorted())) == [("a", 2), ("b", 1)]


class Descending:
    def __init__(self, number):
        self.number = number

    def __lt__(self, other):
        return self.number > other.number


@dataclass(frozen=True)
class FrozenDescending:
    number: int
    __lt__ = Descending.__lt__


class DescendingText(str):
    __lt__ = lambda self, other: str(self) > str(other)  # noqa: E731


@pytest.mark.parametrize("memory", ["64MB", "10kB"])
@pytest.mark.parametrize("mark", [Descending, FrozenDescending, DescendingText])
def test_an_order_of_the_users_own_is_followed_and_its_ties_are_kept_apart(memory, mark):
    def by(number):
        return mark(number % 3)

    numbers = random.Random(1).choices(range(300), k=2000)
    counts = group([(n, 1) for n in numbers], lambda _, values: len(values), sort_key=by, memory=memory)
    assert counts == sorted(sorted(Counter(numbers).items()), key=lambda item: by(item[0]))
    assert group([("k", n) for n in numbers], sort_values=by, memory=memory) == [
        ("k", sorted(numbers, key=by))
    ]


def test_keys_with_an_order_of_their_own_still_come_in_the_documented_one():
    pairs = [(FrozenDescending(n % 100), 1) for n in range(300)]
    assert group(pairs, memory="10kB") == [(FrozenDescending(n), [1] * 3) for n in range(100)]


def test_a_sample_of_long_keys_is_thinned_evenly_and_alike_for_any_splits(work, monkeypatch):
    def choosing(sample, *rest):
        assert sum(map(len, sample)) < 250_000
        return choose_bounds(sample, *rest)

    monkeypatch.setattr("mapreduce.tasks.sinks.sampling.MIN_SAMPLE_BYTES", 0)
    monkeypatch.setattr("mapreduce.tasks.sinks.sampling.choose_bounds", choosing)
    options = {"partitioner": Sorted(), "partitions": 4, "memory": "1MB"}
    pairs = [(f"{n % 4}{n:500}", n) for n in range(4000)]
    for out, split_size in (("a", "1GB"), ("b", "300kB")):
        run(Items(pairs), as_pair, Reducer(), out, split_size=split_size, **options)
    assert parts("a") == parts("b")
    assert [int(value) for _, value in rows("a")] == [n for _, n in sorted(pairs)]
    assert max(part.count(b"\n") for part in parts("a").values()) < 1000 * 1.25
