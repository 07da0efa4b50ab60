"""Hands on a table that a mapper has made, as pairs for the shuffle or as rows for a writer.

The table comes as Arrow record batches, and `key` names its columns that make the key. A table writer is
`Csv`, `JsonLines` or `Parquet`, which can write the columns without making pairs of them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow
from pyarrow import compute, types

from mapreduce.core.leaves.arrow import ArrowColumn, ArrowPairs, arrow_lines
from mapreduce.core.native import Collector
from mapreduce.formats.arrow.results import Key, key_names
from mapreduce.formats.base.writer import Unwritable, Writer
from mapreduce.formats.columns.table_writer import ArrowRows, Row
from mapreduce.formats.columns.typed import has_64_bits
from mapreduce.formats.csv import Csv
from mapreduce.formats.ipc import ArrowIpc
from mapreduce.formats.jsonlines import JsonLines
from mapreduce.formats.parquet import Parquet
from mapreduce.formats.parquet.casts import row_numbers
from mapreduce.formats.parquet.schemas import usual_type
from mapreduce.formats.parquet.values import times, to_values

_WRITERS = (ArrowIpc, Csv, JsonLines, Parquet)
# The core reads columns of these Arrow types straight from their buffers.
_KINDS = {"bool": bool, "int64": int, "double": float, "string": str, "binary": bytes}


def pairs_of(batch: Any, key: Key, out: Collector, *, as_dicts: bool = False) -> ArrowPairs:
    """Return the pairs of a record batch, which the core can emit to `out` straight from its columns."""
    columns = {name: _native(batch[name]) for name in batch.column_names}
    keys = [columns.pop(name) for name in key_names(key)]
    # A lone column is the whole value, unless a built-in reducer asks for it by name.
    is_asked_for = any(name in out.fields() and not _has_field(batch[name].type, name) for name in columns)
    is_dict = as_dicts or is_asked_for
    return ArrowPairs(out, batch.num_rows, keys, columns, is_tuple=isinstance(key, tuple), is_dict=is_dict)


def _has_field(kind: Any, name: str) -> bool:
    return types.is_struct(kind) and name in kind.names


class _Rows:
    """Holds flat columns under the names that a table writer gives them. It is an `ArrowRows`."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self.arrays, self.names = arrays, list(arrays)

    def __len__(self) -> int:
        return len(self.arrays[self.names[0]])

    def dicts(self) -> list[Row]:
        rows = zip(*map(_objects, self.arrays.values()), strict=True)
        return [dict(zip(self.names, row, strict=True)) for row in rows]

    def column(self, name: str) -> Any:
        return self.arrays[name] if name in self.arrays else pyarrow.nulls(len(self))

    def split(self, names: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], "_Rows"]]:
        """Yield each combination of values in these columns, with the other columns of its rows."""
        keys = {f"key {at}": self.arrays[name] for at, name in enumerate(names)}
        numbered = pyarrow.table(keys | {"row": row_numbers(len(self))})
        groups = numbered.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
        values = zip(*(_objects(groups[key].combine_chunks()) for key in keys), strict=True)
        others = {name: array for name, array in self.arrays.items() if name not in names}
        for each, rows in zip(values, groups["row_list"], strict=True):
            yield each, _Rows({name: array.take(rows.values) for name, array in others.items()})

    def lines(
        self, names: list[str], gaps: list[bytes], treatments: bytes, spell: Callable[[Any], bytes]
    ) -> bytes:
        """Return a line of text for each row, with the cells of these columns.

        One of the `gaps` stands before each cell, and the last after them all. `treatments` says which bytes
        make a string need quotes or `spell`, which gives the bytes of a cell that the core cannot write.
        """
        return arrow_lines(len(self), [_native(self.column(name)) for name in names], gaps, treatments, spell)


def rows_of(batch: Any, key: Key, writer: Writer | None, *, as_dicts: bool = False) -> ArrowRows | None:
    """Return a record batch as the rows that the writer would make of its pairs.

    Return None if the writer needs the pairs themselves: if it is not one of our table writers, or if a row
    would depend on its cells, as where a struct is spread over columns.
    """
    # A subclass of one of these may count on pairs.
    if type(writer) not in _WRITERS or not isinstance(writer, _WRITERS):
        return None
    arrays = [_usual(array) for array in batch.columns]
    if not all(_is_flat(array.type) for array in arrays):
        return None
    # To learn where the writer would put each column, it is given one pair whose cells are column numbers.
    numbers = {name: number for number, name in enumerate(batch.column_names)}
    keys = tuple(numbers.pop(name) for name in key_names(key))
    pair_key = keys[0] if isinstance(key, str) else keys
    value = numbers if as_dicts or len(numbers) > 1 else next(iter(numbers.values()), None)
    try:
        (row,) = writer.rows([(pair_key if keys else None, value)])
    except Unwritable:  # The real pairs may still fit, and if not, they give the right error.
        return None
    if not row or not all(isinstance(number, int | None) for number in row.values()):
        return None
    nulls = pyarrow.nulls(batch.num_rows)
    return _Rows({name: nulls if number is None else arrays[number] for name, number in row.items()})


def _is_flat(kind: Any) -> bool:
    """Return whether a column of this type is written the same as its values would be as objects."""
    return bool(str(kind) in _KINDS or types.is_null(kind) or types.is_decimal(kind) or _is_usual_time(kind))


def _is_usual_time(kind: Any) -> bool:
    """Return whether it is a date, or is in microseconds, as Python's own times are."""
    return bool(types.is_date32(kind) or getattr(kind, "unit", None) == "us")


def _usual(array: Any) -> Any:
    """Return the column in the type that its values would get, if they were objects."""
    kind = array.type
    if types.is_dictionary(kind):
        return _usual(array.dictionary).take(array.indices)
    if kind == pyarrow.uint64() and has_64_bits(compute.max(array).as_py() or 0):
        return array.cast(pyarrow.int64())
    if isinstance(kind, pyarrow.BaseExtensionType) or kind == usual_type(kind):
        return array
    return array.cast(usual_type(kind))


def _native(array: Any) -> ArrowColumn:
    """Return the column as the core reads it: by its buffers, or else as indices into a list of objects."""
    array = _usual(array)
    if kind := _KINDS.get(str(array.type)):
        valid, *offsets, data = array.buffers()
        return ArrowColumn(
            kind, start=array.offset, valid=valid, offsets=offsets[0] if offsets else None, data=data
        )
    if types.is_null(array.type):
        none_valid = bytes(len(array) // 8 + 1)
        return ArrowColumn(int, start=0, valid=none_valid, offsets=None, data=bytes(8 * len(array)))
    if types.is_temporal(array.type) or types.is_decimal(array.type):
        # These repeat, so an object is made only for each distinct value.
        encoded = array.dictionary_encode()
        objects, indices = _objects(encoded.dictionary), encoded.indices.cast(pyarrow.int64())
    else:
        objects, indices = _objects(array), pyarrow.array(range(len(array)), pyarrow.int64())
    valid, data = indices.buffers()
    return ArrowColumn(object, start=indices.offset, valid=valid, offsets=None, data=data, objects=objects)


def _objects(array: Any) -> list[Any]:
    """Return the Python values of a column, as the Parquet reader gives them."""
    return to_values(array, wrapped=array, int96=lambda same, _: times(same))
