"""Casts Arrow columns without changing any value.

Even pyarrow's "safe" casts round a number, drop a time of day or drop a struct's field.

`Misfit` is the error which says that a column cannot hold some values unchanged. `kind` is an Arrow type.
"""

from typing import Any

import pyarrow
from pyarrow import compute, types

from mapreduce.formats.parquet import tensors
from mapreduce.formats.parquet.schemas import Misfit, entries, in_column, is_list, is_text


def cast_table(table: Any, schema: Any) -> Any:
    """Return the table with this schema, or raise Misfit. A column that the table lacks is all null."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    columns, present = [], set(table.column_names)
    for field in schema:
        with in_column(field.name):
            array = table[field.name].combine_chunks() if field.name in present else pyarrow.nulls(len(table))
            columns.append(cast(array, field.type))
    return pyarrow.table(columns, schema=schema)


def cast(array: Any, kind: Any) -> Any:
    """Return the column with this type. Raise Misfit, or an error of pyarrow's, if a value would change."""
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return _nulls(len(array), kind)
    if tensors.is_fixed(array.type) and not types.is_fixed_size_list(kind):
        if tensors.is_fixed(kind) and kind.shape != array.type.shape:
            raise Misfit(f"an array of the shape {array.type.shape} does not fit {kind}")
        if not tensors.is_fixed(kind):
            return cast(tensors.as_ragged(array), kind)
    if isinstance(kind, pyarrow.BaseExtensionType):
        return pyarrow.ExtensionArray.from_storage(kind, cast(array, kind.storage_type))
    if isinstance(array.type, pyarrow.BaseExtensionType):
        return cast(array.storage, kind)
    if types.is_dictionary(array.type):
        return cast(array.dictionary_decode(), kind)
    if types.is_dictionary(kind):
        return cast(array, kind.value_type).dictionary_encode().cast(kind)
    if types.is_nested(kind) or types.is_nested(array.type):
        return _nested(array, kind).cast(kind)
    return _flat(array, kind)


def _nulls(count: int, kind: Any) -> Any:
    # pyarrow.nulls() would put nulls in a struct's required fields too, which Parquet's writer refuses.
    return pyarrow.array([None] * count, kind) if types.is_struct(kind) else pyarrow.nulls(count, kind)


def row_numbers(count: int) -> Any:
    """Return the column 0, 1, 2 and so on, without making a Python object for each."""
    return compute.indices_nonzero(pyarrow.repeat(True, count))


def lists_of(items: Any, lengths: Any) -> Any:
    """Return a column of lists that take so many of the items each. A null length gives a null list."""
    return pyarrow.ListArray.from_arrays(_offsets(lengths), items, mask=lengths.is_null())


def maps_of(keys: Any, items: Any, lengths: Any) -> Any:
    """Return a column of maps that take so many of the keys and items each. A null length gives a null."""
    if keys.null_count:
        raise Misfit("a key of a map is None")
    return pyarrow.MapArray.from_arrays(_offsets(lengths), keys, items, mask=lengths.is_null())


def _offsets(lengths: Any) -> Any:
    """Return where each list of these lengths begins, and where the last one ends."""
    sizes = pyarrow.concat_arrays([pyarrow.array([0], "int32"), lengths.fill_null(0).cast("int32")])
    return compute.cumulative_sum_checked(sizes)


def _nested(array: Any, kind: Any) -> Any:
    """Cast the parts of a column of maps, lists or structs, so that pyarrow can safely cast the whole."""
    if types.is_map(array.type) and types.is_map(kind):
        pairs = entries(array)
        keys, items = pairs.flatten().flatten()
        return maps_of(cast(keys, kind.key_type), cast(items, kind.item_type), pairs.value_lengths())
    if is_list(array.type) and is_list(kind):
        return _lists_like(kind, cast(array.flatten(), kind.value_type), array.value_lengths())
    if types.is_struct(kind) and types.is_struct(array.type):
        return _structs(array, dict(zip(array.type.names, array.flatten(), strict=True)), kind)
    if types.is_struct(kind) and types.is_map(array.type) and not len(entries(array).flatten()):
        return _structs(array, {}, kind)  # Dicts that are all empty were taken for maps.
    raise Misfit(f"a value of {array.type} does not fit {kind}")


def _structs(array: Any, fields: dict[str, Any], kind: Any) -> Any:
    """Return structs of the type `kind` from these columns of fields. They are null where `array` is."""
    columns = [cast(fields.pop(field.name, pyarrow.nulls(len(array))), field.type) for field in kind]
    if lost := [name for name, column in fields.items() if column.null_count < len(column)]:
        raise Misfit(f"the field {lost[0]!r} does not fit {kind}")
    if array.null_count and not all(field.nullable for field in kind):
        # A required field must have a value even where the struct is null, so it gets that of a valid row.
        rows = row_numbers(len(array))
        first_valid = rows[array.is_valid().index(True).as_py()]
        rows = compute.if_else(array.is_valid(), rows, first_valid)
        columns = [column.take(rows) for column in columns]
    return pyarrow.StructArray.from_arrays(columns, kind.names, mask=array.is_null())


def _lists_like(kind: Any, items: Any, lengths: Any) -> Any:
    """Return lists that can be cast to `kind`. pyarrow has no sound cast to a list view."""
    if not (types.is_list_view(kind) or types.is_large_list_view(kind)):
        return lists_of(items, lengths)
    views = pyarrow.ListViewArray if types.is_list_view(kind) else pyarrow.LargeListViewArray
    return views.from_arrays(
        _offsets(lengths)[:-1], lengths.fill_null(0), items, kind, mask=lengths.is_null()
    )


def _flat(array: Any, kind: Any) -> Any:
    """Cast a column that is not nested, and check that each value comes back from the new type."""
    given = array.type
    # Going by way of a double lets the check below refuse a number that a narrower float would round.
    if is_text(given) and types.is_floating(kind):
        return cast(array.cast("double"), kind)
    if is_text(given) or is_text(kind):
        return array.cast(kind)  # pyarrow parses text strictly, and prints a value in full.
    if types.is_timestamp(given) and types.is_timestamp(kind) and bool(given.tz) != bool(kind.tz):
        # Only with UTC does gaining or losing a zone leave the time of day as it was.
        if (given.tz or kind.tz) not in ("UTC", "+00:00"):
            raise Misfit(f"a value of {given} does not fit {kind}")
        return array.cast(kind)
    if types.is_decimal(kind) and (types.is_floating(given) or types.is_integer(given)):
        return array.cast("string").cast(kind)  # By way of its printed form, 0.1 is a tenth.
    if types.is_decimal(given) and types.is_floating(kind):
        result = array.cast("string").cast(kind)
        same = compute.equal(result.cast("string").cast(given), array)
    elif types.is_floating(given) and types.is_floating(kind):
        # A narrower float will do if it is printed as the same number, as 0.1 is.
        result, wide = array.cast(kind), array.cast("double")
        exact, printed = result.cast("double"), result.cast("string").cast("double")
        equal = compute.or_(compute.equal(exact, wide), compute.equal(printed, wide))
        same = compute.or_(equal, wide.is_nan())
    else:
        result = array.cast(kind)
        same = compute.equal(result.cast(given), array)
    index = same.index(False).as_py()
    if index >= 0:
        raise Misfit(f"{array[index]} does not fit {kind}")
    return result
