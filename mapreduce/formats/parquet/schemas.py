"""The type that two columns have in common, and the type that a column is stored as.

A type is "given" if the user chose it or the input had it, and it is then stored as it is. A column's usual
type is the one that its values would get as Python objects, such as int64 for an int8.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import pyarrow
from pyarrow import types

from mapreduce.formats.parquet.tensors import is_fixed, is_ragged, ragged_type

# This is the type of dicts and MAPs that are all empty, since Parquet has no struct without fields. No value
# gives keys of this type, so it cannot be mistaken for another map.
EMPTY = pyarrow.map_(pyarrow.large_string(), pyarrow.null())
GIVEN = {b"given": b""}  # the metadata that marks a field whose type the user chose, or the input had
CATEGORIES = b"categories"  # in a field's metadata: its dictionary's values in their order, as JSON
OF_PANDAS = ("pandas.period", "pandas.interval")  # the names of pandas' extension types
# Of two time units, the later one here wins. Microseconds are the default, so a column has any other unit
# only because some value needs it.
_UNITS = ("us", "ns", "ms", "s")


class Misfit(Exception):
    """Says that one column cannot hold some values unchanged."""


@contextmanager
def in_column(name: str) -> Iterator[None]:
    """Turn any error in converting a column into a Misfit that names the column."""
    try:
        yield
    except (Misfit, pyarrow.ArrowException, OverflowError, TypeError, ValueError, RecursionError) as error:
        raise Misfit(f"in the column {name!r}: {error}") from None


def is_list(kind: Any) -> bool:
    """Return whether it is any of Arrow's list types. A map is none of them."""
    return hasattr(kind, "value_field")


def is_text(kind: Any) -> bool:
    """Return whether it is any of Arrow's string types."""
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def has_own_objects(kind: Any) -> bool:
    """Return whether it is an extension type whose Python values are not those of its storage."""
    return getattr(kind, "extension_name", "") in ("arrow.uuid", *OF_PANDAS) or is_fixed(kind)


def usual_type(kind: Any) -> Any:
    """Return the type that a column's values get once they are objects. A nested type stays as it is."""
    if types.is_dictionary(kind):
        return usual_type(kind.value_type)
    if isinstance(kind, pyarrow.Bool8Type):
        return pyarrow.bool_()
    if isinstance(kind, pyarrow.BaseExtensionType) and not has_own_objects(kind):
        return usual_type(kind.storage_type)
    if types.is_integer(kind) and kind != pyarrow.uint64():
        return pyarrow.int64()
    if types.is_floating(kind):
        return pyarrow.float64()
    if is_text(kind):
        return pyarrow.string()
    if types.is_large_binary(kind) or types.is_binary_view(kind) or types.is_fixed_size_binary(kind):
        return pyarrow.binary()
    if types.is_date64(kind):
        return pyarrow.date32()
    if types.is_time32(kind):
        return pyarrow.time64("us")
    if types.is_decimal(kind) and kind.bit_width < 128:
        return pyarrow.decimal128(kind.precision, kind.scale)
    return kind


def entries(maps: Any) -> Any:
    """Return a column of maps as lists of (key, value) structs, for which pyarrow has the kernels."""
    return maps.cast(pyarrow.list_(maps.type.field(0)))


def common_schema(schemas: Iterable[Any]) -> Any:
    """Return every column of any of the schemas, in the order of their first appearance."""
    fields: dict[str, Any] = {}
    uses: Counter[str] = Counter()
    count = 0
    for schema in filter(None, schemas):
        count += 1
        for field in schema:
            uses[field.name] += 1
            with in_column(field.name):
                fields[field.name] = _common_field(fields.get(field.name, field), field)
    return pyarrow.schema(
        field if uses[name] == count else _with_nulls(field) for name, field in fields.items()
    )


def _with_nulls(field: Any) -> Any:
    return field.with_nullable(True).with_type(ragged_type(field.type))


def _common_field(a: Any, b: Any) -> Any:
    """Return a field that holds the values of both. It stays marked as given only if they are alike."""
    if a.type == b.type and a.metadata == b.metadata:
        return a if a.nullable else b
    if types.is_null(a.type):
        return _with_nulls(b)
    if types.is_null(b.type):
        return _with_nulls(a)
    if a.type == b.type and not types.is_dictionary(a.type):
        return pyarrow.field(a.name, a.type)
    return pyarrow.field(a.name, common_type(usual_type(a.type), usual_type(b.type)))


def common_type(a: Any, b: Any) -> Any:
    """Return a type that holds the values of both, or raise Misfit."""
    if a != b and (is_fixed(a) or is_fixed(b)):
        return common_type(ragged_type(a), ragged_type(b))
    if a != b and is_ragged(a) and is_ragged(b):
        return pyarrow.struct({"data": common_type(a[0].type, b[0].type), "shape": a[1].type})
    for one, other in ((a, b), (b, a)):
        holds_fields = types.is_struct(other) or types.is_map(other)
        if one == other or types.is_null(one) or (one == EMPTY and holds_fields):
            return other
    if (usual_type(a), usual_type(b)) != (a, b):
        return common_type(usual_type(a), usual_type(b))

    def both(*tests: Any) -> bool:
        """Return whether each of the two types passes one of these tests."""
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
        (a_digits, a_scale), (b_digits, b_scale) = _digits(a), _digits(b)
        digits, scale = max(a_digits, b_digits), max(a_scale, b_scale)
        return pyarrow.decimal256(digits + scale, scale)
    if both(types.is_timestamp) and bool(a.tz) == bool(b.tz):
        return pyarrow.timestamp(max(a.unit, b.unit, key=_UNITS.index), a.tz if a.tz == b.tz else "UTC")
    if both(types.is_duration) or both(types.is_time64):
        return max(a, b, key=lambda kind: _UNITS.index(kind.unit))
    raise Misfit(f"it holds both {a} and {b} values")


def as_given(field: Any) -> Any:
    """Mark a field to be stored with the very type that it has."""
    return field.with_metadata((field.metadata or {}) | GIVEN)


def stored_schema(schema: Any) -> Any:
    """Return the schema that a file gets: given types as they are, and without our own metadata."""
    return pyarrow.schema(map(_stored_field, schema))


def _stored_field(field: Any) -> Any:
    metadata = field.metadata or {}
    if not GIVEN.items() <= metadata.items():
        return pyarrow.field(field.name, _stored(field.type))
    own = {name: text for name, text in metadata.items() if name not in (*GIVEN, CATEGORIES)}
    return pyarrow.field(field.name, field.type, field.nullable, own or None)


def _stored(kind: Any) -> Any:
    """Return the type that a column is stored as, if it was not given one.

    Decimals get one roomy type wherever it fits, so that the outputs of different runs agree.
    """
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
    """Return how many digits a decimal or integer type has before the point, and how many after it."""
    if not types.is_decimal(kind):
        return 20, 0  # No integer of 64 bits has more digits.
    return max(0, kind.precision - kind.scale), max(0, kind.scale)
