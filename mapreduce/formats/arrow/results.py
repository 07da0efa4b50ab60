"""Turns what `map_table` returns, from whichever library, into a pyarrow table with the same values."""

import re
import sys
from typing import Any

import pyarrow

from mapreduce.formats.parquet.columns import column
from mapreduce.formats.parquet.dialects import range_indexes
from mapreduce.formats.parquet.extensions import check_readable
from mapreduce.formats.parquet.schemas import Misfit, in_column
from mapreduce.formats.values.libraries import derives_from

Key = str | tuple[str, ...] | None  # as `TableMapper.key`

# The types that these libraries export to Arrow as pointers, as other values or not at all.
_LOST_BY_POLARS = re.compile(r"\b(Object|U?Int128)\b")
_LOST_BY_DUCKDB = re.compile(r"\b(UHUGEINT|BIT|TIME WITH TIME ZONE)(?=[\[,)]|$)")
_QUOTED_NAME = re.compile(r"'[^']*'|\"[^\"]*\"")  # of a field or a category, within a type's description
_UNNAMED_INDEX = "__index_level_"


def read_all(result: Any) -> Any:
    """Return any library's table as pyarrow's, and anything else as it is.

    A lazy result, such as a DuckDB query, is computed here.
    """
    if derives_from(type(result), "pandas", "Series"):
        return _of_pandas(result.to_frame("value" if result.name is None else result.name))
    if derives_from(type(result), "pandas", "DataFrame"):
        return _of_pandas(result)
    if derives_from(type(result), "polars", "Series"):
        result = result.to_frame(result.name or "value")
    if derives_from(type(result), "polars", "DataFrame"):
        _check_exported(result.columns, result.dtypes, _LOST_BY_POLARS)
        return result.to_arrow()
    if derives_from(type(result), "duckdb", "DuckDBPyRelation"):
        _check_exported(result.columns, result.types, _LOST_BY_DUCKDB)
    if isinstance(result, pyarrow.RecordBatch):
        return pyarrow.Table.from_batches([result])
    # A ChunkedArray has the stream interface too, but is no table.
    if isinstance(result, pyarrow.Table | pyarrow.ChunkedArray) or not hasattr(result, "__arrow_c_stream__"):
        return result
    return pyarrow.RecordBatchReader.from_stream(result).read_all()


def _of_pandas(frame: Any) -> Any:
    """Return a pandas frame as a table, with its index as further columns."""
    # An index that is a range is made a column only if it has a name.
    has_name = any(name is not None for name in frame.index.names)
    table = pyarrow.Table.from_pandas(frame, preserve_index=True if has_name else None, nthreads=1)
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    for at, cells in enumerate([*(series for _, series in frame.items()), *levels]):
        if _holds_objects(cells):
            table = _with_exact_column(table, at, cells)
    return table


def _holds_objects(cells: Any) -> bool:
    """Return whether a pandas column holds Python objects, other than only strings."""
    distinct = getattr(cells.dtype, "categories", cells)
    infer_dtype = sys.modules["pandas"].api.types.infer_dtype
    return bool(distinct.dtype == "object" and infer_dtype(distinct) != "string")


def _with_exact_column(table: Any, at: int, cells: Any) -> Any:
    """Convert a column's objects again, since pyarrow forces them all into the type of the first."""
    name = table.column_names[at]
    objects = [
        None if is_na else cell for cell, is_na in zip(cells.tolist(), cells.isna().tolist(), strict=True)
    ]
    try:
        with in_column(name):
            exact = column(objects)
    except Misfit as error:
        raise TypeError(f"{error}. Convert its values to one type") from None
    # Where the types agree, pyarrow's column stays, since it takes a NaN in a list for pandas' null.
    return table if exact.type == table[at].type else table.set_column(at, name, exact)


def _check_exported(names: list[str], kinds: list[Any], lost: re.Pattern[str]) -> None:
    """Raise TypeError if a column's type, or one within it, matches `lost`."""
    for name, kind in zip(names, kinds, strict=True):
        if found := lost.search(_QUOTED_NAME.sub("", str(kind))):
            raise TypeError(
                f"the column {name!r} holds {found[0]}, which Arrow cannot. Cast it to another type"
            )


def checked_table(result: Any, key: Key) -> Any:
    """Return a mapper's result as the table that its pairs are made from.

    Raise TypeError unless the result is a table that has the key's columns, and whose values can be read.
    """
    if not isinstance(result, pyarrow.Table):
        hint = " Call collect() on it." if hasattr(result, "collect") else ""
        raise TypeError(f"map_table() must return a table or None, not a {type(result).__name__}.{hint}")
    names = result.column_names
    if twice := [name for name in names if names.count(name) > 1]:
        raise TypeError(f"map_table() returned two columns called {twice[0]!r}")
    table = _with_named_indexes(result)
    names = table.column_names
    if missing := [name for name in key_names(key) if name not in names]:
        raise TypeError(
            f"the key is {key!r}, but map_table() returned no column {missing[0]!r}, only {names}"
        )
    try:
        for field in table.schema:
            with in_column(field.name):
                check_readable(field)
    except Misfit as error:
        raise TypeError(f"{error}. Cast it to another type") from None
    return table


def _with_named_indexes(table: Any) -> Any:
    """Make a column of each pandas index that has a name, and drop the row numbers that a filter leaves."""
    metadata = table.schema.pandas_metadata or {}
    given_names = {each.get("field_name"): each["name"] for each in metadata.get("columns", ())}
    # pyarrow stores an index under such a name if it has none, or if a column has the same.
    unnamed = [
        name
        for name in table.column_names
        if name.startswith(_UNNAMED_INDEX) and name in metadata.get("index_columns", ())
    ]
    if table.num_rows:
        for name in unnamed:
            _check_droppable(table, table[name], given_names.get(name))
    for name, numbers in range_indexes(table.schema, table.num_rows).items():
        table = table.append_column(name, pyarrow.array(numbers, pyarrow.int64()))
    return table.drop_columns(unnamed)


def _check_droppable(table: Any, index: Any, name: str | None) -> None:
    """Raise TypeError unless a pandas index holds row numbers, or repeats the column of its name."""
    if name in table.column_names:
        if not index.equals(table[name]):
            raise TypeError(
                f"map_table() returned a pandas index and a different column, both called {name!r}. "
                "Rename the index with rename_axis(), or drop it with reset_index(drop=True)"
            )
    elif not pyarrow.types.is_integer(index.type):
        raise TypeError(
            f"map_table() returned a pandas index of {index.type} that has no name, so its labels would be "
            "lost. Name it with rename_axis(), or drop it with reset_index(drop=True)"
        )


def key_names(key: Key) -> tuple[str, ...]:
    """Return the names of the columns that make the key."""
    if key is None:
        return ()
    return (key,) if isinstance(key, str) else key
