from collections import defaultdict
from itertools import pairwise

import pytest

from framework.plan import HotKey
from mapreduce import BatchMapper, Items
from mapreduce.client import history
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Sum
from tests.support.jobs import add, as_pair, run, words
from tests.support.programs import write


def reduce_attempts(result):
    return [attempt for attempt in history.recall(result.id).view.attempts if attempt.stage == "reduce"]


def test_a_hot_key_is_counted_in_pairs_however_few_bytes_they_take(work):
    text = "".join(f"{'the ' * 9}w{number}\n" for number in range(1000))
    result = run(write("in.txt", text), words, add, partitions=4)
    attempts = reduce_attempts(result)
    assert sum(attempt.pairs for attempt in attempts) == 10_000
    assert [key for attempt in attempts for key in attempt.hot_keys] == [HotKey("'the'", 9000)]
    assert [stage.pairs for stage in history.recall(result.id).view.stages if stage.pairs] == [10_000]


def test_hot_keys_are_added_up_over_spills_and_told_apart_when_they_begin_alike():
    keys = ["x" * 200 + "aab"[number % 3] for number in range(6000)]
    result = run(Items(list(zip(keys, range(6000), strict=True))), as_pair, add, memory="400KB")
    (attempt,) = reduce_attempts(result)
    assert result.stats["spills"] > 2
    assert [key.pairs for key in attempt.hot_keys] == pytest.approx([4000, 2000], abs=100)
    assert {key.key for key in attempt.hot_keys} == {f"'{'x' * 59}..."}


def test_a_key_cannot_act_on_a_terminal():
    class Loud(str):
        def __repr__(self):
            return "\x1b[2J\n\udc80"

    (attempt,) = reduce_attempts(run(Items([(Loud("a"), 1)] * 100), as_pair, lambda key, values: None))
    assert attempt.hot_keys == (HotKey(r"\x1b[2J\n\udc80", 100),)


def test_a_key_that_the_maps_have_folded_is_not_hot():
    (attempt,) = reduce_attempts(run(Items([("a", 1)] * 1000), as_pair, Sum()))
    assert attempt.hot_keys == ()


class Batched(BatchMapper):
    batch_size = 2

    def map_batch(self, keys, values):
        return [(str(value), 1) for value in values]


def each(_, value):
    return [(str(value), 1)]


@pytest.mark.parametrize(
    ("reader", "mapper"), [(None, each), (None, Batched()), (Csv(), each), (JsonLines(), each)]
)
def test_progress_follows_slow_records_even_within_one_read(work, monkeypatch, reader, mapper):
    told = defaultdict(list)

    def progress(slot, done_bytes, load):
        told[slot.attempt.stage].append(done_bytes / load.input_bytes)

    monkeypatch.setattr("framework.executor.executor._Slot.progress", progress)
    for module in "framework.executor.context", "mapreduce.tasks.progress":
        monkeypatch.setattr(f"{module}.PROGRESS_EVERY_S", -1)  # Every record then counts as slow.
    text = "".join(f'"line {number:020}"\n' for number in range(20))
    run(write("in.txt", text), mapper, add, reader=reader, split_size="1MB")
    for fractions in told["map"], told["reduce"][1:]:
        assert all(0 <= after - before < 0.11 for before, after in pairwise(fractions))
        assert fractions[0] < 0.55 and 0.85 < fractions[-1] <= 1
