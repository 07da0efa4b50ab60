"""The reader and writer of Delta Lake tables. `deltalake` keeps the log, and the files are our Parquet."""

from collections.abc import Iterator, Mapping, Sequence, Set
from copy import copy
from typing import Any, Literal, Unpack, get_args

from mapreduce.core.missing import is_missing
from mapreduce.errors import JobFailed
from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.base.writer import PairBatch, PartKeywords, Unwritable
from mapreduce.formats.columns.table_writer import Columns, Row
from mapreduce.formats.extras import require
from mapreduce.formats.parquet import Parquet
from mapreduce.formats.streams.source import Source
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.output import Output, OutputRequest

Mode = Literal["create", "append", "overwrite", "partitions"]


class Delta(Parquet):
    """Reads one version of a table as `Parquet` reads files, and writes a table in one transaction.

    `version` is by default the latest at submission. `mode` says what becomes of a table that exists:
    "create" refuses it, and "partitions" replaces only the partitions that the job writes.
    """

    schema = ""  # of the table that is read, in Delta's JSON
    required: tuple[str, ...] = ()  # the columns of the table that is written in which None is refused

    def __init__(
        self,
        *,
        version: int | None = None,
        mode: Mode = "create",
        columns: Sequence[str] | None = None,
        types: Mapping[str, Any] | None = None,
        key: Columns | None = "key",
        value: Columns | None = None,
        compression: str | None = "snappy",
        partition_by: Columns | None = None,
        **parts: Unpack[PartKeywords],
    ) -> None:
        require("delta", "deltalake", "pyarrow", by="Delta")
        if version is not None and (type(version) is not int or version < 0):
            raise ValueError(f"version must be a whole number from 0, not {version!r}")
        if mode not in get_args(Mode):
            raise ValueError(f"mode must be one of {get_args(Mode)}, not {mode!r}")
        layout: dict[str, Any] = {"key": key, "value": value, "partition_by": partition_by}
        super().__init__(columns=columns, types=types, compression=compression, **layout, **parts)
        self.version, self.mode = version, mode

    # Reading

    def find(self, patterns: Sequence[str], client: StorageClient) -> tuple[Reader, list[InputFile]]:
        from mapreduce.formats.delta.listing import list_table

        if len(patterns) != 1:
            raise JobFailed("Delta reads one table. For several, give {path: mapper, ...} as the input.")
        reader = copy(self)
        reader.schema, files = list_table(patterns[0], self.version, client)
        return reader, files

    def batches(self, source: Source) -> Iterator[Batch]:
        from mapreduce.formats.parquet.records import ROWS_TABLE_BYTES, rows_of

        return rows_of(source, self.tables(source, self.columns, ROWS_TABLE_BYTES))

    def tables(self, source: Source, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
        from mapreduce.formats.delta.reading import read_tables

        return read_tables(source, self.schema, columns, most_bytes)

    def folder_fields(self, source: Source) -> dict[str, Any]:
        from mapreduce.formats.delta.reading import facts_of_file

        values = facts_of_file(source).partition
        return {name: values[name] for name in values if self.columns is None or name in self.columns}

    def lacks(self, source: Source, fields: Set[str]) -> bool:
        return True  # The log's value counts for a partition column, whatever the file has.

    # Writing

    def for_folder(self, folder: str, client: StorageClient) -> "Delta":
        from mapreduce.formats.delta.tables import columns_to_write

        if self.version is not None:
            raise JobFailed("version= is for reading. A job writes to the latest version of a table.")
        writer = copy(self)
        if existing := columns_to_write(folder, self.mode, self.partition_by, client):
            schema, writer.partition_by = existing
            writer.columns, writer.types = schema.names, dict(zip(schema.names, schema.types, strict=True))
            writer.required = tuple(field.name for field in schema if not field.nullable)
        return writer

    def claim(self, request: OutputRequest, client: StorageClient) -> Output:
        from mapreduce.formats.delta.output import claim_table

        return claim_table(request, self.mode, self.types, client)

    def rows(self, pairs: PairBatch) -> list[Row]:
        rows = super().rows(pairs)
        for name in self.required:
            for index, row in enumerate(rows):
                if row.get(name) is None or is_missing(row[name]):
                    raise Unwritable(index, f"The table's column {name!r} may not be None.")
        return rows
