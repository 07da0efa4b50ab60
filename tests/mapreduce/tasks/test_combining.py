from itertools import chain

import pytest

from mapreduce import Items, Reducer, Sorted
from tests.support.jobs import add, failure, group, run, words
from tests.support.programs import write

MANY = 60_000  # enough values for the combiner to run before the task's end


def one_task(pairs, reducer, combiner, **options):
    return run(Items([0]), lambda *_: iter(pairs), reducer, combiner=combiner, **options)


def concatenate(_, lists):
    return list(chain.from_iterable(lists))


def test_a_combiner_shrinks_the_shuffle(work):
    result = run(write("in", "a b a\n" * 1000), words, add, combiner=add, split_size="1MB")
    assert (dict(result), result.stats["pairs_shuffled"]) == ({"a": 2000, "b": 1000}, 2)


def test_a_combiner_is_right_among_many_rare_keys():
    pairs = [(n % 12_000 if n % 2 else "often", 1) for n in range(48_000)] + [(-n, 1) for n in range(1, 6000)]
    counts = dict(group(pairs, add, combiner=add, split_size="1GB"))
    assert (counts["often"], counts[1], counts[-1], sum(counts.values())) == (24_000, 4, 1, len(pairs))


@pytest.mark.parametrize("value", [lambda _: 1, lambda n: n], ids=["counted", "listed"])
def test_a_combiner_gets_a_frequent_key_in_pieces(value):
    def at_most_a_piece(_, values):
        assert len(values) < MANY
        return sum(values)

    pairs = [("k", value(n)) for n in range(3 * MANY)]
    assert dict(one_task(pairs, add, at_most_a_piece)) == {"k": sum(value for _, value in pairs)}


@pytest.mark.parametrize("memory", ["2MB", "512MB"])
def test_combining_early_keeps_the_order_of_values_and_the_first_of_equal_keys(memory):
    keys = [1.0, 1, float("nan"), "k"]
    pairs = [*((keys[n % 4], [n]) for n in range(MANY)), ("k", [MANY + 3])]
    found = list(one_task(pairs, concatenate, concatenate, memory=memory))
    assert repr([key for key, _ in found]) == "[1.0, nan, 'k']"
    assert [values for _, values in found] == [
        [n for n in range(MANY) if n % 4 < 2],
        list(range(2, MANY, 4)),
        list(range(3, MANY + 4, 4)),
    ]


def test_a_value_that_grows_goes_through_the_combiner_at_most_twice():
    class Concatenate(Reducer):
        def reduce(self, key, lists):
            self.context.count("items", sum(map(len, lists)))
            return concatenate(key, lists)

    result = one_task([("k", [n]) for n in range(MANY)], concatenate, Concatenate())
    assert (result.stats["pairs_shuffled"], result.counters["items"]) == (1, 2 * MANY)


def test_a_combiner_that_emits_only_at_teardown_loses_nothing(monkeypatch):
    class Total(Reducer):
        def setup(self):
            self.context.count("setups")
            self.total = 0

        def reduce(self, _, values):
            self.total += sum(values)

        def teardown(self):
            yield "k", self.total

    # So that the last batch too is combined early, and nothing is held at the end.
    monkeypatch.setattr("mapreduce.tasks.operators.combining.EARLY_FROM_BYTES", 0)
    monkeypatch.setattr("mapreduce.tasks.operators.combining.EARLY_FROM_RUNS_PER_KEY", 1)
    result = one_task([("k", 0.5)] * 100, add, Total())
    assert (dict(result), result.counters) == ({"k": 50}, {"setups": 1})


def test_a_combiner_that_fails_early_is_blamed_with_its_key():
    message = failure(Items([0]), lambda *_: [("k", "text")] * MANY, add, combiner=add)
    assert message.startswith("Job failed in combine, at key 'k'")


def test_a_combined_value_that_cannot_be_pickled_is_not_blamed_on_us():
    options = {"combiner": lambda *_: [(n for n in ())], "partitioner": Sorted(), "partitions": 2}
    message = failure(Items([0]), lambda *_: [("k", 1)] * 2, add, **options)
    assert message.startswith("Job failed in combine, at key 'k'\na value cannot be pickled")
