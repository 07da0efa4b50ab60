"""One canonical, totally ordered form of a key. It is the same in every process, as `hash` is not."""

import dataclasses
import datetime
import enum
import functools
import ipaddress
import numbers
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from itertools import chain
from math import isnan
from pathlib import PurePath, PureWindowsPath
from types import FunctionType
from typing import Any
from zlib import crc32

# A form is (kind, content). Kinds sort in this order. From TUPLE on, the content is a tuple of forms.
NONE, NUMBER, NAN, STRING, BYTES, TUPLE, COMPLEX, DATE, DATETIME, TIME, DURATION = range(11)
UUID, ENUM, SET, DATACLASS, PATH, ADDRESS, PERIOD, OTHER = range(11, 19)
Form = tuple[int, Any]

_ATOMS = frozenset({str, int, bytes, bool, type(None)})
_INSTEAD: dict[type, str] = {list: "a tuple", set: "a frozenset", dict: "a tuple of its items"}
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_NETWORKS = ipaddress.IPv4Network, ipaddress.IPv6Network
_ADDRESSES = ipaddress.IPv4Address, ipaddress.IPv6Address  # an interface is one too
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_NANOSECONDS |= {"D": 24 * _NANOSECONDS["h"], "W": 7 * 24 * _NANOSECONDS["h"]}


class BadKey(TypeError):
    def __init__(self, part: object) -> None:
        advice = _INSTEAD.get(type(part), "a string, number, date, tuple or plain frozen dataclass")
        super().__init__(f"a key cannot be or hold a {type(part).__name__}; use {advice}")


def canonical(key: Any) -> Form:
    """Equal for keys that are equal, and for all NaNs. Raises BadKey."""
    return _form(key, _refuse)


def comparable(value: Any) -> Form:
    """Like `canonical`, for what is only sorted: lists count as tuples, other objects order themselves."""
    return _form(value, _tolerate)


def _refuse(part: Any) -> Form:
    raise BadKey(part)


def _tolerate(part: Any) -> Form:
    return (TUPLE, tuple(map(comparable, part))) if isinstance(part, list) else (OTHER, part)


@functools.lru_cache
def _has_own_order(kind: Any) -> bool:
    """One that is written in Python, and is not the order that its form has anyway."""
    less = kind.__gt__ if kind.__lt__ is vars(object)["__lt__"] else kind.__lt__
    return (
        type(less) is FunctionType and less.__module__ not in ("fractions", "uuid") and not _generated(less)
    )


@dataclasses.dataclass(eq=False, slots=True)
class _OwnOrder:
    """Equal wherever `<` ties, whatever its own `==` says, so that what follows it in a tuple decides."""

    value: Any

    def __lt__(self, other: Any) -> bool:
        return bool(self.value < _unwrapped(other))

    def __gt__(self, other: Any) -> bool:
        return bool(_unwrapped(other) < self.value)

    def __eq__(self, other: object) -> bool:
        ours, theirs = self.value, _unwrapped(other)
        return ours is theirs or not (ours < theirs or theirs < ours)


def _unwrapped(part: Any) -> Any:
    return part.value if type(part) is _OwnOrder else part


