import sys

import pytest

from mapreduce.analysis.fields import fields_read

FIELD = "price"


def price(row):
    return row["price"] * row.get("quantity", 1)


def by_a_helper(_, row):
    if "refund" in row:
        return None
    return [(row["user"]["id"], price(row)) for _ in row["tags"]]


def recursive(_, row, depth=3):
    return recursive(None, row, depth - 1) if depth else row["a"]


def callers_field():
    return sys._getframe(1).f_locals["row"]["b"]


def rebinding(_, row):
    row = row["inner"]
    return row["a"]


def shadowed_helper(price, row):
    return price(row)


class Mapper:
    def map(self, key, row):
        return [(row["day"], key)]


@pytest.mark.parametrize(
    ("function", "fields"),
    [
        (by_a_helper, {"refund", "user", "price", "quantity", "tags"}),
        (recursive, {"a"}),
        (Mapper().map, {"day"}),
        (lambda key, row: [(key, 1)], set()),
        ([lambda _, row: row["a"], lambda _, row: row["b"]][1], {"b"}),
        ((lambda _, row: lambda _, other: other["b"])(0, 0), {"b"}),
    ],
)
def test_the_fields_that_it_names_are_all_that_it_can_read(function, fields):
    assert fields_read(function, 1) == fields


@pytest.mark.parametrize(
    "function",
    [
        lambda _, row: [(row["a"], row)],
        lambda _, row: row,
        lambda _, row: row[FIELD],
        lambda _, row: len(row),
        lambda _, row: {**row},
        lambda _, row: f"{row}",
        lambda _, row: "a" if row else "b",
        lambda _, row: row.get(FIELD),
        lambda _, row: list(map(row.get, "ab")),
        lambda _, row: "{row}".format(**locals()),
        lambda _, row: eval("row"),
        lambda _, row: FIELD.sql("select b from row"),
        lambda _, row: (row["a"], callers_field()),
        lambda *both: both[1]["a"],
        lambda rest, row: price(*rest, row),
        rebinding,
        shadowed_helper,
        print,
    ],
)
def test_any_other_use_of_the_record_may_read_them_all(function):
    assert fields_read(function, 1) is None
