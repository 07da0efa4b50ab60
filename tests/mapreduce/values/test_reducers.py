"""What the built-in reducers make of other libraries' values, and of values that have no common order."""

import enum
import itertools
import random
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction

import pytest

from mapreduce import Items, Sorted
from mapreduce.core.errors import BadValue
from mapreduce.reducers import Aggregate, Count, Distinct, Max, Mean, Min, Quantiles, Sum, Top
from tests.support.jobs import as_pair, failure, group

numpy, pandas = pytest.importorskip("numpy"), pytest.importorskip("pandas")
pyarrow = pytest.importorskip("pyarrow")

# Under Sorted(), values are folded from their bytes.
both_forms = pytest.mark.parametrize(
    "layout", [{}, {"partitions": 2, "partitioner": Sorted()}], ids=["hashed", "sorted"]
)


@both_forms
def test_every_librarys_missing_value_is_passed_over_as_none_is(layout):
    missing = [pandas.NA, pandas.NaT, numpy.datetime64("NaT", "s"), numpy.timedelta64("NaT", "s")]
    values = [1, *missing, numpy.ma.masked, pyarrow.scalar(None, "int8"), 3]
    for field, wrap in [(None, lambda value: value), ("x", lambda value: {"x": value})]:
        makers = {"n": Count, "sum": Sum, "max": Max, "distinct": Distinct}
        parts = {name: make(field) for name, make in makers.items()}
        reducer = Aggregate(**parts, median=Quantiles(0.5, field=field))
        found = group([("k", wrap(value)) for value in values], reducer, **layout)
        assert found == [("k", {"n": 2, "sum": 4, "max": 3, "distinct": 2, "median": [2.0]})]
    assert Top(2, by=lambda at: values[at]).reduce("k", range(len(values))) == [len(values) - 1, 0]


@pytest.mark.parametrize("missing", [pandas.NA, pandas.NaT, numpy.timedelta64("NaT", "s")], ids=repr)
def test_a_missing_value_is_none_in_a_key_and_within_a_value(missing):
    assert group([(None, 1), (missing, 2), (float("nan"), 4)], Sum())[0] == (None, 3)
    assert Top(1).reduce("k", [(missing, "b"), (1, "a")]) == [(1, "a")]
    assert Distinct().reduce("k", [{"x": None}, {"x": missing}]) == 1


def test_a_field_is_a_rows_cell_and_never_its_attribute():
    frame = pandas.DataFrame({"size": [10, 20], "name": ["a", "b"]})
    series = [row for _, row in frame.iterrows()]
    for rows in series, list(frame.itertuples()), list(frame.to_records(index=False)):
        assert Aggregate(a=Sum("size"), b=Max("name")).reduce("k", rows) == {"a": 30, "b": "b"}
    for rows in series, list(frame.to_records()):
        with pytest.raises(BadValue, match="has no field 'ndim'"):
            Sum("ndim").reduce("k", rows)


NOON = datetime(2026, 3, 1, 12)
SUIT, RANK = enum.Enum("Suit", "a b"), enum.Enum("Rank", "a b")


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        (900, "12", "a number cannot be compared with a string"),
        (date(2026, 3, 2), NOON, "a date cannot be compared with a datetime"),
        (
            NOON,
            NOON.replace(tzinfo=UTC),
            "a datetime that has a zone cannot be compared with one that has none",
        ),
        (timedelta(1), 5.5, "a number cannot be compared with a duration"),
        (SUIT.a, RANK.b, "one kind of enum"),
        (pandas.Period("2026-03"), pandas.Period("2026-03-01"), "one kind of period"),
        (("a\0", 1e-30, 900), ("a\0", 1e-30, "12"), "a number cannot be compared with a string"),
    ],
    ids=str,
)
def test_values_that_only_their_types_would_put_in_order_are_refused(one, other, reason):
    for reducer, values in itertools.product(
        [Min(), Max(), Top(5)], [[one, one, other], [other, other, one]]
    ):
        with pytest.raises(BadValue, match=f"of key 'k': {reason}"):
            reducer.reduce("k", values)


@pytest.mark.parametrize("layout", [{"split_size": 1}, {"split_size": "1MB"}], ids=["apart", "together"])
def test_a_job_refuses_them_whichever_tasks_they_are_in(layout):
    message = failure(Items([("tea", 900), ("tea", "12")]), as_pair, Top(5), **layout)
    assert "Top(5) cannot take a value of key 'tea': a number cannot be compared with a string" in message


def test_tuples_are_refused_exactly_when_python_cannot_compare_them():
    draw = random.Random(1)
    parts = [0, -300, 2**70, -(2**70), 0.5, 1e-30, Fraction(1, 3), Fraction(1, 3**90), "", "a\0", b"\0", NOON]
    parts += [NOON.date(), NOON.replace(tzinfo=UTC), timedelta(1), (), (1, "a"), (1, 2)]
    for _ in range(1000):
        start = draw.sample(parts, 2)
        values = [(*start, *draw.sample(parts, draw.randrange(3))) for _ in range(2)]
        try:
            expected = max(values)
        except TypeError:
            with pytest.raises(BadValue):
                Max().reduce("k", values)
        else:
            assert Max().reduce("k", values) == expected


@both_forms
def test_durations_have_exact_sums_and_quantiles_of_their_own_type(layout):
    makers = {
        timedelta: lambda days: timedelta(days, 0, 4),
        numpy.timedelta64: lambda days: numpy.timedelta64(days, "D") + numpy.timedelta64(4, "ns"),
        pandas.Timedelta: lambda days: pandas.Timedelta(days=days, nanoseconds=4),
    }
    reducer = Aggregate(sum=Sum(), mean=Mean(), quantiles=Quantiles(0, 0.5, 1))
    pairs = [(kind.__name__, make(days)) for kind, make in makers.items() for days in (9000, -2, 1000, 2000)]
    found = dict(group(pairs, reducer, **layout))
    for kind, make in makers.items():
        own = found[kind.__name__]
        assert own["quantiles"] == [make(-2), make(1500), make(9000)]
        assert own["sum"] == make(9000) + make(-2) + make(1000) + make(2000) == own["mean"] * 4
        assert {type(each) for each in (own["sum"], own["mean"], *own["quantiles"])} == {kind}


def test_a_sum_of_nanoseconds_does_not_wrap_around():
    centuries = numpy.timedelta64(9 * 10**18, "ns")
    assert Sum().reduce("k", [centuries] * 2) == numpy.timedelta64(18 * 10**15, "us")


def test_durations_that_have_no_common_measure_are_refused():
    with pytest.raises(BadValue, match="a number cannot be compared with a duration"):
        Quantiles(0).reduce("k", [timedelta(1), 1, 2])
    with pytest.raises(BadValue, match="no whole number of nanoseconds"):
        Sum().reduce("k", [numpy.timedelta64(1, "M")])
