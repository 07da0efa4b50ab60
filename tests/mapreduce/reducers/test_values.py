"""What docs/reference/reducers.md says of each type of value, and of those that are refused."""

import math
from collections import namedtuple
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from mapreduce import Items, Sorted
from mapreduce.core.errors import DamagedFrame
from mapreduce.core.native import Folder, FrameStream, Results, Writer, encode_key, encode_value
from mapreduce.reducers import Aggregate, Count, Distinct, Max, Mean, Min, Quantiles, Sum, Top
from tests.support.jobs import failure, run
from tests.support.programs import write

INF, NAN = math.inf, math.nan
Point = namedtuple("Point", "x y")


@dataclass
class Sale:
    cents: int


@dataclass(frozen=True)
class Backwards:
    number: int

    def __lt__(self, other):
        return self.number > other.number


CASES = [
    (Sum(), [2**63 - 1] * 3, 3 * (2**63 - 1)),
    (Sum(), [10**40, -1, True], 10**40),
    (Sum(), [1e308, 1e308, -1e308], 1e308),
    (Sum(), [1e308, 1e308], INF),
    (Sum(), [5e-324, 1, 5e-324, -1], 1e-323),
    (Sum(), [-INF, 1.5], -INF),
    (Sum(), [INF, 1, -INF], NAN),
    (Sum(), [NAN, 1], NAN),
    (Sum(), [Decimal("1e30"), Decimal("0.10"), 1], Decimal("1000000000000000000000000000001.10")),
    (Sum(), [Decimal("0.25"), 0.5], 0.75),
    (Quantiles(0, 1), [Decimal("1e999999999"), Decimal("1e-999999999")], [0.0, INF]),
    (Sum(), [Fraction(1, 3), 1], Fraction(4, 3)),
    (Sum(), [timedelta(1), timedelta(2)], timedelta(3)),
    (Mean(), [1, None, 2], 1.5),
    (Mean(), [1e308, 1e308], 1e308),
    (Mean(), [Decimal("0.10"), Decimal("0.30")], Decimal("0.20")),
    (Mean(), [timedelta(1), timedelta(3)], timedelta(2)),
    (Count(), [0, None, "", [None]], 3),
    (Min(), [date(2026, 2, 1), None, date(2026, 1, 9)], date(2026, 1, 9)),
    (Min(), [1.0, NAN, 1, True], 1.0),
    (Max(), [1, NAN, INF], NAN),
    (Max(), [2**53 + 1, 2.0**53, 2**53 + 2], 2**53 + 2),
    (Max(), [(1, "b"), (2, "a"), (1, "c")], (2, "a")),
    (Top(2), [[1, 2], [3], [1, 5]], [[3], [1, 5]]),
    (Top(1, by="cents"), [Sale(1), Sale(2)], [Sale(2)]),
    (Distinct(), [1, 1.0, True, Decimal(1), "1", NAN, -NAN, None], 3),
    (Distinct(), [{"a": 1, "b": [2]}, {"b": [2], "a": 1}, {"a": 2, "b": [2]}], 2),
    (Quantiles(0.5, 1), [1, Decimal(2), 4, INF], [3.0, INF]),
    (Quantiles(0), [1, NAN], [NAN]),
    (Sum(1), [("a", 1), ["b", 2], None, ("c", None)], 3),
    (Sum("y"), [Point(1, 2), {"y": 3}], 5),
    (
        Aggregate(a=Sum(), b=Count(), c=Min(), d=Mean(), e=Top(1), f=Distinct(), g=Quantiles(1)),
        [None],
        {"a": None, "b": 0, "c": None, "d": None, "e": [], "f": 0, "g": None},
    ),
]


@pytest.mark.parametrize(("reducer", "values", "expected"), CASES, ids=repr)
def test_a_result_is_the_same_from_one_state_and_from_one_for_each_value(reducer, values, expected):
    assert repr(reducer.reduce("k", values)) == repr(expected)
    merged = Results(FrameStream(states(reducer, values)), reducer.folds(), reducer.names())
    assert repr(list(merged)) == repr([("k", expected)])


def states(reducer, values):
    folder, writer = Folder(reducer.folds(), 0), Writer(1, 1 << 20)
    for value in values:
        folder.add_pairs([("k", value)])
        folder.drain(writer)
    return [frame for _, frame in writer.take()]


def test_numpy_scalars_count_as_numbers_and_do_not_overflow():
    numpy = pytest.importorskip("numpy")
    assert Sum().reduce("k", [numpy.uint8(200), numpy.uint8(200), numpy.True_, numpy.float32(0.5)]) == 401.5


