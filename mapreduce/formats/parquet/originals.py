"""Gives a written column the Arrow type that it was read with, if that holds each value unchanged.

A map task describes each column that it has seen as a serialised field (`columns_of`), and the writer later
gets that description back (`as_original`). The categories of a dictionary column are its distinct values, in
their stored order.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow
from pyarrow import compute, types

from mapreduce.formats.columns.origins import KEY, NAMED, VALUE, Found
from mapreduce.formats.parquet.casts import cast
from mapreduce.formats.parquet.extensions import read_schema
from mapreduce.formats.parquet.schemas import (
    CATEGORIES,
    GIVEN,
    Misfit,
    entries,
    has_own_objects,
    is_list,
    usual_type,
)

_DICTIONARY_VALUES = (pyarrow.string(), pyarrow.large_string())  # Parquet gives back no other dictionary.
_UTC = {"UTC", "+00:00"}
_FAMILIES = (types.is_integer, types.is_decimal, types.is_time, types.is_duration)


def columns_of(table: Any, keys: Sequence[str] | None = None) -> Found:
    """Return what a table says about its columns, for the step's writer to use.

    For a mapper's result, `keys` names the key's columns, and the other columns are the value.

    Each description is filed under a role: NAMED by the column's name, KEY by its position in the key, and
    VALUE if one column is the whole value. Only what all of the step's tables agree on is kept.
    """
    fields = {
        field.name: _described(field, array)
        for field, array in zip(table.schema, table.columns, strict=True)
        if not types.is_null(field.type)
    }
    found: Found = {(NAMED, name): field for name, field in fields.items()}
    if keys is None:
        return found
    found |= {(KEY, at): fields[name] for at, name in enumerate(keys) if name in fields}
    values = [name for name in table.column_names if name not in keys]
    if len(values) != 1:
        return found | {(VALUE, "name"): b""}  # This disagrees with any table that has one such column.
    if values[0] in fields:
        found[VALUE, "field"] = fields[values[0]]
    return found | {(VALUE, "exists"): b"yes", (VALUE, "name"): values[0].encode()}


def _described(field: Any, array: Any) -> bytes:
    """Return a column's field as a serialised schema, with its categories if their order matters."""
    # A column's number in one file would be wrong in another.
    metadata = {name: text for name, text in (field.metadata or {}).items() if name != b"PARQUET:field_id"}
    if types.is_dictionary(field.type) and field.type.value_type not in _DICTIONARY_VALUES:
        field = field.with_type(field.type.value_type)
    elif types.is_dictionary(field.type) and _needs_categories(field.type):
        whole = array.combine_chunks() if isinstance(array, pyarrow.ChunkedArray) else array
        metadata[CATEGORIES] = msgspec.json.encode(whole.dictionary.to_pylist())
    return bytes(pyarrow.schema([field.with_metadata(metadata | GIVEN)]).serialize())


def _needs_categories(kind: Any) -> bool:
    """Return whether a dictionary that is made anew could have another order, or outgrow its indices."""
    return bool(kind.ordered or kind.index_type.bit_width < 32)


def as_original(name: str, array: Any, described: bytes | None) -> tuple[Any, Any]:
    """Return the field and the array to write: those that `columns_of` described, if the values fit them."""
    if described:
        field = read_schema(described).field(0)
        try:
            original = _converted(array, field)
            if original is not None:
                return field.with_name(name).with_nullable(field.nullable or array.null_count > 0), original
        except (Misfit, pyarrow.ArrowException):  # The mapper has made values that need a wider type.
            pass
    return pyarrow.field(name, array.type), array


def _converted(array: Any, field: Any) -> Any:
    """Return the column in the type of a described field, or None if it may not become that."""
    kind = field.type
    if CATEGORIES not in field.metadata:
        return cast(array, kind) if _may_become(array, kind) else None
    if not _may_become(array, kind.value_type):
        return None
    categories = pyarrow.array(msgspec.json.decode(field.metadata[CATEGORIES]), kind.value_type)
    indices = compute.index_in(cast(array, kind.value_type), categories).cast(kind.index_type)
    if indices.null_count > array.null_count:  # Some value is not among the categories.
        return None
    return pyarrow.DictionaryArray.from_arrays(indices, categories, ordered=kind.ordered)


def _may_become(array: Any, kind: Any) -> bool:
    """Return whether it is safe to try `cast` to this type.

    It is if the cast either refuses, or gives values that are read back from Parquet as the same objects.
    """
    given = array.type
    if types.is_interval(kind) or types.is_union(kind) or getattr(kind, "scale", 0) < 0:
        return False  # Parquet cannot store these.
    if given == kind:
        return True
    if types.is_dictionary(kind):
        return not _needs_categories(kind) and _may_become(array, kind.value_type)
    if types.is_null(given):
        return not types.is_run_end_encoded(kind)
    if isinstance(kind, pyarrow.BaseExtensionType):
        if isinstance(kind, pyarrow.Bool8Type):
            return bool(types.is_boolean(given))
        return not has_own_objects(kind) and _may_become(array, kind.storage_type)
    if types.is_nested(given) or types.is_nested(kind):
        return _parts_may_become(array, kind)
    if types.is_floating(given) and types.is_floating(kind):
        is_exact = compute.equal(array.cast(kind).cast(given), array)
        return not compute.or_(is_exact, array.is_nan()).false_count
    if types.is_timestamp(given) and types.is_timestamp(kind):
        return given.tz == kind.tz or {given.tz, kind.tz} <= _UTC
    return usual_type(given) == usual_type(kind) or any(test(given) and test(kind) for test in _FAMILIES)


def _parts_may_become(array: Any, kind: Any) -> bool:
    """Return whether `_may_become` holds for each part of a column of maps, lists or structs."""
    given = array.type
    if types.is_map(given) and types.is_map(kind):
        fields = [kind.key_field, kind.item_field]
        parts = entries(array).flatten().flatten()
    elif is_list(given) and is_list(kind):
        fields, parts = [kind.value_field], [array.flatten()]
    elif types.is_struct(given) and types.is_struct(kind) and given.names == kind.names:
        fields, parts = list(kind), array.drop_null().flatten()
    else:
        return False
    return all(
        (not len(part) or _may_become(part, field.type)) and (field.nullable or not part.null_count)
        for field, part in zip(fields, parts, strict=True)
    )
