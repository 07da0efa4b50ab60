"""The readers that stand in for the user's when the mapper is a TableMapper. Only tasks import pyarrow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mapreduce.formats.base.reader import Batch, LineReader, Reader
from mapreduce.formats.streams.source import Source, Split
from mapreduce.storage.inputs import InputFile

CHUNK_BYTES = 120 << 10  # more than for rows, since no object is made of a cell


@dataclass
class Tables(Reader):
    """Reads Parquet, or a format that derives from it, as tables.

    Each batch has one record, whose value is a table. The batch's `place` takes the index of a row in it.
    """

    rows: Any  # the reader that the user gave, which divides the files
    columns: list[str] | None  # the columns that the mapper has chosen, if it has
    most_bytes: int  # the size of one table, together with the text that it came from

    def batches(self, source: Source) -> Iterator[Batch]:
        columns = self.rows.columns if self.columns is None else self.columns
        yield from self.rows.tables(source, columns, self.most_bytes)

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return bool(self.rows.splittable(file, encoding))


class TextTables(Tables, LineReader):
    """Reads `Csv`, `JsonLines` or `Lines` as tables, in batches like those of `Tables`."""

    def batches(self, source: Source) -> Iterator[Batch]:
        from mapreduce.formats.arrow.reading import read_tables

        source.chunk_bytes = min(CHUNK_BYTES, self.most_bytes // 4)
        return read_tables(self.rows, source, self.columns, self.most_bytes)

    @property
    def surveys(self) -> bool:
        return bool(self.rows.surveys)

    def survey(self, source: Source) -> Any:
        source.chunk_bytes = CHUNK_BYTES
        return self.rows.survey(source)

    def settle(self, splits: list[Split], surveys: list[Any]) -> list[Split]:
        return list(self.rows.settle(splits, surveys))
