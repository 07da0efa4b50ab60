"""What the folds read of a value without making its object: decimals, and fields."""

import decimal
import random
from decimal import Decimal
from fractions import Fraction

import pytest

from mapreduce.core.errors import BadValue
from mapreduce.core.native import Folder, Framer, FrameStream, Results, Writer
from mapreduce.reducers import Aggregate, Count, Max, Mean, Min, Sum

ODD_DECIMALS = ["-0.00", "0", "1E+3", "1E-20", "9" * 18, "-" + "9" * 18, "9" * 19, "0." + "9" * 15, "NaN"]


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
