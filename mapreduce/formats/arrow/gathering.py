"""Pieces of a text file, gathered into tables."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any, NamedTuple, get_args

import pyarrow

from mapreduce.core.leaves.columns import ColumnBuilder
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.typed import SCALARS, converted
from mapreduce.formats.streams.source import Source

_TYPES = {str: "string", int: "int64", float: "double", bool: "bool", date: "date32"}
PART_BYTES = 2048  # the objects around the fewest rows


class Column(NamedTuple):
    name: str
    kind: Any
    position: int = -1  # among the cells of a CSV row
    absent: bytes = b"null"  # the text that stands for a cell that a row lacks


class Gatherer:
    """A piece goes to `builder` and is then `noted`. One that it does not take comes as rows instead."""

    def __init__(self, source: Source, columns: list[Column], most_bytes: int) -> None:
        self._source, self._columns, self._most_bytes = source, columns, most_bytes
        self._schema = pyarrow.schema((column.name, _arrow_type(column.kind)) for column in columns)
        self.is_flat = all(column.kind in SCALARS for column in columns)
        flat = columns if self.is_flat else []
        self.builder = ColumnBuilder((name.encode(), *rest) for name, *rest in flat)  # type: ignore[misc]
        self._parts: list[Any] = []
        self._starts: list[int] = []
        self._places: list[Callable[[int], str]] = []
        self._rows = self._size_bytes = 0

    def note(self, rows: int, place: Callable[[int], str]) -> None:
        self._starts.append(self._rows)
        self._places.append(place)
        self._rows += rows
        self._source.has_gathered |= rows > 0

    def add_rows(self, batch: Batch, convert: Callable[[Any], dict[str, Any]], text_bytes: int) -> None:
        """`text_bytes` is about what the batch keeps in order to quote a line."""

        def cells(row: Any) -> list[Any]:
            row = convert(row)
            return [_encodable(row[column.name]) for column in self._columns]

        for good in converted(self._source, batch, cells):
            if rows := [row for _, row in good.records]:
                self._end_part()
                columns = zip(zip(*rows, strict=True), self._schema.types, strict=True)
                arrays = [pyarrow.array(cells, kind) for cells, kind in columns]
                self._parts.append(part := pyarrow.RecordBatch.from_arrays(arrays, schema=self._schema))
                self.note(len(rows), good.place)
                self._size_bytes += part.nbytes + PART_BYTES
        self._size_bytes += text_bytes

    def _end_part(self) -> None:
        if rows := self.builder.rows:
            self._size_bytes += self.builder.size_bytes
            taken = zip(self._schema.types, self.builder.take(), strict=True)
            arrays = [_array(kind, rows, *content) for kind, content in taken]
            self._parts.append(pyarrow.RecordBatch.from_arrays(arrays, schema=self._schema))

    def take_if_full(self) -> Iterator[Batch]:
        if self._size_bytes + self.builder.size_bytes >= self._most_bytes:
            yield from self.take()

    def take(self) -> Iterator[Batch]:
        self._end_part()
        parts, starts, places = self._parts, self._starts, self._places
        self._parts, self._starts, self._places = [], [], []
        self._rows = self._size_bytes = 0

        def place(row: int) -> str:
            piece = bisect_right(starts, row) - 1
            return places[piece](row - starts[piece])

        if parts:
            yield Batch([(self._source.path, pyarrow.Table.from_batches(parts).combine_chunks())], place)


def repeated(value: Any, kind: type, rows: int) -> Any:
    return pyarrow.repeat(pyarrow.scalar(value, _arrow_type(kind)), rows)


def _arrow_type(kind: Any) -> Any:
    if isinstance(kind, dict):
        return pyarrow.struct({name: _arrow_type(each) for name, each in kind.items()})
    if kind in _TYPES:
        return pyarrow.type_for_alias(_TYPES[kind])
    return pyarrow.list_(_arrow_type(*get_args(kind)))


def _array(kind: Any, rows: int, nulls: int, content: list[bytes | None]) -> Any:
    stored = pyarrow.uint8() if kind == pyarrow.bool_() else kind
    buffers = [None if data is None else pyarrow.py_buffer(data) for data in content]
    array = pyarrow.Array.from_buffers(stored, rows, buffers, nulls)
    return array if stored is kind else array.cast(kind)


def _encodable(cell: Any) -> Any:
    if type(cell) is str and not cell.isascii():
        try:
            cell.encode()
        except UnicodeEncodeError:
            problem = "has half of a surrogate pair, which no table can hold"
            raise ValueError(f"{cell!r:.100} {problem}.") from None
    elif type(cell) in (list, dict):
        for item in cell.values() if type(cell) is dict else cell:
            _encodable(item)
    return cell
