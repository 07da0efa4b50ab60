"""A pair is what it was when it was emitted, and a reducer's values are its own."""

import pytest

from mapreduce import Items
from tests.support.jobs import collect, every_layout, group, run
from tests.support.programs import rows

TAGS = ["tea", "jam", "oat"]


def tagged(*_):
    row = {"seen": []}
    for tag in TAGS:
        row["tag"] = tag
        row["seen"].append(tag)
        yield "k", row


TAGGED = [{"seen": TAGS[: index + 1], "tag": tag} for index, tag in enumerate(TAGS)]


@every_layout
def test_a_row_that_is_changed_and_yielded_again_arrives_as_each_was(layout):
    assert list(run(Items([0]), tagged, collect, **layout)) == [("k", TAGGED)]


@pytest.mark.parametrize("functions", [[tagged], [lambda *_: [("k", 1)], tagged]], ids=["mapper", "reducer"])
def test_a_row_that_is_changed_and_yielded_again_is_returned_and_written_as_each_was(work, functions):
    assert [row for _, row in run(Items([0]), *functions)] == TAGGED
    run(Items([0]), *[*functions, None][:2], "out")
    assert [row for _, row in rows("out")] == [str(row).replace("'", '"').replace(" ", "") for row in TAGGED]


@every_layout
@pytest.mark.parametrize("combined", [False, True])
def test_one_array_under_two_keys_can_be_summed_in_place(layout, combined):
    np = pytest.importorskip("numpy")

    def twice(_, number):
        array = np.full(2, number)
        return [("a", array), ("b", array)]

    def total(_, arrays):
        first = arrays[0]
        for array in arrays[1:]:
            first += array
        return first

    found = run(Items(range(10)), twice, total, combiner=total if combined else None, **layout)
    assert {key: array.tolist() for key, array in found} == {"a": [45, 45], "b": [45, 45]}


@every_layout
def test_equal_values_are_separate_objects(layout):
    def grow(_, lists):
        for each in lists:
            each.append(1)
        return list(lists)

    assert group([("k", [])] * 5, grow, **layout) == [("k", [[1]] * 5)]


@pytest.mark.parametrize("memory", ["20kB", "64MB"])
def test_a_reducer_may_change_its_values_small_or_paged(memory):
    def change(_, values):
        for value in values:
            value.append("seen")
        values[3] = [-1]
        values.insert(1000, [-2])
        values.append(values.pop(0))
        del values[500]
        before = list(values)
        values.sort(reverse=True)
        del values[10:]
        return before, list(values), type(values) is list

    *expected, _ = change("k", [[n] for n in range(2000)])
    found = group([("k", [n]) for n in range(2000)], change, memory=memory)
    assert found == [("k", (*expected, memory == "64MB"))]


def test_an_array_of_numbers_keeps_the_names_of_their_halves():
    np = pytest.importorskip("numpy")
    dtype = np.dtype((np.int32, [("low", "<i2"), ("high", "<i2")]))
    ((_, (array,)),) = run(Items([0]), lambda *_: [("k", np.zeros(1, dtype))], collect)
    assert array.dtype.names == ("low", "high")
