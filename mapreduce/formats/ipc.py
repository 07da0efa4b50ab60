"""The reader and writer of Arrow's own format, which is also called Feather."""

from collections.abc import Iterator, Set
from typing import Any

from mapreduce.formats.base.reader import Batch
from mapreduce.formats.parquet import Parquet
from mapreduce.formats.streams.source import Source


class ArrowIpc(Parquet):
    """Reads and writes as `Parquet` does, and takes the same keywords. It reads files and streams."""

    codecs = (None, "lz4", "zstd")
    is_ipc = True
    part_extension = ".arrow"

    def __init__(self, *, compression: str | None = None, **keywords: Any) -> None:
        super().__init__(compression=compression, **keywords)

    def batches(self, source: Source) -> Iterator[Batch]:
        from mapreduce.formats.parquet.records import ROWS_TABLE_BYTES, rows_of

        return rows_of(source, self.tables(source, self.columns, ROWS_TABLE_BYTES))

    def tables(self, source: Source, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
        from mapreduce.formats.parquet.ipc import read_tables

        return read_tables(source, columns, most_bytes)

    def lacks(self, source: Source, fields: Set[str]) -> bool:
        return False
