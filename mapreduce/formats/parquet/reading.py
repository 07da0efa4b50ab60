"""Reads the row groups of a Parquet file that fall to a split, as rows or as tables.

A column of INT96 timestamps is read twice: in microseconds, which lack the last digits, and in nanoseconds,
which wrap around outside the years 1677 to 2262. So a record batch may have a twin, which holds those columns
in nanoseconds. `Misfit` is the error for a column whose values cannot be given unchanged.
"""

from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow
from pyarrow import parquet

from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.arrow_types import repeated
from mapreduce.formats.columns.partitions import partition_types, typed_partition
from mapreduce.formats.parquet.casts import cast
from mapreduce.formats.parquet.columns import column
from mapreduce.formats.parquet.dialects import Dialect, range_indexes
from mapreduce.formats.parquet.extensions import register_for
from mapreduce.formats.parquet.int96 import in_one_unit, timestamps
from mapreduce.formats.parquet.records import Records, as_dicts, records_of
from mapreduce.formats.parquet.schemas import Misfit, in_column
from mapreduce.formats.parquet.values import to_values
from mapreduce.formats.streams.compression import compression_in
from mapreduce.formats.streams.source import Source

BATCH_ROWS = 4096
BATCH_BYTES = 1 << 20
TABLE_ROWS = 1 << 18
SAMPLE_ROWS = 64


def read_rows(source: Source, columns: list[str] | None) -> Iterator[Batch]:
    """Return the split's rows as dicts, which have only `columns` if it is given."""
    return _read(source, partial(_File, columns=columns))


