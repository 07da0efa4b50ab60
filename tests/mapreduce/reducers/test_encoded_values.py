"""What built-in reducers read and write without making objects: decimals, fields, and their results' keys."""

import decimal
import random
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import pytest

from mapreduce.core.errors import BadValue
from mapreduce.core.native import Folder, Framer, FrameStream, ResultLoop, Results, Writer
from mapreduce.reducers import Aggregate, Count, Max, Mean, Min, Sum

ODD_DECIMALS = ["-0.00", "0", "1E+3", "1E-20", "9" * 18, "-" + "9" * 18, "9" * 19, "0." + "9" * 15, "NaN"]


class Sale(NamedTuple):
    cents: object
    units: object


@dataclass
class Refund:
    units: object
    cents: object


class Doubled(Refund):
    def __getitem__(self, name):
        return 2 * getattr(self, name)


@dataclass
class Action:
    name: str

    def __call__(self):
        pass


def folded(reducer, shares):
    """Return the result for values that come encoded, with a state for each share of them."""
    folder, writer = Folder(reducer.folds(), 1 << 20), Writer(1, 1 << 20)
    for values in shares:
        framer = Framer(1 << 20, 1 << 20, keyed=True)
        framer.add_pairs(("k", value) for value in values)
        folder.add_frame(framer.take())
        folder.drain(writer)
    states = FrameStream(frame for _, frame in writer.take())
    ((_, result),) = Results(states, reducer.folds(), reducer.names())
    return result


@pytest.mark.parametrize("seed", range(4))
def test_a_sum_of_decimals_has_pythons_digits_and_exponent(seed):
    generator = random.Random(seed)
    for _ in range(100):
        values = [Decimal(generator.randint(-999, 999)).scaleb(-generator.randint(0, 6)) for _ in range(4)]
        values += [*map(Decimal, generator.sample(ODD_DECIMALS, 2)), 5] * generator.choice([0, 1, 20])
        generator.shuffle(values)
        with decimal.localcontext(prec=100):
            expected = repr(sum(values))
        assert repr(Sum().reduce("k", values)) == expected
        assert repr(folded(Sum(), [values[:3], values[3:]])) == expected


def test_decimals_mix_with_floats_and_not_with_fractions():
    assert repr(folded(Sum(), [[Decimal("-0.0")]])) == "Decimal('0.0')"
    assert repr(folded(Mean(), [[Decimal("1.50"), 0.5], [Decimal(4)]])) == "2.0"
    for values in ([Decimal(1), Fraction(1, 2)], [Fraction(1, 2), Decimal(1)]):
        with pytest.raises(BadValue, match="cannot be added"):
            folded(Sum(), [values])


def test_each_fold_gets_its_own_field():
    reducer = Aggregate(n=Count(), low=Min("a"), high=Max("a"), total=Sum("b"))
    rows = [{"a": 1, "b": 2}, {(1, "a"): {"a": 9}, "b": 3, "a": None}, None, {"b": 4, "a": 5, "c": 6}]
    assert folded(reducer, [rows]) == {"n": 3, "low": 1, "high": 5, "total": 9}
    with pytest.raises(BadValue, match="has no field 'b'"):
        folded(reducer, [[{"a": 1, "b": 2}, {"a": 1}]])


def test_a_position_is_found_in_a_tuple():
    reducer = Aggregate(second=Sum(1), far=Sum(130), last=Sum(-1))
    assert folded(reducer, [[tuple(range(140))] * 2]) == {"second": 2, "far": 260, "last": 278}
    with pytest.raises(BadValue, match="has no field 1"):
        folded(Sum(1), [[(1, 2), (1,)]])


def test_a_name_is_found_in_a_named_tuple_or_dataclass():
    reducer = Aggregate(cents=Sum("cents"), units=Sum("units"))
    rows = [Sale(Decimal(100), 1), Refund(2, 200), Sale(None, 3), Doubled(4, 400)]
    assert folded(reducer, [rows]) == {"cents": 1100, "units": 14}
    with pytest.raises(BadValue, match="has no field 'cents'"):
        folded(Count("cents"), [[Sale(Action("a"), 1)]])


def results_for(pairs):
    folder, writer = Folder(Sum().folds(), 1 << 20), Writer(1, 1 << 20)
    for pair in pairs:
        folder.add_pairs([pair])
        folder.drain(writer)
    return Results(FrameStream(frame for _, frame in writer.take()), Sum().folds(), None)


def framed(results):
    loop = ResultLoop(framer := Framer(1 << 20, 4))
    loop.emit(results)
    while loop.run():
        pass
    return framer.take()


def test_results_are_framed_as_their_objects_would_be():
    texts = ["", "a", "a\0", "\0b", "é\ud800", "x" * 300]
    keys = [
        *texts,
        *((text, text) for text in texts),
        (),
        ("a", 1),
        (("a",),),
        ("a",) * 127,
        ("a",) * 128,
        1.5,
    ]
    pairs = [(key, number) for number, key in enumerate(keys)]
    expected = Framer(1 << 20, 4)
    expected.add_pairs(results_for(pairs))
    assert framed(results_for(pairs)) == expected.take()


def test_an_error_in_a_framed_result_names_its_key():
    with pytest.raises(BadValue, match=r"of key \('a', 'b'\)"):
        framed(results_for([(("a", "b"), Decimal(1)), (("a", "b"), Fraction(1, 2))]))
