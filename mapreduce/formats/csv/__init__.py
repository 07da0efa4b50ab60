"""The reader and writer of comma-separated values, and of their kin with other delimiters.

`head` finds a file's delimiter and columns, `boundaries` where its records end, and `rows` their cells.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from msgspec.structs import replace

from mapreduce.core.leaves.csv import CsvRows
from mapreduce.core.native import Peekable
from mapreduce.formats.base.reader import Batch, LineReader
from mapreduce.formats.base.writer import AUTO, PairBatch, PartKeywords, Table
from mapreduce.formats.columns.partitions import partition_cells, recorded_partition
from mapreduce.formats.columns.table_writer import ArrowRows, Columns, TableWriter
from mapreduce.formats.columns.typed import Types, checked_types, converted, from_text, typed_row
from mapreduce.formats.csv import boundaries
from mapreduce.formats.csv.head import read_head, require_columns
from mapreduce.formats.csv.rows import read_rows
from mapreduce.formats.csv.writing import speller_of, write_rows
from mapreduce.formats.streams.source import Source, Split

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import Speller


class Csv(LineReader, TableWriter):
    """Reads (the file's path, the row), and writes a row for each pair.

    A row is a dict by the header, or a list without one. Cells are strings, unless `types` says otherwise.
    `columns` names the columns of a file with no header, or fixes those that are written.
    """

    column_types: Types = {}  # noqa: RUF012
    part_extension = ".csv"

    def __init__(
        self,
        *,
        delimiter: str | None = None,
        quote: str | None = "auto",
        header: bool = True,
        columns: Sequence[str] | None = None,
        types: Mapping[str, Any] | None = None,
        skip: int = 0,
        key: Columns | None = "key",
        value: Columns | None = None,
        escape_formulas: bool = True,
        compression: str | None = AUTO,
        partition_by: Columns | None = None,
        like_input: bool = False,
        **parts: Unpack[PartKeywords],
    ) -> None:
        super().__init__(key, value, compression, partition_by, like_input, **parts)
        if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one ASCII character, such as ';', not {delimiter!r}")
        if quote not in ("auto", '"', None):
            raise ValueError(f"quote must be '\"', or None if quotes are plain text, not {quote!r}")
        if columns is not None and (isinstance(columns, str) or not 0 < len(set(columns)) == len(columns)):
            raise ValueError(f"columns must be a list of different names, not {columns!r}")
        if type(header) is not bool:  # To pandas, 0 means that there is a header.
            raise ValueError(f"header must be True or False, not {header!r}. To pass over lines, use skip=")
        if type(skip) is not int or skip < 0:
            raise ValueError(f"skip must be a number of lines, not {skip!r}")
        if types and not (header or columns):
            raise ValueError("types= needs the columns' names. With header=False, give them as columns=")
        self.column_types = checked_types(types, nested=False)
        self.delimiter = delimiter
        self.quote = quote
        self.header = header
        self.skip = skip
        self.columns = None if columns is None else list(columns)
        self.escape_formulas = escape_formulas
        self.spreads = (tuple,) if header else (tuple, list)
        if delimiter == "\t" and self.part_extension == ".csv":
            self.part_extension = ".tsv"

    def batches(self, source: Source) -> Iterator[Batch]:
        folders = partition_cells(source) | recorded_partition(source, self.column_types)
        head = read_head(source, self)
        batches = read_rows(source, head, folders, unescape=self.escape_formulas)
        if self.column_types:
            require_columns(source, head, self.column_types)
        convert = partial(typed_row, self.column_types, from_text)
        for whole in batches:
            parts: Iterable[Batch] = [whole]
            if source.wants.spares_objects and isinstance(whole.records, CsvRows):
                from mapreduce.formats.csv.views import viewed

                parts = viewed(source, whole, head, folders, self.column_types)
            for batch in parts:
                is_typed = not self.column_types or isinstance(batch.records, Peekable)
                yield from [batch] if is_typed else converted(source, batch, convert)

    def folder_fields(self, source: Source) -> dict[str, Any]:
        if self.columns or not self.header:
            return {}
        folders = partition_cells(source) | recorded_partition(source, self.column_types)
        types = {name: kind for name, kind in self.column_types.items() if name in folders}
        return typed_row(types, from_text, folders)  # type: ignore[no-any-return]

    def lacks(self, source: Source, fields: Set[str]) -> bool:
        return fields.isdisjoint(read_head(source, self).names or ())

    def survey(self, source: Source) -> boundaries.Survey:
        """Count a split's lines, and find how it ends if it begins inside a quoted cell, and if outside."""
        head = read_head(source, self)
        return boundaries.survey(source, head.dialect, head.first_line)

    def settle(self, splits: list[Split], surveys: list[boundaries.Survey]) -> list[Split]:
        """Move each split's start to that of a record, and give it the number of its first line."""
        starts = boundaries.record_starts(surveys, splits[-1].end)
        ends = [*(start for start, _ in starts[1:]), splits[-1].end]
        return [
            replace(split, start=start, end=end, first_line=line)
            for split, (start, line), end in zip(splits, starts, ends, strict=True)
        ]

    def speller(self, first: tuple[Any, Any]) -> "Speller | None":
        found = self.shape_of(first, self.columns or ()) if type(self) is Csv else None
        return speller_of(self, *found) if found else None

    def write_batches(self, batches: Iterator[PairBatch | ArrowRows], stream: BinaryIO) -> Table:
        rows = (self.stored_rows(batch) if isinstance(batch, list) else batch for batch in batches)
        return write_rows(self, rows, stream)