def read_tables(source: Source, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    """Return the split's rows as tables of about `most_bytes`, which have only `columns` if it is given."""
    return _read(source, partial(_Tables, columns=columns, most_bytes=most_bytes))


def lacks_columns(source: Source, names: Set[str]) -> bool:
    """Return whether a file's footer shows that it has none of these columns."""
    try:
        file = _open(source, int96_unit="us")
        own = [*file.schema_arrow.names, *range_indexes(file.schema_arrow, file.metadata.num_rows)]
    except (pyarrow.ArrowException, OSError, UnicodeError):  # Reading its rows will say what is wrong.
        return False
    return names.isdisjoint(own)


def stored_names(source: Source) -> list[str]:
    """Return the columns that a file's footer lists."""
    with _refusing_faults(source):
        return list(_open(source, int96_unit="us").schema_arrow.names)


def _read(source: Source, open_file: "Callable[[Source], _File]") -> Iterator[Batch]:
    """Yield the batches of a file."""
    with _refusing_faults(source):
        # Only the first bytes show a compressed file, since a name like x.gz.parquet means the codec inside.
        if compression_in(source.head):
            plain = source.spooled(source.stream(), source.path)
            plain.wants = source.wants
            with plain.stored:
                yield from open_file(plain).batches()
        else:
            yield from open_file(source).batches()


@contextmanager
def _refusing_faults(source: Source) -> Iterator[None]:
    """Turn the errors of reading a file into the job's failure."""
    try:
        yield
    except Misfit as error:
        source.fail(f"{error}. Choose the other columns with columns=.")
    except pyarrow.ArrowNotImplementedError as error:
        source.fail(f"pyarrow cannot read it ({str(error).strip()}). Have it written with another type.")
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        source.fail(f"it is cut short, damaged or not Parquet ({str(error).strip()})")


class _File:
    """Reads one open file as rows. Its named pandas indexes and its partition folders give columns too."""

    def __init__(self, source: Source, columns: list[str] | None) -> None:
        self._source = source
        self._file = _open(source, int96_unit="us")
        if register_for(self._file.schema_arrow.serialize().to_pybytes()):
            self._file = _open(source, int96_unit="us")  # Only a second reading finds the types of pandas.
        names = self._file.schema_arrow.names
        self._indexes = range_indexes(self._file.schema_arrow, self._file.metadata.num_rows)
        partition = typed_partition(source, {})
        self._partition = {
            name: partition[name] for name in partition if name not in (*names, *self._indexes)
        }
        self._names = [*names, *self._indexes, *self._partition]
        unknown = [name for name in columns or () if name not in self._names]
        if unknown and self._file.metadata.num_rows:
            source.fail(f"it has no column {unknown[0]!r}, only {self._names}.")
        if columns is not None:
            self._names = list(dict.fromkeys(columns))
        if twice := [name for name in self._names if names.count(name) > 1]:
            source.fail(f"it has two columns called {twice[0]!r}. Choose the others with columns=.")
        needed = source.wants.among(self._names)
        read = self._names if source.wants.keeps_types else needed
        self._names, self._stored = needed, [name for name in read if name in names]
        self._by_arrow = (self._file.metadata.created_by or "").startswith("parquet-cpp")
        self._timestamps = partial(timestamps, by_arrow=self._by_arrow, stats=source.stats)
        self._int96: list[str] = []  # the columns that are read a second time, from `_wrapped`
        if any(each.physical_type == "INT96" for each in self._file.schema):
            self._wrapped = _open(source, int96_unit="ns")
            fields = zip(self._file.schema_arrow, self._wrapped.schema_arrow, strict=True)
            self._int96 = [us.name for us, ns in fields if us.type != ns.type and us.name in self._stored]
        # This corrects or refuses what pyarrow would misread in the files of other programs, such as Spark.
        self._dialect = Dialect(self._file, self._stored, self._int96)

    def batches(self) -> Iterator[Batch]:
        """Yield the rows of the split's row groups. A file with no rows gives a batch with its columns."""
        metadata, split = self._file.metadata, self._source.split
        if not metadata.num_rows:
            fields = [field for field in self._file.schema_arrow if field.name in self._stored]
            yield Batch([], place=str, table=pyarrow.schema(fields).empty_table())
        rows_before = 0
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            # A row group belongs to the split in which it would begin, if all groups were of one size.
            position = split.file.size_bytes * index // metadata.num_row_groups
            if group.num_rows and split.start <= position < split.end:
                yield from self._group_batches(index, group, rows_before)
            rows_before += group.num_rows
        if rows_before < metadata.num_rows:
            self._source.fail(
                f"it is damaged: its row groups have {rows_before} rows of {metadata.num_rows}."
            )

    def _group_batches(self, index: int, group: Any, rows_before: int) -> Iterator[Batch]:
        """Yield the rows of the row group with this index and metadata."""
        source, rows = self._source, 0
        for batch, twin in self._stored_batches(index, self._batch_rows(index, group)):
            batch = self._with_indexes(self._dialect.corrected(batch), rows_before + rows)
            count = batch.num_rows
            source.advance(
                source.split.file.size_bytes * count // self._file.num_row_groups // group.num_rows
            )
            place = partial(self._place, rows_before + rows + 1, batch, twin)
            yield Batch(self._records(batch, twin), place, length=count, table=batch)
            rows += count
        if rows != group.num_rows:  # pyarrow stops quietly where the pages do.
            source.fail(f"it is damaged: row group {index + 1} has {rows} rows of {group.num_rows}.")

    def _with_indexes(self, batch: Any, start: int) -> Any:
        """Add the columns of the pandas indexes to a batch that begins at the row `start`, from 0."""
        for name, numbers in self._indexes.items():
            batch = batch.append_column(name, pyarrow.array(numbers[start : start + batch.num_rows], "int64"))
        return batch

    def _batch_rows(self, index: int, group: Any) -> int:
        """Return how many rows of a row group to read at a time."""
        return int(min(BATCH_ROWS, BATCH_BYTES * group.num_rows // (group.total_byte_size + 1) + 1))

    def _stored_batches(self, index: int, rows: int) -> Iterator[tuple[Any, Any]]:
        """Yield a row group in record batches of so many rows, each with its twin or None."""
        twins = None
        if self._int96:
            twins = self._wrapped.iter_batches(rows, [index], self._int96, use_threads=False)
        for batch in self._file.iter_batches(rows, [index], self._stored, use_threads=False):
            yield batch, next(twins) if twins else None

    def _place(self, first: int, batch: Any, twin: Any, index: int) -> str:
        """Return the place of a row in a batch that begins at row number `first`."""

        def read_record() -> Any:
            twin_row = None if twin is None else twin.slice(index, 1)
            ((_, row),) = self._rows(batch.slice(index, 1), twin_row)
            return row

        return located(f"row {first + index}", line=first + index, read_record=read_record)

    def _records(self, batch: Any, twin: Any) -> Records:
        """Return what a mapper gets of a record batch."""
        values = partial(self._column, batch=batch, twin=twin)
        return records_of(self._source, self._names, batch, values)

    def _rows(self, batch: Any, twin: Any) -> Records:
        """Return a record for each row of a record batch, with a dict as its value."""
        return as_dicts(self._source, self._names, batch, partial(self._column, batch=batch, twin=twin))

    def _column(self, name: str, batch: Any, twin: Any) -> list[Any]:
        """Return the Python values of one column of a record batch."""
        if name in self._partition:
            return [self._partition[name]] * int(batch.num_rows)
        with in_column(name):
            return to_values(batch[name], (twin if name in self._int96 else batch)[name], self._timestamps)


class _Tables(_File):
    """Reads one open file as tables. Each batch has one record, whose value is a table."""

    def __init__(self, source: Source, columns: list[str] | None, most_bytes: int) -> None:
        super().__init__(source, columns)
        self._most_bytes = most_bytes
        self._row_bytes = 0  # an estimate from the rows read so far

    def _batch_rows(self, index: int, group: Any) -> int:
        """Return how many rows of a row group make a table of about `most_bytes`."""
        if not self._row_bytes:  # The stored size says little, since a repeated value is stored once.
            samples = self._file.iter_batches(SAMPLE_ROWS, [index], self._stored, use_threads=False)
            sample = next(samples, None)
            self._row_bytes = sample.nbytes // sample.num_rows + 1 if sample else 1
        stored_bytes = sum(
            chunk.total_uncompressed_size
            for chunk in map(group.column, range(group.num_columns))
            if chunk.path_in_schema.startswith(tuple(self._stored))
        )
        row_bytes = max(self._row_bytes, stored_bytes // group.num_rows)
        return int(min(TABLE_ROWS, self._most_bytes // row_bytes + 1))

    def _records(self, batch: Any, twin: Any) -> Records:
        """Return one record, whose value is the record batch as a table."""
        batch.validate(full=True)  # Nothing else finds a string that is not UTF-8.
        self._row_bytes = max(self._row_bytes // 2, batch.nbytes // max(1, batch.num_rows) + 1)
        arrays = [self._array(name, batch, twin) for name in self._names]
        fields = {field.name: field for field in batch.schema}
        schema = pyarrow.schema(
            fields.get(name, pyarrow.field(name, array.type)).with_type(array.type)
            for name, array in zip(self._names, arrays, strict=True)
        )
        return [(self._source.path, pyarrow.Table.from_arrays(arrays, schema=schema))]

    def _array(self, name: str, batch: Any, twin: Any) -> Any:
        """Return one column of the table that is made of a record batch."""
        if name in self._partition:
            return repeated(self._partition[name], partition_types(self._source)[name], batch.num_rows)
        array = batch[name]
        if name not in self._int96:
            return array
        if self._by_arrow or array.type.num_fields:  # These are read right only by way of Python values.
            with in_column(name):
                exact = column(to_values(array, twin[name], self._timestamps))
                try:
                    return cast(exact, array.type)
                except (Misfit, pyarrow.ArrowInvalid):  # It has nanoseconds.
                    return cast(exact, twin[name].type)
        with in_column(name):
            return in_one_unit(array, twin[name], self._source.stats)


def _open(source: Source, int96_unit: str) -> Any:
    """Open the file so that it is read in pieces, with its checksums verified."""
    return parquet.ParquetFile(
        source.stored,
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )
