"""Turns keys and values into JSON, including those of types that JSON lacks."""

import dataclasses
import datetime
import enum
import json
import math
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any, Generic

import msgspec

from mapreduce.core.durations import duration_of
from mapreduce.core.layouts import derives_only_from_tuple
from mapreduce.core.leaves.text import is_json
from mapreduce.core.missing import is_missing
from mapreduce.core.ordering import stable_sort
from mapreduce.formats.cells import Interval, Ticks
from mapreduce.formats.values.arrays import as_numpy, taken_apart
from mapreduce.formats.values.libraries import derives_from, is_model, is_numpy, is_pandas, is_tensor

_ATOMS = frozenset({int, bool, type(None)})
_ENCODER = msgspec.json.Encoder(decimal_format="number")
native_to_json = _ENCODER.encode  # for a value of which `is_json` holds
native_to_json_lines = _ENCODER.encode_lines


class NoJsonForm(TypeError):
    """Says that a value, or this part of one, cannot be written as JSON."""

    def __init__(self, part: object) -> None:
        super().__init__(f"a {type(part).__name__} has no form as text or JSON; writer=Pickle() can keep it")


def to_json(value: Any, *, is_key: bool = False) -> bytes:
    """Return a value as compact JSON, or raise NoJsonForm.

    Every key must be writable, so with `is_key`, bytes and unusual numbers become strings.
    """
    try:
        return native_to_json(_plain(value, is_key))
    except (RecursionError, OverflowError, ValueError):  # An int may have more digits than Python writes.
        raise NoJsonForm(value) from None


def to_json_lines(values: Collection[Any]) -> bytes | None:
    """Return a line of JSON for each value, at several times the speed of `to_json`.

    Return None if any has a type that JSON lacks.
    """
    try:
        return native_to_json_lines(values) if all(map(is_json, values)) else None
    except ValueError:  # A string may have a lone surrogate.
        return None


def record_fields(value: Any) -> tuple[str, ...] | None:
    """Return the fields of a named tuple or dataclass that is nothing more, and None for any other value."""
    kind = type(value)
    if derives_only_from_tuple(kind) and kind is not Interval:
        return getattr(kind, "_fields", None)
    bases = [base for base in kind.__mro__ if base not in (object, Generic)]
    if not bases or not all(map(dataclasses.is_dataclass, bases)):
        return None
    if isinstance(value, Mapping | Sequence) or is_missing(value):
        return None
    return tuple(field.name for field in dataclasses.fields(value))


def _plain(value: Any, is_key: bool) -> Any:
    """Return the value in types that msgspec writes as we want them, or raise NoJsonForm."""
    if type(value) in _ATOMS:
        return value
    if isinstance(value, enum.Enum):
        return _plain(value.value, is_key)
    if isinstance(value, str):
        try:
            # The round trip finds a lone surrogate, and turns a subclass, which msgspec refuses, into a plain
            # `str`. It goes through `str` itself, since a subclass may override `encode`.
            return str.encode(value).decode()
        except UnicodeEncodeError:  # It has a lone surrogate, which only `json` can escape.
            return msgspec.Raw(json.dumps(value))
    if isinstance(value, float | Decimal):
        finite = value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)
        if not finite:
            return msgspec.Raw(json.dumps(float(value)))  # NaN and Infinity, as Python reads them
        return value if isinstance(value, Decimal) else float(value)
    if isinstance(value, int):
        return int(value)
    if is_missing(value):
        return None
    if isinstance(value, datetime.date | datetime.time | Ticks | Interval):
        return value.isoformat()
    if duration := duration_of(value):
        microseconds, rest = divmod(duration.nanoseconds, 1000)
        if rest:
            return _with_nanoseconds(duration.nanoseconds)
        return datetime.timedelta(microseconds=microseconds)
    if isinstance(value, bytes) and is_key:
        return repr(bytes(value))
    if isinstance(value, Mapping):
        return _object(value, is_key)
    if isinstance(value, set | frozenset):
        return [_plain(item, is_key) for item in stable_sort(list(value))]
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return [_plain(item, is_key) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name), is_key) for field in dataclasses.fields(value)}
    if is_numpy(type(value)):
        return _plain(_of_numpy(value), is_key)
    if is_tensor(type(value)):
        return _plain(as_numpy(value), is_key)
    if is_model(type(value)):
        return _plain(value.model_dump(mode="json"), is_key)
    is_uuid = derives_from(type(value), "uuid", "UUID")
    is_number = hasattr(value, "conjugate")  # such as a Fraction or a complex
    if is_uuid or is_pandas(type(value), "Period") or (is_key and is_number):
        return str(value)
    raise NoJsonForm(value)


def _of_numpy(value: Any) -> Any:
    """Return a NumPy array or scalar as a value that is nearer to JSON, for `_plain` to finish."""
    is_scalar = derives_from(type(value), "numpy", "generic")
    if value.dtype.names or (value.dtype.kind in "Mm" and not is_scalar):
        return taken_apart(value)
    if value.dtype.kind == "M":
        return str(value)
    # A duration that has come this far has no fixed length, and a longdouble has no Python type.
    native = value.tolist()
    if value.dtype.kind == "m" or type(native) is type(value):
        raise NoJsonForm(value)
    return native


def _with_nanoseconds(total: int) -> str:
    """Return the ISO form of a duration of so many nanoseconds, which no timedelta can hold."""
    seconds, nanoseconds = divmod(abs(total), 10**9)
    sign = "-" if total < 0 else ""
    return f"{sign}PT{seconds}.{nanoseconds:09}S"


def _object(mapping: Mapping[Any, Any], is_key: bool) -> dict[str, Any]:
    """Return a mapping as a JSON object. A key that is not a string is named by its own JSON."""
    result = {}
    for key, item in mapping.items():
        name = _plain(key, is_key)
        if not isinstance(name, str):
            name = native_to_json(name).decode()
        result[name] = _plain(item, is_key)
    if len(result) < len(mapping):  # Two keys, such as 1 and "1", have got one name.
        raise NoJsonForm(mapping)
    return result
