"""Each built-in reducer against DuckDB, NumPy or exact fractions, spilled and not."""

import heapq
import math
import random
from collections import defaultdict
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import Items, Sorted
from mapreduce.reducers import Aggregate, Count, Distinct, Max, Mean, Min, Quantiles, Sum, Top
from tests.support.jobs import as_pair, run

FRACTIONS = 0, 0.01, 0.25, 0.5, 0.77, 0.99, 1

# Under Sorted(), values are folded from their bytes, as those of a table are.
layouts = pytest.mark.parametrize(
    "layout",
    [
        {"partitions": 1},
        {"partitions": 3, "memory": 1},
        {"partitions": 2, "partitioner": Sorted()},
        {"partitions": 2, "partitioner": Sorted(), "memory": 1},
    ],
    ids=["plain", "spilled", "encoded", "encoded-spilled"],
)


def sales(seed):
    """One key is hot, most are rare, and one has only None."""
    draw = random.Random(seed)

    def maybe(value):
        return None if draw.random() < 0.1 else value

    rows = [
        {
            "key": f"product number {int(draw.paretovariate(0.6))}",
            "tags": [draw.random(), ("é", {"cents": -1}), b"x", True],
            "cents": maybe(draw.choice([draw.randrange(-9, 200), draw.randrange(-(2**63), 2**63)])),
            "ms": maybe(draw.choice([0.5, draw.gauss(0, 1) * 10.0 ** draw.randrange(-20, 20)])),
            "user": maybe("ü" * draw.randrange(2) + "a long name " + str(draw.randrange(900))),
        }
        for _ in range(2000)
    ]
    return [*rows, {"key": "empty", "tags": None, "cents": None, "ms": None, "user": None}]


def folded(rows, reducer, layout):
    result = run(Items(rows), lambda _, row: [(row["key"], row)], reducer, **layout)
    assert bool(result.stats.get("spills")) == ("memory" in layout)
    return dict(result)


def columns(rows, name):
    found = defaultdict(list)
    for row in rows:
        found[row["key"]] += [] if row[name] is None else [row[name]]
    return found


@layouts
def test_results_are_those_of_duckdb(layout):
    duckdb, pyarrow = pytest.importorskip("duckdb"), pytest.importorskip("pyarrow")
    rows = sales(1)
    parts = {
        "sum(cents)": Sum("cents"),
        "count(*)": Count(),
        "count(ms)": Count("ms"),
        **{f"min({name})": Min(name) for name in ("cents", "ms", "user")},
        **{f"max({name})": Max(name) for name in ("cents", "ms", "user")},
        **{f"count(distinct {name})": Distinct(name) for name in ("cents", "ms", "user")},
    }
    table = pyarrow.Table.from_pylist([row | {"tags": None} for row in rows])
    answer = duckdb.from_arrow(table).aggregate(f"key, {', '.join(parts)}", "key").fetchall()
    expected = {key: dict(zip(parts, cells, strict=True)) for key, *cells in answer}
    assert folded(rows, Aggregate(**parts), layout) == expected


@layouts
def test_quantiles_are_those_of_numpy_to_the_last_digit(layout):
    numpy = pytest.importorskip("numpy")
    rows = sales(1)
    expected = {
        key: numpy.quantile(values, FRACTIONS).tolist() if values else None
        for key, values in columns(rows, "ms").items()
    }
    assert folded(rows, Quantiles(*FRACTIONS, field="ms"), layout) == expected


@layouts
def test_sums_and_means_of_floats_are_rounded_once(layout):
    rows = sales(2)
    expected = {
        key: {"sum": math.fsum(values), "mean": float(sum(map(Fraction, values)) / len(values))}
        if values
        else {"sum": None, "mean": None}
        for key, values in columns(rows, "ms").items()
    }
    assert folded(rows, Aggregate(sum=Sum("ms"), mean=Mean("ms")), layout) == expected


@layouts
@pytest.mark.parametrize(("n", "field"), [(3, "ms"), (60, "user")])
def test_top_is_nlargest_and_ties_keep_their_input_order(n, field, layout):
    rows = sales(3)
    expected = {
        key: heapq.nlargest(
            n, (row for row in rows if row["key"] == key and row[field] is not None), lambda row: row[field]
        )
        for key in {row["key"] for row in rows}
    }
    both = Aggregate(field=Top(n, by=field), function=Top(n, by=lambda row: row[field]))
    assert folded(rows, both, layout) == {
        key: {"field": top, "function": top} for key, top in expected.items()
    }


def rounded(exact):
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers() | st.integers(-(2**200), 2**200)


@settings(max_examples=75)
@given(st.lists(numbers, min_size=1))
def test_any_mixture_of_numbers_is_added_and_compared_exactly(values):
    exact, has_float = sum(map(Fraction, values)), float in map(type, values)
    found = Aggregate(a=Sum(), b=Mean(), c=Min(), d=Max(), e=Distinct(), f=Top(3)).reduce("k", values)
    expected = [rounded(exact) if has_float else int(exact), rounded(exact / len(values))]
    expected += [min(values), max(values), len(set(values)), heapq.nlargest(3, values)]
    assert repr(list(found.values())) == repr(expected)


@layouts
def test_plain_sums_and_counts_of_keys_of_every_length(layout):
    draw = random.Random(4)
    values = [None, 0, 1, -7, 2**29 - 1, -(2**29), 2**62, 0.5]
    pairs = [("\0" * draw.randrange(20) + draw.choice("ab\0"), draw.choice(values)) for _ in range(1500)]
    rows = [{"key": key, "n": value} for key, value in [*pairs, ("zero", None), ("zero", 0), ("none", None)]]
    found = columns(rows, "n")
    exact = {key: sum(map(Fraction, some)) for key, some in found.items()}
    sums = {key: float(total) if 0.5 in found[key] else total for key, total in exact.items()}

    def result(reducer):
        return dict(
            run(Items([rows]), lambda _, rows: [tuple(row.values()) for row in rows], reducer, **layout)
        )

    assert result(Sum()) == sums | {"none": None}
    assert result(Count()) == {key: len(some) for key, some in found.items()}


def test_keys_that_hardly_repeat_are_still_added_up():
    """So many make the map side change to a small table."""
    pairs = [(number % 70_000, number) for number in range(140_000)]
    result = run(Items([pairs]), lambda _, pairs: pairs, Sum(), partitions=1)
    assert list(result) == [(key, 2 * key + 70_000) for key in range(70_000)]
    assert result.stats["pairs_shuffled"] > 100_000


def test_a_hot_key_sends_one_state_from_each_task():
    every = Aggregate(a=Sum(), b=Count(), c=Max(), d=Top(2), e=Distinct(), f=Quantiles(0.5))
    result = run(Items([[("hot", n % 7) for n in range(70_000)]]), lambda _, pairs: pairs, every)
    assert dict(result) == {"hot": {"a": 210_000, "b": 70_000, "c": 6, "d": [6, 6], "e": 7, "f": [3.0]}}
    assert result.stats["pairs_shuffled"] == 1


@layouts
def test_equal_keys_are_one_key_and_the_first_stands_for_them(layout):
    pairs = [(1.0, 1), ("a", 1), (True, 2), ((1, None), 4), (1, 4)] * 200
    result = run(Items(pairs), as_pair, Sum(), **layout)
    assert sorted(map(repr, result)) == ["('a', 200)", "((1, None), 800)", "(1.0, 1400)"]
