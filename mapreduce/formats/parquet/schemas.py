"""The type that two columns have in common, and the type that a column is stored as."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import pyarrow
from pyarrow import types

# Of dicts and MAPs that are all empty. Parquet has no struct without fields, and no value gives such keys.
EMPTY = pyarrow.map_(pyarrow.large_string(), pyarrow.null())
GIVEN = {b"given": b""}  # the metadata of a field whose type the user chose
# Microseconds are the default, so any other unit is there because some value needs it.
_UNITS = ("us", "ns", "ms", "s")


class Misfit(Exception):
    """Values that one column cannot hold unchanged."""


@contextmanager
def in_column(name: str) -> Iterator[None]:
    try:
        yield
    except (Misfit, pyarrow.ArrowException, OverflowError, TypeError, ValueError, RecursionError) as error:
        raise Misfit(f"in the column {name!r}: {error}") from None


def is_list(kind: Any) -> bool:
    return hasattr(kind, "value_field")


def entries(maps: Any) -> Any:
    """As lists of structs, for which pyarrow has the kernels."""
    return maps.cast(pyarrow.list_(maps.type.field(0)))


def common_schema(schemas: Iterable[Any]) -> Any:
    """Every column of any, in the order of their first appearance."""
    fields: dict[str, Any] = {}
    for schema in schemas:
        for field in schema:
            if (earlier := fields.setdefault(field.name, field)).type != field.type:
                with in_column(field.name):
                    fields[field.name] = earlier.with_type(common_type(earlier.type, field.type))
    return pyarrow.schema(fields.values())


def common_type(a: Any, b: Any) -> Any:
    for one, other in ((a, b), (b, a)):
        holds_fields = types.is_struct(other) or types.is_map(other)
        if one == other or types.is_null(one) or (one == EMPTY and holds_fields):
            return other

    def both(*tests: Any) -> bool:
        return all(any(test(kind) for test in tests) for kind in (a, b))

    if both(types.is_map):
        return pyarrow.map_(common_type(a.key_type, b.key_type), common_type(a.item_type, b.item_type))
    if both(is_list):
        return pyarrow.list_(common_type(a.value_type, b.value_type))
    if both(types.is_struct):
        fields: dict[str, list[Any]] = {}
        for field in (*a, *b):
            fields.setdefault(field.name, []).append(field.type)
        return pyarrow.struct({name: reduce(common_type, kinds) for name, kinds in fields.items()})
    if both(types.is_integer):
        return pyarrow.uint64() if pyarrow.uint64() in (a, b) else pyarrow.int64()
    if both(types.is_integer, types.is_floating):
        return pyarrow.float64()
    if both(types.is_integer, types.is_decimal):
        digits, scale = map(max, _digits(a), _digits(b))
        return pyarrow.decimal256(digits + scale, scale)
    if both(types.is_timestamp) and bool(a.tz) == bool(b.tz):
        return pyarrow.timestamp(max(a.unit, b.unit, key=_UNITS.index), a.tz if a.tz == b.tz else "UTC")
    if both(types.is_duration) or both(types.is_time64):
        return max(a, b, key=lambda kind: _UNITS.index(kind.unit))
    raise Misfit(f"it holds both {a} and {b} values")


def stored_schema(schema: Any) -> Any:
    return pyarrow.schema(
        (field.name, field.type if field.metadata == GIVEN else _stored(field.type)) for field in schema
    )


def _stored(kind: Any) -> Any:
    """Decimals get one roomy type wherever it fits, so that the outputs of different runs agree."""
    if types.is_map(kind):
        return pyarrow.map_(_stored(kind.key_type), _stored(kind.item_type))
    if is_list(kind):
        return pyarrow.list_(_stored(kind.value_type))
    if types.is_struct(kind):
        return pyarrow.struct((field.name, _stored(field.type)) for field in kind)
    if not types.is_decimal(kind):
        return kind
    digits, scale = _digits(kind)
    if digits + scale > 38:
        return pyarrow.decimal256(76, scale)
    return pyarrow.decimal128(38, max(18, scale) if digits <= 20 else scale)


def _digits(kind: Any) -> tuple[int, int]:
    """Before the point, and after it."""
    return (max(0, kind.precision - kind.scale), max(0, kind.scale)) if types.is_decimal(kind) else (20, 0)