def _form(key: Any, otherwise: Callable[[Any], Form]) -> Form:
    kind: Any = type(key)
    if kind is str:
        return STRING, key
    if kind is int:
        return NUMBER, key
    if key is None:
        return NONE, 0
    if otherwise is _tolerate and _has_own_order(kind):
        return OTHER, _OwnOrder(key)

    def parts(*values: Any) -> tuple[Form, ...]:
        return tuple([_form(value, otherwise) for value in values])

    if kind.__module__ == "numpy" and getattr(key, "ndim", 1) == 0 and hasattr(key, "item"):
        if key.dtype.kind in "Mm":
            return _numpy_time(key) or otherwise(key)
        exact = key.dtype.kind in "biufcSU" and type(key.item()) is not kind
        return _form(key.item(), otherwise) if exact else otherwise(key)
    if _is_plain(key, tuple):
        return TUPLE, parts(*key)
    if _is_plain(key, str):
        return STRING, str.__str__(key)
    if _is_plain(key, bytes):
        return BYTES, bytes(key)
    if _is_plain(key, complex):
        return (COMPLEX, parts(key.real, key.imag)) if key.imag else _form(key.real, otherwise)
    if isinstance(key, Decimal):
        return (NAN, 0) if key.is_nan() else (NUMBER, key)
    if isinstance(key, numbers.Real):
        return (NAN, 0) if key != key else (NUMBER, key)
    if isinstance(key, datetime.datetime):
        if key != key:  # pandas' NaT
            return NAN, 0
        aware, zone = key.utcoffset() is not None, []
        if aware and otherwise is _refuse and _at_a_change_of_clocks(key):
            # Python ignores its fold, and holds it equal only to the same reading in the same zone.
            key, zone = key.replace(fold=0), [getattr(key.tzinfo, "key", None)]
        since = (key if aware else key.replace(tzinfo=datetime.UTC)) - _EPOCH
        return DATETIME, parts(aware, since // _MICROSECOND, getattr(key, "nanosecond", 0), *zone)
    if isinstance(key, datetime.date):
        return DATE, parts(key.toordinal())
    if isinstance(key, datetime.time):
        since = datetime.datetime.combine(_EPOCH, key, key.tzinfo or datetime.UTC) - _EPOCH
        return TIME, parts(key.tzinfo is not None, since // _MICROSECOND)
    if isinstance(key, datetime.timedelta):
        return DURATION, parts(key // _MICROSECOND, getattr(key, "nanoseconds", 0))
    if isinstance(key, enum.Enum):
        place = key.value if isinstance(key, enum.Flag) else kind._member_names_.index(key.name)
        return ENUM, parts(kind.__module__, kind.__qualname__, place)
    if _is_plain(key, frozenset):
        return SET, tuple(sorted(parts(*key)))
    if "uuid" in sys.modules and isinstance(key, sys.modules["uuid"].UUID):
        return UUID, parts(key.int)
    if _is_plain_dataclass(kind):
        fields = (getattr(key, field.name) for field in dataclasses.fields(key) if field.compare)
        return DATACLASS, parts(kind.__module__, kind.__qualname__, *fields)
    if _is_plain(key, PurePath):
        windows = isinstance(key, PureWindowsPath)
        return PATH, parts(windows, *(map(str.lower, key.parts) if windows else key.parts))
    if isinstance(key, _NETWORKS):
        return ADDRESS, parts(key.version, int(key.network_address), key.prefixlen)
    if isinstance(key, _ADDRESSES):
        return ADDRESS, parts(key.version, int(key), None, str(key))
    if pandas := sys.modules.get("pandas"):
        if key is pandas.NA:
            return NAN, 0
        if kind is pandas.Period:
            return PERIOD, parts(key.freqstr, key.ordinal)
    return otherwise(key)


def _numpy_time(key: Any) -> Form | None:
    """The form of the datetime or timedelta that it equals, whatever its unit."""
    if key != key:
        return NAN, 0
    unit, count = sys.modules["numpy"].datetime_data(key.dtype)
    if key.dtype.kind == "M" and unit in ("Y", "M"):
        return _numpy_time(key.astype("datetime64[D]"))
    if unit not in _NANOSECONDS:
        return None
    since = divmod(int(key.astype("int64")) * count * _NANOSECONDS[unit], 1000)
    parts = tuple((NUMBER, number) for number in since)
    return (DATETIME, ((NUMBER, False), *parts)) if key.dtype.kind == "M" else (DURATION, parts)


def _is_plain(key: Any, base: Any) -> bool:
    """With an equality of its own, a subclass could be equal to keys that have another form."""
    return isinstance(key, base) and type(key).__eq__ is base.__eq__


def _at_a_change_of_clocks(key: datetime.datetime) -> bool:
    if type(key.tzinfo) is datetime.timezone or not _is_plain(key, datetime.datetime):
        return False
    return key.utcoffset() != key.replace(fold=1 - key.fold).utcoffset()


def _is_plain_dataclass(kind: Any) -> bool:
    options = getattr(kind, "__dataclass_params__", None)
    return bool(options and options.frozen and options.eq and _generated(kind.__eq__))


def _generated(method: Any) -> bool:
    """Whether dataclasses wrote it."""
    return hasattr(method, "__code__") and bool(method.__code__.co_qualname.startswith("__create_fn__"))


def has_nan(form: Form) -> bool:
    kind, content = form
    return kind == NAN or (kind >= TUPLE and any(map(has_nan, content)))


def all_plain(keys: Collection[Any]) -> bool:
    """Whether Python's own order and equality are the canonical ones here, wherever it can compare at all."""
    kinds = set(map(type, keys))
    if kinds <= _ATOMS:
        return True
    if not kinds - _ATOMS <= {float, tuple}:
        return False

    def only(kind: type) -> Iterable[Any]:
        return keys if len(kinds) == 1 else [key for key in keys if type(key) is kind]

    if float in kinds and any(map(isnan, only(float))):
        return False
    return tuple not in kinds or all_plain(list(chain.from_iterable(only(tuple))))


def stable_hashes(keys: Sequence[Any]) -> Iterable[int]:
    return map(hash, zip(_codes(keys)))  # a tuple's hash mixes the bits, which an int's does not


def _codes(keys: Sequence[Any]) -> Iterable[int]:
    """`_code(canonical(key))` for each key, a whole column at a time where they are all alike."""
    kinds = set(map(type, keys))
    if kinds == {int}:
        return map(hash, keys)
    if kinds == {str}:
        try:
            return list(map(crc32, map(str.encode, keys)))
        except UnicodeEncodeError:
            pass
    if kinds == {tuple} and keys[0] and len(set(map(len, keys))) == 1:
        return map(hash, zip(*map(_codes, zip(*keys, strict=True)), strict=True))
    return map(_code, map(canonical, keys))


def _code(form: Form) -> int:
    kind, content = form
    if kind == STRING:
        return crc32(content.encode(errors="surrogatepass"))
    if kind == BYTES:
        return crc32(content)
    return hash(tuple(map(_code, content))) if kind >= TUPLE else hash(content)
