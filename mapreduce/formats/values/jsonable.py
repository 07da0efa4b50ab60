"""The JSON form of keys and values."""

import dataclasses
import datetime
import enum
import json
import math
import sys
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from mapreduce.core.durations import duration_of
from mapreduce.core.leaves.text import is_json
from mapreduce.core.missing import is_missing
from mapreduce.core.ordering import stable_sort
from mapreduce.formats.cells import Interval, Ticks
from mapreduce.formats.values.arrays import as_numpy, is_numpy, is_tensor, taken_apart

_ATOMS = frozenset({int, bool, type(None)})
_ENCODER = msgspec.json.Encoder(decimal_format="number")
native_to_json = _ENCODER.encode  # for a value of which `is_json` holds


class NoJsonForm(TypeError):
    def __init__(self, part: object) -> None:
        super().__init__(f"a {type(part).__name__} has no form as text or JSON; writer=Pickle() can keep it")


def is_model(kind: type) -> bool:
    return "pydantic.main" in sys.modules and issubclass(kind, sys.modules["pydantic.main"].BaseModel)


def is_pandas(kind: type, *names: str) -> bool:
    """Return whether it is one of these classes of pandas, which is not imported for that."""
    return kind.__name__ in names and kind.__module__.startswith("pandas")


def to_json(value: Any, *, is_key: bool = False) -> bytes:
    """Raises NoJsonForm. Every key has a form: in one, bytes become a string of escapes."""
    try:
        return native_to_json(_plain(value, is_key))
    except (RecursionError, OverflowError, ValueError):  # as for an int of more digits than Python writes
        raise NoJsonForm(value) from None


def to_json_lines(values: Collection[Any]) -> bytes | None:
    """A line of `to_json` for each, at several times the speed. None if any is of a type that JSON lacks."""
    try:
        return _ENCODER.encode_lines(values) if all(map(is_json, values)) else None
    except ValueError:  # such as a lone surrogate
        return None


def _plain(value: Any, is_key: bool) -> Any:
    if type(value) in _ATOMS:
        return value
    if isinstance(value, enum.Enum):
        return _plain(value.value, is_key)
    if isinstance(value, str):
        try:
            return str.encode(value).decode()
        except UnicodeEncodeError:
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
        return _with_nanoseconds(duration.nanoseconds) if rest else datetime.timedelta(0, 0, microseconds)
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
    if is_numpy(value):
        return _plain(_of_numpy(value), is_key)
    if is_tensor(type(value)):
        return _plain(as_numpy(value), is_key)
    if is_model(type(value)):
        return _plain(value.model_dump(mode="json"), is_key)
    is_uuid = "uuid" in sys.modules and isinstance(value, sys.modules["uuid"].UUID)
    if is_uuid or is_pandas(type(value), "Period") or (is_key and hasattr(value, "conjugate")):
        return str(value)
    raise NoJsonForm(value)


def _of_numpy(value: Any) -> Any:
    """Return an array or scalar as something nearer to JSON."""
    is_scalar = isinstance(value, sys.modules["numpy"].generic)
    if value.dtype.names or (value.dtype.kind in "Mm" and not is_scalar):
        return taken_apart(value)
    if value.dtype.kind == "M":
        return str(value)
    # A duration that has come this far has no fixed length, and a longdouble has no Python type.
    if value.dtype.kind == "m" or type(native := value.tolist()) is type(value):
        raise NoJsonForm(value)
    return native


def _with_nanoseconds(total: int) -> str:
    seconds, nanoseconds = divmod(abs(total), 10**9)
    return f"{'-' * (total < 0)}PT{seconds}.{nanoseconds:09}S"


def _object(mapping: Mapping[Any, Any], is_key: bool) -> dict[str, Any]:
    result = {}
    for key, item in mapping.items():
        name = _plain(key, is_key)
        result[name if isinstance(name, str) else native_to_json(name).decode()] = _plain(item, is_key)
    if len(result) < len(mapping):  # such as 1 and "1"
        raise NoJsonForm(mapping)
    return result