@pytest.mark.parametrize("number", [2**29 - 1, 1 - 2**29])
def test_a_sum_of_small_integers_goes_past_64_bits(number):
    value, most = encode_value(number), 2**32 - 1
    record = b"\x04" + encode_key("k") + b"\xff\xff\xff\xff\x0f" + bytes([len(value)]) + value  # `most` times
    folder, writer = Folder(Sum().folds(), 1 << 20), Writer(1, 1 << 20)
    folder.add_frame(record * 100)
    folder.drain(writer)
    merged = Results(FrameStream(frame for _, frame in writer.take()), Sum().folds(), None)
    assert list(merged) == [("k", 100 * most * number)]


def test_a_state_that_is_cut_short_is_noticed():
    reducer = Aggregate(a=Mean(), b=Top(2), c=Distinct(), d=Count())
    (frame,) = states(reducer, [1.5])
    head, state = frame[:4], frame[5:]  # the key and its count, then the state after its size
    for size in range(len(state)):
        cut = FrameStream([head + bytes([size]) + state[:size]])
        with pytest.raises(DamagedFrame):
            list(Results(cut, reducer.folds(), reducer.names()))


@pytest.mark.parametrize(
    ("reducer", "good", "bad", "reason"),
    [
        (Sum(), 1, "12", "'12' is a str, not a number. Convert it in the mapper"),
        (Quantiles(0.5), 1, {"ms": 1}, "{'ms': 1} is a dict, not a number. Name one of its fields."),
        (Count("cents"), {"cents": 1}, {"cent": 1}, "{'cent': 1} has no field 'cents'."),
        (Sum("real"), {"real": 1}, 5, "5 has no field 'real'. It is a single value"),
        (Count("count"), None, Point(1, 2), "Point(x=1, y=2) has no field 'count'."),
        (Max(), 1, {"a": 1}, "{'a': 1} is a dict, which cannot be compared."),
        (Max(), 1, Backwards(1), "a Backwards has an order of its own."),
        (Sum(), 1, Decimal("1e999999999"), "Decimal('1E+999999999') has an exponent beyond 100,000, so"),
        (Sum(), 0.5, Decimal("1e-999999999"), "Decimal('1E-999999999') has an exponent beyond 100,000, so"),
        (Mean(), 1, Decimal("0e-999999999"), "Decimal('0E-999999999') has an exponent beyond 100,000, so"),
        (Max(), 1, Decimal("1e999999999"), "Decimal('1E+999999999') has an exponent beyond 100,000, and"),
        (Distinct(), 1, [Decimal("1e-200000")], "Decimal('1E-200000') has an exponent beyond 100,000, and"),
        (Top(1, by=len), "a", 1, "TypeError: object of type 'int' has no len()"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("partitioner", [None, Sorted()], ids=["hashed", "sorted"])
def test_a_bad_value_fails_the_job_with_its_key_and_line(work, reducer, good, bad, reason, partitioner):
    write("in.txt", "good\nbad\ngood\n")

    def mapper(_, line):
        return [("tea", good if line == "good" else bad)]

    message = failure("in.txt", mapper, reducer, partitions=2, partitioner=partitioner, skip_bad_records=5)
    assert 'in.txt line 2: "bad"' in message
    assert f"{reducer!r} cannot take a value of key 'tea': {reason}" in message


def test_values_that_cannot_be_added_to_one_another_name_their_key():
    message = failure(Items([1, timedelta(1)]), lambda _, value: [("tea", value)], Sum())
    assert "Sum() cannot take a value of key 'tea': a number cannot be added to a timedelta" in message


def test_a_sum_of_decimals_is_exact_up_to_the_limit_on_their_exponents():
    large, small = Decimal("1e100000"), Decimal("1e-100000")
    assert Sum().reduce("k", [large, 1, small, -large, -1]) == small


@pytest.mark.parametrize("reducer", [Sum(), Mean()], ids=repr)
def test_a_sum_of_fractions_is_refused_once_its_denominator_is_too_long(reducer):
    def fractions(_, prime):
        return [("tea", Fraction(1, prime**50_000))]

    assert len(list(run(Items([2, 3, 5]), fractions, reducer))) == 1
    message = failure(Items([2, 3, 5, 7]), fractions, reducer)
    assert "of key 'tea': the exact sum of its fractions has a denominator of over 100,000 digits" in message


def test_top_keeps_a_value_as_it_was_when_emitted():
    def reusing(*_):
        row = {}
        for row["n"] in 1, 3, 2:
            yield "k", row

    assert dict(run(Items([0]), reusing, Top(2, by="n"))) == {"k": [{"n": 3}, {"n": 2}]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: Top(0),
        lambda: Sum(len),
        Quantiles,
        lambda: Quantiles(50),
        lambda: Quantiles("ms", 0.5),
        Aggregate,
        lambda: Aggregate(n=Count),
        lambda: Aggregate(n=len),
        lambda: Aggregate(all=Aggregate(n=Count())),
    ],
)
def test_a_wrong_argument_is_refused_on_the_spot(make):
    with pytest.raises((TypeError, ValueError), match=r" takes | must be |a field is"):
        make()
