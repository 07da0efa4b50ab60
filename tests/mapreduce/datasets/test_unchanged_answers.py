"""Cases in which a rule that saves work could change the answer."""

import random
import uuid
from collections import defaultdict, namedtuple

import pytest

import mapreduce as mr
from mapreduce.reducers import Count, Sum
from tests.support.programs import write


@pytest.fixture
def numbers():
    write("in/a.jsonl", "".join(f'{{"n": {n}}}\n' for n in range(400)))
    return mr.read_jsonl("in")


@pytest.mark.parametrize("second_is_like_input", [True, False])
def test_outputs_that_are_like_their_input_share_a_branch(numbers, second_is_like_input):
    heads, tails = numbers.branch(lambda _: random.random() < 0.5)
    mr.mapreduce(
        [
            heads.write_jsonl("heads", like_input=True, run=False),
            tails.write_jsonl("tails", like_input=second_is_like_input, run=False),
        ]
    )
    assert sorted(row["n"] for row in mr.read_jsonl(["heads", "tails"])) == list(range(400))


def test_a_limit_shares_a_function_that_gives_new_values_each_time(numbers):
    ids = numbers.map(lambda _: {"id": uuid.uuid4().hex})
    assert ids.limit(3).join(ids, on="id").count() == 3


def test_take_gives_a_function_whole_batches(numbers):
    sizes = numbers.map_batches(lambda batch: [len(batch)] * len(batch))
    assert sizes.take(2) == list(sizes)[:2] != [100, 100]


def test_records_that_share_an_object_do_not_see_it_being_read():
    twice = mr.from_items([0]).flat_map(lambda _: [defaultdict(int)] * 2)
    assert list(twice.map(lambda counts: (len(counts), counts["x"]))) == [(0, 0), (0, 0)]
    assert list(mr.from_items([0]).flat_map(lambda _: [iter([1, 2])] * 2).map(sum)) == [3, 3]


def test_a_file_that_was_added_to_a_table_keeps_its_own_field():
    mr.from_items([{"year": 1, "n": 1}, {"year": 2, "n": 2}]).write_jsonl("table", partition_by="year")
    write("table/year=1/added.jsonl", '{"year": 2, "n": 9}\n')
    assert [row["n"] for row in mr.read_jsonl("table").filter(lambda row: row["year"] == 2)] == [9, 2]


def test_a_count_is_the_same_beside_other_reducers():
    values = mr.from_items([pytest.importorskip("pandas").NA, None, 1])
    assert values.aggregate(n=Count())["n"] == values.aggregate(n=Count(), total=Sum())["n"] == 1


def test_an_outer_join_can_be_on_a_position():
    left, right = namedtuple("left", "k a"), namedtuple("right", "j b")
    joined = mr.from_items([left(1, 2)]).join(mr.from_items([right(3, 4)]), on=0, how="outer")
    assert list(joined) == [{"k": 1, "a": 2, "j": None, "b": None}, {"k": None, "a": None, "j": 3, "b": 4}]


def test_a_stop_iteration_is_blamed_on_the_operation_that_raised_it():
    lists = mr.from_items([[1], []]).filter(lambda _: True)
    with pytest.raises(mr.JobFailed, match=r'in step "map\('):
        list(lists.map(lambda items: next(iter(items))))
