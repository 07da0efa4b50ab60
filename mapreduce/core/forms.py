"""Takes keys of the rarer types apart into simpler keys, from which hot/keys.pxi writes their forms.

The simpler keys are equal when the original keys are, and decide how those sort.
"""

import dataclasses
import datetime
import enum
import ipaddress
import numbers
import sys
from decimal import Decimal
from math import nan
from pathlib import PurePath, PureWindowsPath
from typing import Any

from mapreduce.core.durations import nanoseconds_of
from mapreduce.core.errors import BadKey
from mapreduce.core.missing import is_missing

MAX_DECIMAL_EXPONENT = 100_000  # There is a limit because a form holds all the digits of a number.

_INSTEAD: dict[type, str] = {list: "a tuple", set: "a frozenset", dict: "a tuple of its items"}
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_NETWORKS = ipaddress.IPv4Network, ipaddress.IPv6Network
_ADDRESSES = ipaddress.IPv4Address, ipaddress.IPv6Address  # An interface is one too.


class Kind(enum.IntEnum):
    """Says what a key was taken apart into. From TUPLE on, each is a form's tag, in sorting order."""

    SAME = 0  # The part is another key, which has the same form.
    RATIO = 1  # The parts are the key's numerator and denominator.
    TUPLE = 0x40
    COMPLEX = 0x41
    DATE = 0x42
    DATETIME = 0x43
    TIME = 0x44
    DURATION = 0x45
    UUID = 0x46
    ENUM = 0x47
    SET = 0x48
    DATACLASS = 0x49
    PATH = 0x4A
    ADDRESS = 0x4B
    PERIOD = 0x4C


Parts = tuple[Kind, Any]


def decompose(key: Any) -> Parts:
    """Return the key's kind and its parts, or raise BadKey."""
    kind: Any = type(key)
    if is_plain(key, tuple):
        return Kind.TUPLE, key
    if kind.__module__ == "numpy" and isinstance(key, sys.modules["numpy"].generic):
        found = _of_numpy(key)
    else:
        found = _of_scalar(key) or _of_time(key) or _of_object(key)
    if found is None and is_missing(key):
        return Kind.SAME, None
    if found is None:
        advice = _INSTEAD.get(kind, "a string, number, date, tuple or plain frozen dataclass")
        raise BadKey(f"a key cannot be or hold a {kind.__name__}; use {advice}")
    return found


def _of_scalar(key: Any) -> Parts | None:
    """Take apart a string or number, or return None for any other key and for a real that no float equals."""
    if is_plain(key, str):
        return Kind.SAME, str.__str__(key)
    if is_plain(key, bytes):
        return Kind.SAME, bytes.__bytes__(key)
    if is_plain(key, complex):
        return (Kind.COMPLEX, (key.real, key.imag)) if key.imag else (Kind.SAME, key.real)
    if isinstance(key, Decimal):
        if not key.is_finite():
            return Kind.SAME, nan if key.is_nan() else float(key)
        if key and abs(key.adjusted()) > MAX_DECIMAL_EXPONENT:
            raise BadKey(f"a Decimal in a key cannot have an exponent beyond {MAX_DECIMAL_EXPONENT:,}")
        return Kind.RATIO, key.as_integer_ratio()
    if isinstance(key, numbers.Rational):
        return Kind.RATIO, (int(key.numerator), int(key.denominator))
    if isinstance(key, numbers.Real):
        is_float = isinstance(key, float) or key != key or float(key) == key
        return (Kind.SAME, float(key)) if is_float else None
    return None


