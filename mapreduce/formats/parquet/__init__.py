"""The reader and writer of Parquet. They use pyarrow, but never let it change a value silently."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import Any, BinaryIO, Unpack

from framework.executor.spills import Spills
from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.base.writer import WRITING, PairBatch, PartKeywords, Table
from mapreduce.formats.columns.partitions import typed_partition
from mapreduce.formats.columns.table_writer import ArrowRows, Columns, Row, TableWriter
from mapreduce.formats.extras import require
from mapreduce.formats.streams.source import Source
from mapreduce.storage.inputs import InputFile


class Parquet(Reader, TableWriter):
    """Reads (the file's path, the row as a dict), and writes a row for each pair.

    `columns` chooses those that are read, or written. `types` gives written columns their types, as pyarrow's
    objects or names. The other columns get the types that their values need.
    """

    codecs: tuple[str | None, ...] = ("snappy", "zstd", "gzip", "lz4", "brotli", None)
    is_ipc = False
    model_mode = "python"
    part_extension = ".parquet"

    def __init__(
        self,
        *,
        columns: Sequence[str] | None = None,
        types: Mapping[str, Any] | None = None,
        key: Columns | None = "key",
        value: Columns | None = None,
        compression: str | None = "snappy",
        partition_by: Columns | None = None,
        like_input: bool = False,
        **parts: Unpack[PartKeywords],
    ) -> None:
        # Parquet compresses inside the file, so the part as a whole has no compression.
        super().__init__(
            key, value, compression=None, partition_by=partition_by, like_input=like_input, **parts
        )
        require("parquet", "pyarrow", by=type(self).__name__)
        if compression not in self.codecs:
            raise ValueError(f"compression must be one of {self.codecs}, not {compression!r}")
        if isinstance(columns, str):
            raise ValueError(f"columns must be a list of names, not {columns!r}")
        self.columns = None if columns is None else list(columns)
        self.codec = compression
        self.types = {name: _type(kind) for name, kind in (types or {}).items()}

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return True

    def batches(self, source: Source) -> Iterator[Batch]:
        from mapreduce.formats.parquet.reading import read_rows

        return read_rows(source, self.columns)

    def tables(self, source: Source, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
        """Return the rows as tables of about `most_bytes`. Each batch has one record, which holds a table."""
        from mapreduce.formats.parquet.reading import read_tables

        return read_tables(source, columns, most_bytes)

    def folder_fields(self, source: Source) -> dict[str, Any]:
        fields = typed_partition(source, {})
        return {name: fields[name] for name in fields if self.columns is None or name in self.columns}

    def lacks(self, source: Source, fields: Set[str]) -> bool:
        from mapreduce.formats.parquet.reading import lacks_columns

        return lacks_columns(source, fields)

    def write_batches(self, batches: Iterator[PairBatch | ArrowRows], stream: BinaryIO) -> Table:
        from mapreduce.formats.parquet.writing import write_rows

        def rows(batch: PairBatch | ArrowRows) -> Sequence[Row | ArrowRows]:
            return self.stored_rows(batch) if isinstance(batch, list) else [batch]

        writing = WRITING.get()
        spills = writing.spills if writing else Spills()
        return write_rows(self, chain.from_iterable(map(rows, batches)), stream, spills)


def _type(kind: Any) -> Any:
    """Return the Arrow type that is given as pyarrow's object or by its name."""
    import pyarrow

    return pyarrow.field("", kind).type
