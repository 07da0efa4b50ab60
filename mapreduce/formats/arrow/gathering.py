"""Gathers the pieces of a text file into tables of a bounded size.

A piece is some consecutive rows of text. A place is the words that locate a row in an error, such as `line 3:
"text"`. Each table is yielded as a batch with one record: the file's path and the table.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, get_args

import pyarrow

from mapreduce.core.leaves.columns import ColumnBuilder
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.arrow_types import DECIMAL, arrow_type
from mapreduce.formats.columns.typed import IN_CORE, converted
from mapreduce.formats.streams.source import Source

PART_BYTES = 2048  # about what the objects of a record batch take, however few its rows


class Column(NamedTuple):
    """Describes one column of the tables."""

    name: str
    kind: Any  # its type, as `types=` gives it
    position: int = -1  # its index among the cells of a CSV row, if it is one of them
    absent: bytes = b"null"  # the text that stands for a cell that a row lacks


class Gatherer:
    """Collects rows until they fill a table, and remembers where each came from.

    A piece of text is first offered to `builder`, which parses it in the core, and is then reported with
    `note`. If the builder declines the piece, a row reader parses it and gives it to `add_rows`. The builder
    has no nested columns, times or decimals, so it is of use only if `is_flat`.
    """

    def __init__(self, source: Source, columns: list[Column], most_bytes: int) -> None:
        self._source, self._columns, self._most_bytes = source, columns, most_bytes
        self._schema = pyarrow.schema((column.name, arrow_type(column.kind)) for column in columns)
        self.is_flat = all(column.kind in IN_CORE for column in columns)
        flat = columns if self.is_flat else []
        self.builder = ColumnBuilder(
            (column.name.encode(), column.kind, column.position, column.absent) for column in flat
        )
        self._parts: list[Any] = []  # the record batches of the next table, without what `builder` holds
        self._starts: list[int] = []  # the row at which each piece of text begins in that table
        self._places: list[Callable[[int], str]] = []  # each piece's `Batch.place`
        self._rows = self._size_bytes = 0
        self._has_zones: dict[str, bool] = {}  # for each column of times that has had a value

    def note(self, rows: int, place: Callable[[int], str]) -> None:
        """Count the rows of a piece that has been added. `place` takes the index of a row within it."""
        self._starts.append(self._rows)
        self._places.append(place)
        self._rows += rows
        if rows:
            self._source.has_gathered = True

    def add_rows(self, batch: Batch, convert: Callable[[Any], dict[str, Any]], text_bytes: int) -> None:
        """Add the records of a row reader, and reject those for which `convert` raises ValueError.

        `text_bytes` is about how much text the batch holds on to, in order to quote a line.
        """

        def cells(row: Any) -> list[Any]:
            row = convert(row)
            return [self._storable(row[column.name], column.kind, column.name) for column in self._columns]

        for good in converted(self._source, batch, cells):
            if rows := [row for _, row in good.records]:
                self._end_part()
                self._schema = pyarrow.schema(
                    (each.name, self._type_of(each.kind, each.name)) for each in self._columns
                )
                columns = zip(zip(*rows, strict=True), self._schema.types, strict=True)
                arrays = [pyarrow.array(cells, kind) for cells, kind in columns]
                part = pyarrow.RecordBatch.from_arrays(arrays, schema=self._schema)
                self._parts.append(part)
                self.note(len(rows), good.place)
                self._size_bytes += part.nbytes + PART_BYTES
        self._size_bytes += text_bytes

    def _storable(self, cell: Any, kind: Any, path: str) -> Any:
        """Return a cell, or raise ValueError if its column cannot hold it. `path` names a nested one."""
        if type(cell) is str:
            _check_encodable(cell)
        elif type(cell) is Decimal:
            _check_digits(cell)
            return cell or Decimal(0)  # pyarrow refuses a zero with a large exponent.
        elif type(cell) is datetime:
            has_zone = bool(cell.tzinfo)
            if self._has_zones.setdefault(path, has_zone) != has_zone:
                raise ValueError(
                    f"The column {path!r} has times with a zone and without, which no table can hold."
                )
        elif type(cell) is list:
            return [self._storable(item, get_args(kind)[0], path) for item in cell]
        elif type(cell) is dict:
            return {name: self._storable(cell[name], kind[name], f"{path}.{name}") for name in kind}
        return cell

    def _type_of(self, kind: Any, path: str) -> Any:
        """Return a column's Arrow type. One of times is in UTC once a cell has had a zone."""
        if isinstance(kind, dict):
            return pyarrow.struct({name: self._type_of(kind[name], f"{path}.{name}") for name in kind})
        if get_args(kind):
            return pyarrow.list_(self._type_of(get_args(kind)[0], path))
        return pyarrow.timestamp("us", "UTC") if self._has_zones.get(path) else arrow_type(kind)

    def _end_part(self) -> None:
        """Move the rows that the builder holds into a record batch, so that later rows come after them."""
        if rows := self.builder.rows:
            self._size_bytes += self.builder.size_bytes
            taken = zip(self._schema.types, self.builder.take(), strict=True)
            arrays = [_array(kind, rows, nulls, content) for kind, (nulls, content) in taken]
            self._parts.append(pyarrow.RecordBatch.from_arrays(arrays, schema=self._schema))

    def _with_schema(self, part: Any) -> Any:
        return part if part.schema == self._schema else part.cast(self._schema)

    def take_if_full(self) -> Iterator[Batch]:
        """Yield the table so far, if it has reached its size."""
        if self._size_bytes + self.builder.size_bytes >= self._most_bytes:
            yield from self.take()

    def take(self) -> Iterator[Batch]:
        """Yield the table so far, unless it has no rows, and begin another."""
        self._end_part()
        parts, starts, places = self._parts, self._starts, self._places
        self._parts, self._starts, self._places = [], [], []
        self._rows = self._size_bytes = 0

        def place(row: int) -> str:
            piece = bisect_right(starts, row) - 1
            return places[piece](row - starts[piece])

        if parts:
            table = pyarrow.Table.from_batches(map(self._with_schema, parts)).combine_chunks()
            yield Batch([(self._source.path, table)], place)


def _array(kind: Any, rows: int, nulls: int, content: list[bytes | None]) -> Any:
    """Return an Arrow array over the buffers that the builder has filled."""
    stored = pyarrow.uint8() if kind == pyarrow.bool_() else kind  # The builder has a byte for each bool.
    buffers = [None if data is None else pyarrow.py_buffer(data) for data in content]
    array = pyarrow.Array.from_buffers(stored, rows, buffers, nulls)
    return array if stored is kind else array.cast(kind)


def _check_encodable(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{text!r:.100} has half of a surrogate pair, which no table can hold.") from None


def _check_digits(number: Decimal) -> None:
    _, digits, exponent = number.as_tuple()
    zeros = len(digits) - len("".join(map(str, digits)).rstrip("0"))
    if number and (
        number.adjusted() >= DECIMAL.precision - DECIMAL.scale or int(exponent) + zeros < -DECIMAL.scale
    ):
        raise ValueError(f"{number!s:.100} has too many digits for a table's column of {DECIMAL}.")
