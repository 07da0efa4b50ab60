"""A table that a mapper has made, as pairs for the shuffle or as rows for a writer."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow
from pyarrow import compute, types

from mapreduce.core.leaves.arrow import ArrowColumn, ArrowPairs, arrow_lines
from mapreduce.core.native import Collector
from mapreduce.formats.arrow.results import Key, key_names
from mapreduce.formats.base.writer import Unwritable, Writer
from mapreduce.formats.columns.table_writer import ArrowRows, Row
from mapreduce.formats.csv import Csv
from mapreduce.formats.jsonlines import JsonLines
from mapreduce.formats.parquet import Parquet
from mapreduce.formats.parquet.schemas import usual_type
from mapreduce.formats.parquet.values import times, to_values

_WRITERS = (Csv, JsonLines, Parquet)
_KINDS = {"bool": bool, "int64": int, "double": float, "string": str, "binary": bytes}


def pairs_of(batch: Any, key: Key, out: Collector) -> ArrowPairs:
    columns = {name: _native(batch[name]) for name in batch.column_names}
    keys = [columns.pop(name) for name in key_names(key)]
    # A lone column is the whole value, unless a built-in reducer asks for it by name.
    is_dict = any(name in out.fields() and not _has_field(batch[name].type, name) for name in columns)
    return ArrowPairs(out, batch.num_rows, keys, columns, is_tuple=isinstance(key, tuple), is_dict=is_dict)


def _has_field(kind: Any, name: str) -> bool:
    return types.is_struct(kind) and name in kind.names


class _Rows:
    """Flat columns under the names that a table writer gives them."""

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
        keys = {f"key {at}": self.arrays[name] for at, name in enumerate(names)}
        numbered = pyarrow.table(keys | {"row": compute.indices_nonzero(pyarrow.repeat(True, len(self)))})
        groups = numbered.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
        values = zip(*(_objects(groups[key].combine_chunks()) for key in keys), strict=True)
        others = {name: array for name, array in self.arrays.items() if name not in names}
        for each, rows in zip(values, groups["row_list"], strict=True):
            yield each, _Rows({name: array.take(rows.values) for name, array in others.items()})

    def lines(
        self, names: list[str], gaps: list[bytes], treatments: bytes, spell: Callable[[Any], bytes]
    ) -> bytes:
        return arrow_lines(len(self), [_native(self.column(name)) for name in names], gaps, treatments, spell)


def rows_of(batch: Any, key: Key, writer: Writer | None) -> ArrowRows | None:
    """None if the rows would depend on their cells, as where a struct is spread over columns."""
    # A subclass of one of these may count on pairs.
    if type(writer) not in _WRITERS or not isinstance(writer, _WRITERS):
        return None
    arrays = [_usual(array) for array in batch.columns]
    if not all(_is_flat(array.type) for array in arrays):
        return None
    # The writer lays out one pair whose cells are the numbers of their columns.
    numbers = {name: number for number, name in enumerate(batch.column_names)}
    keys = tuple(numbers.pop(name) for name in key_names(key))
    value = numbers if len(numbers) > 1 else next(iter(numbers.values()), None)
    try:
        (row,) = writer.rows([(keys[0] if isinstance(key, str) else keys or None, value)])
    except Unwritable:
        return None
    if not row or not all(isinstance(number, int | None) for number in row.values()):
        return None
    nulls = pyarrow.nulls(batch.num_rows)
    return _Rows({name: nulls if number is None else arrays[number] for name, number in row.items()})


def _is_flat(kind: Any) -> bool:
    return bool(str(kind) in _KINDS or types.is_null(kind) or types.is_decimal(kind) or _is_usual_time(kind))


def _is_usual_time(kind: Any) -> bool:
    """Other units would be written otherwise by way of objects."""
    return bool(types.is_date32(kind) or getattr(kind, "unit", None) == "us")


def _usual(array: Any) -> Any:
    """In the type that its values would get, if they were objects."""
    kind = array.type
    if types.is_dictionary(kind):
        return _usual(array.dictionary).take(array.indices)
    if kind == pyarrow.uint64() and not (compute.max(array).as_py() or 0) >> 63:
        return array.cast(pyarrow.int64())
    if isinstance(kind, pyarrow.BaseExtensionType) or kind == usual_type(kind):
        return array
    return array.cast(usual_type(kind))


def _native(array: Any) -> ArrowColumn:
    array = _usual(array)
    if kind := _KINDS.get(str(array.type)):
        valid, *offsets, data = array.buffers()
        return ArrowColumn(kind, array.offset, valid, offsets[0] if offsets else None, data)
    if types.is_null(array.type):
        return ArrowColumn(int, 0, bytes(len(array) // 8 + 1), None, bytes(8 * len(array)))
    if types.is_temporal(array.type) or types.is_decimal(array.type):  # an object for each distinct value
        encoded = array.dictionary_encode()
        objects, indices = _objects(encoded.dictionary), encoded.indices.cast(pyarrow.int64())
    else:
        objects, indices = _objects(array), pyarrow.array(range(len(array)), pyarrow.int64())
    valid, data = indices.buffers()
    return ArrowColumn(object, indices.offset, valid, None, data, objects)


def _objects(array: Any) -> list[Any]:
    return to_values(array, array, lambda same, _: times(same))