def _of_time(key: Any) -> Parts | None:
    """Take apart a date, time or duration, or return None if the key is none of them."""
    if isinstance(key, datetime.datetime):
        if key != key:  # pandas' NaT
            return Kind.SAME, None
        # A time with a zone is compared as an instant. Python's own == would take two times for equal when
        # they read the same in the hour that repeats as the clocks go back.
        aware = key.utcoffset() is not None
        since = (key if aware else key.replace(tzinfo=datetime.UTC)) - _EPOCH
        return Kind.DATETIME, (aware, since // _MICROSECOND, getattr(key, "nanosecond", 0))
    if isinstance(key, datetime.date):
        return Kind.DATE, (key.toordinal(),)
    if isinstance(key, datetime.time):
        since = datetime.datetime.combine(_EPOCH, key, key.tzinfo or datetime.UTC) - _EPOCH
        return Kind.TIME, (key.tzinfo is not None, since // _MICROSECOND)
    if isinstance(key, datetime.timedelta):
        return Kind.DURATION, (key // _MICROSECOND, getattr(key, "nanoseconds", 0))
    return None


def _of_object(key: Any) -> Parts | None:
    """Take apart any other object that can be a key, or return None."""
    kind: Any = type(key)
    if isinstance(key, enum.Enum):
        place = key.value if isinstance(key, enum.Flag) else kind._member_names_.index(key.name)
        return Kind.ENUM, (kind.__module__, kind.__qualname__, place)
    if is_plain(key, frozenset):
        return Kind.SET, key
    if "uuid" in sys.modules and isinstance(key, sys.modules["uuid"].UUID):
        return Kind.UUID, (key.int,)
    if _is_plain_dataclass(kind):
        fields = (getattr(key, field.name) for field in dataclasses.fields(key) if field.compare)
        return Kind.DATACLASS, (kind.__module__, kind.__qualname__, *fields)
    if is_plain(key, PurePath):
        if isinstance(key, PureWindowsPath):
            return Kind.PATH, (True, *map(str.lower, key.parts))
        return Kind.PATH, (False, *key.parts)
    if isinstance(key, _NETWORKS):
        return Kind.ADDRESS, (key.version, int(key.network_address), key.prefixlen)
    if isinstance(key, _ADDRESSES):
        return Kind.ADDRESS, (key.version, int(key), None, str(key))
    pandas = sys.modules.get("pandas")
    if pandas and kind is pandas.Period:
        return Kind.PERIOD, (key.freqstr, key.ordinal)
    return None


def _of_numpy(key: Any) -> Parts | None:
    """Take apart a NumPy scalar, or return None if it cannot be a key.

    A time has the form of the datetime or timedelta that it equals, whatever its unit.
    """
    # The kinds "M" and "m" are datetime64 and timedelta64. "biufcSU" are bools, numbers and strings.
    if key.dtype.kind not in "Mm":
        is_exact = key.dtype.kind in "biufcSU" and type(key.item()) is not type(key)
        return (Kind.SAME, key.item()) if is_exact else None
    if key != key:  # NaT
        return Kind.SAME, None
    # Years and months have no fixed length, so a date in those units is first turned into days.
    if key.dtype.kind == "M" and sys.modules["numpy"].datetime_data(key.dtype)[0] in ("Y", "M"):
        return _of_numpy(key.astype("datetime64[D]"))
    nanoseconds = nanoseconds_of(key)
    if nanoseconds is None:
        return None
    since = divmod(nanoseconds, 1000)
    return (Kind.DATETIME, (False, *since)) if key.dtype.kind == "M" else (Kind.DURATION, since)


def is_plain(key: Any, base: Any) -> bool:
    """Return whether the key is a `base` that has that type's `==`.

    With an equality of its own, a subclass could be equal to keys that have another form.
    """
    return isinstance(key, base) and type(key).__eq__ is base.__eq__


def _is_plain_dataclass(kind: Any) -> bool:
    """Return whether this is a frozen dataclass that is compared by its fields."""
    options = getattr(kind, "__dataclass_params__", None)
    return bool(options and options.frozen and options.eq and is_generated(kind.__eq__))


def is_generated(method: Any) -> bool:
    """Return whether `dataclasses` wrote this method."""
    return hasattr(method, "__code__") and bool(method.__code__.co_qualname.startswith("__create_fn__"))
