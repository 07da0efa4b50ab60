"""Parquet, by pyarrow."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import chain, islice, repeat
from typing import Any, BinaryIO, NoReturn

from framework.errors import TaskError
from mapreduce.files.inputs import InputFile
from mapreduce.formats.reader import Batch, Reader
from mapreduce.formats.source import Source
from mapreduce.formats.table import Names, Row, TableWriter
from mapreduce.formats.writer import Columns, Pairs

BATCH_ROWS = 4096
BATCH_BYTES = 1 << 20
GROUP_ROWS = 1 << 17
GROUP_BYTES = 32 << 20
CODECS = ("snappy", "zstd", "gzip", "lz4", "brotli", None)


class Parquet(Reader, TableWriter):
    """Reads (the file's path, the row as a dict). `columns` chooses those that are read, or written.

    `types` gives written columns their types, as pyarrow's objects or names. The rest follow the data.
    """

    def __init__(
        self,
        *,
        columns: Sequence[str] | None = None,
        types: Mapping[str, Any] | None = None,
        key: Names | None = "key",
        value: Names | None = None,
        compression: str | None = "snappy",
    ) -> None:
        super().__init__(key, value, None)  # it compresses inside the file
        if not find_spec("pyarrow"):
            raise ImportError("Parquet needs pyarrow. Install mapreduce with its `parquet` extra.")
        if compression not in CODECS:
            raise ValueError(f"compression must be one of {CODECS}, not {compression!r}")
        if isinstance(columns, str):
            raise ValueError(f"columns must be a list of names, not {columns!r}")
        self.columns, self.codec = None if columns is None else list(columns), compression
        self.types = {name: _type(kind) for name, kind in (types or {}).items()}

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return True

    def batches(self, source: Source) -> Iterator[Batch]:
        import pyarrow

        try:
            yield from self._read(source)
        except (pyarrow.ArrowException, OSError) as error:
            source.fail(f"it is cut short, damaged or not Parquet ({str(error).strip()})")

    def _read(self, source: Source) -> Iterator[Batch]:
        from pyarrow import parquet

        file = parquet.ParquetFile(
            source.stored, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        names = file.schema_arrow.names
        if file.metadata.num_rows and (unknown := [name for name in self.columns or () if name not in names]):
            source.fail(f"it has no column {unknown[0]!r}, only {names}.")
        if twice := [name for name in self.columns or names if names.count(name) > 1]:
            source.fail(f"it has two columns called {twice[0]!r}. Choose the others with columns=.")
        split, groups, number = source.split, file.num_row_groups, 1
        for index in range(groups):
            group, size_bytes = file.metadata.row_group(index), split.file.size_bytes
            # Row groups are dealt out as if they were of one size.
            if group.num_rows and split.start <= size_bytes * index // groups < split.end:
                step = min(BATCH_ROWS, BATCH_BYTES * group.num_rows // (group.total_byte_size + 1) + 1)
                first = number
                for rows in file.iter_batches(step, [index], self.columns, use_threads=False):
                    yield _numbered(source.path, first, rows.to_pylist())
                    first += rows.num_rows
                source.advance(size_bytes // groups)
            number += group.num_rows

    def write_batches(self, batches: Iterator[Pairs], stream: BinaryIO) -> Columns:
        import pyarrow
        from pyarrow import parquet

        from mapreduce.formats.arrow import Misfit

        groups = self._groups(chain.from_iterable(map(self.rows, batches)))
        try:
            if (first := next(groups, None)) is None:
                first = self._table([], self.columns or list(self.types) or self.default_columns())
            with parquet.ParquetWriter(
                stream, first.schema, compression=self.codec or "none", write_page_checksum=True
            ) as file:
                for group in chain([first], groups):
                    file.write_table(_conformed(group, first.schema))
        except (Misfit, pyarrow.ArrowException) as error:
            _refuse(str(error))
        return {field.name: str(field.type) for field in first.schema}

    def _groups(self, rows: Iterator[Row]) -> Iterator[Any]:
        """Cut by the rows alone, so that the bytes are the same however they arrive."""
        from mapreduce.formats.arrow import joined

        tables, step, held_rows, held_bytes = [], 1, 0, 0
        while chunk := list(islice(rows, step)):
            names = list(dict.fromkeys(chain.from_iterable(chunk)))
            if self.columns and (unknown := [name for name in names if name not in self.columns]):
                _refuse(f"a row has {unknown[0]!r}, which is not among columns={self.columns}")
            tables.append(
                table := self._table(chunk, self.columns or list(dict.fromkeys([*names, *self.types])))
            )
            held_rows, held_bytes = held_rows + len(chunk), held_bytes + table.nbytes
            step = min(BATCH_ROWS, step * 4, BATCH_BYTES * len(chunk) // (table.nbytes + 1) + 1)
            if held_rows >= GROUP_ROWS or held_bytes >= GROUP_BYTES:
                yield joined(tables)
                tables, held_rows, held_bytes = [], 0, 0
        if tables:
            yield joined(tables)

    def _table(self, rows: list[Row], names: list[str]) -> Any:
        import pyarrow

        from mapreduce.formats.arrow import column

        if not names:
            _refuse("a row has no column")
        return pyarrow.table(
            {name: column(name, [row.get(name) for row in rows], self.types.get(name)) for name in names}
        )


def _type(kind: Any) -> Any:
    import pyarrow

    return pyarrow.field("", kind).type


def _numbered(path: str, first: int, rows: list[Row]) -> Batch:
    return Batch(zip(repeat(path), rows), lambda index: f"row {first + index}")


def _conformed(group: Any, schema: Any) -> Any:
    """The first row group has fixed the part's columns."""
    import pyarrow

    from mapreduce.formats.arrow import joined

    both = joined([schema.empty_table(), group])
    for field in both.schema:
        if field.name not in schema.names or field.type != schema.field(field.name).type:
            _refuse(f"the column {field.name!r} turns out to be {field.type} only after many rows")
    return pyarrow.table(both.columns, schema=schema)


def _refuse(reason: str) -> NoReturn:
    raise TaskError(
        f"Job failed writing Parquet: {reason.rstrip('.')}.\nA column has one type. "
        'Convert the values, give the type as in Parquet(types={"price": "double"}), or use writer=Pickle().'
    )
