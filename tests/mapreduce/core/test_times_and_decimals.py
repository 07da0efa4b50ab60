"""Datetimes and Decimals, which the core encodes by itself, against pickle and the general way."""

import io
import pickle
import struct
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal, localcontext
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mapreduce.core.errors import BadKey, Unpicklable
from mapreduce.core.native import Writer, decode_value, encode_key, encode_value, read_pairs

PICKLE_TAG = 0x0B
HOUR = timedelta(hours=1)
NEW_YORK = ZoneInfo("America/New_York")


class Moment(datetime):
    """A subclass, whose form is worked out in Python."""


class Unknown(tzinfo):
    """A zone that leaves its datetimes naive."""

    def utcoffset(self, moment):
        return None


class Region(ZoneInfo):
    pass


WITH_RECIPES = [
    *(None, UTC, NEW_YORK, ZoneInfo("UTC"), ZoneInfo("Australia/Lord_Howe")),
    *(timezone(HOUR), timezone(HOUR, "CET"), timezone(HOUR, ""), timezone(HOUR, "é\ud800")),
    *(timezone(0 * HOUR, "UTC"), timezone(timedelta(seconds=-86399))),
]
WITHOUT = [timezone(timedelta(microseconds=-1)), ZoneInfo.no_cache("Asia/Tokyo"), Region("UTC"), Unknown()]
moments = st.builds(
    lambda moment, zone, fold: moment.replace(tzinfo=zone, fold=fold),
    st.datetimes() | st.just(datetime(2026, 11, 1, 1, 30)),  # New York has that hour twice.
    st.sampled_from(WITH_RECIPES + WITHOUT),
    st.integers(0, 1),
)
finite_decimals = st.builds(
    lambda sign, digits, exponent: Decimal((sign, digits, exponent)),
    st.integers(0, 1),
    st.lists(st.integers(0, 9), min_size=1, max_size=21),
    st.integers(-25, 3),
)


@given(st.lists(moments, max_size=6))
@example([datetime(2026, 1, 1, tzinfo=zone) for zone in WITH_RECIPES + WITHOUT])
def test_datetimes_come_back_as_pickle_would_give_them(some):
    writer = Writer(1, 0)
    writer.add_pairs(("key", moment) for moment in some)
    frame = b"".join(frame for _, frame in writer.take(everything=True))
    assert [pickle.dumps(moment) for _, moment in read_pairs(frame)] == list(map(pickle.dumps, some))


@pytest.mark.parametrize("zone", WITH_RECIPES, ids=ascii)
def test_a_row_with_common_zones_and_repeats_is_not_pickled(zone):
    moment, price = datetime(2026, 1, 1, tzinfo=zone), Decimal("1.50")
    row = {"from": moment, "to": moment, "then": moment + HOUR, "net": price, "gross": price}
    assert encode_value(row)[0] != PICKLE_TAG
    assert repr(decode_value(encode_value(row))) == repr(row)


@pytest.mark.parametrize("zone", [UTC, NEW_YORK])
def test_a_shared_zone_stays_one_object(zone):
    """Python subtracts two datetimes by their clocks only if they have the very same zone."""
    assert decode_value(encode_value(datetime(2026, 1, 1, tzinfo=zone))).tzinfo is zone


def test_a_zone_from_a_file_is_not_taken_for_the_one_of_its_key():
    counts, rule = struct.pack(">6l", 0, 0, 0, 0, 1, 4), struct.pack(">lbb", 3600, 0, 0)
    zone = ZoneInfo.from_file(io.BytesIO(b"TZif" + bytes(16) + counts + rule + b"ONE\0"), key="UTC")
    with pytest.raises(Unpicklable):
        encode_value(datetime(2026, 1, 1, tzinfo=zone))


def test_a_value_may_have_more_zones_than_are_remembered():
    some = [datetime(2026, 1, 1, tzinfo=timezone(timedelta(seconds=n))) for n in range(5000)]
    assert repr(decode_value(encode_value(some * 2))) == repr(some * 2)


@given(moments)
@example(datetime.min.replace(tzinfo=timezone(23 * HOUR)))
@example(datetime.max.replace(tzinfo=timezone(-23 * HOUR)))
@example(datetime(1900, 3, 1))
@example(datetime(2000, 2, 29))
def test_a_datetime_has_the_form_that_python_works_out(moment):
    fields = moment.year, moment.month, moment.day, moment.hour, moment.minute, moment.second
    same = Moment(*fields, moment.microsecond, moment.tzinfo, fold=moment.fold)
    assert encode_key(moment) == encode_key(same)


def test_a_datetime_counts_towards_the_depth_of_a_key():
    key = datetime(2026, 1, 1)
    for _ in range(100):
        key = (key,)
    with pytest.raises(BadKey, match="nested"):
        encode_key(key)


@given(finite_decimals | st.sampled_from(["NaN", "-NaN123", "sNaN45", "-Infinity", "7" * 300]).map(Decimal))
def test_a_decimal_comes_back_digit_for_digit(number):
    with localcontext(prec=2, capitals=0):
        assert decode_value(encode_value(number)).as_tuple() == number.as_tuple()


def test_a_long_decimal_that_comes_often_is_stored_once():
    assert len(encode_value([Decimal("7" * 1000)] * 100)) < 2000


@given(finite_decimals)
@example(Decimal("-0.00"))
@example(Decimal("-0.99999999999999999"))
@example(Decimal("999999999999999999"))
@example(Decimal("9999999999999999999"))
@example(Decimal("-1E-7"))
def test_a_decimal_has_the_form_of_the_fraction_that_it_equals(number):
    assert encode_key(number) == encode_key(Fraction(number))
