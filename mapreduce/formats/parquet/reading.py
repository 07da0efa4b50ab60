"""The rows of the row groups that fall to a split."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import pyarrow
from pyarrow import parquet

from mapreduce.formats.compression import compression_in
from mapreduce.formats.dicts import dict_maker
from mapreduce.formats.hive import partition_of
from mapreduce.formats.parquet.int96 import timestamps
from mapreduce.formats.parquet.schemas import Misfit, in_column
from mapreduce.formats.parquet.values import to_values
from mapreduce.formats.reader import Batch
from mapreduce.formats.source import Source

BATCH_ROWS = 4096
BATCH_BYTES = 1 << 20

Records = Iterable[tuple[str, Any]]


def read_rows(source: Source, columns: list[str] | None) -> Iterator[Batch]:
    try:
        if compression_in(source.head):  # A name like x.gz.parquet means the codec inside.
            plain = source.spooled(source.stream(), source.path)
            with plain.stored:
                yield from _File(plain, columns).batches()
        else:
            yield from _File(source, columns).batches()
    except Misfit as error:
        source.fail(f"{error}. Choose the other columns with columns=.")
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        source.fail(f"it is cut short, damaged or not Parquet ({str(error).strip()})")


class _File:
    def __init__(self, source: Source, columns: list[str] | None) -> None:
        self._source, self._file = source, _open(source, "us")
        names = self._file.schema_arrow.names
        self._partition = partition_of(source.path, source.integer_columns)
        self._names = [*names, *(name for name in self._partition if name not in names)]
        unknown = [name for name in columns or () if name not in self._names]
        if unknown and self._file.metadata.num_rows:
            source.fail(f"it has no column {unknown[0]!r}, only {self._names}.")
        self._names = self._names if columns is None else list(dict.fromkeys(columns))
        if twice := [name for name in self._names if names.count(name) > 1]:
            source.fail(f"it has two columns called {twice[0]!r}. Choose the others with columns=.")
        self._stored = [name for name in self._names if name in names]
        by_arrow = (self._file.metadata.created_by or "").startswith("parquet-cpp")
        self._timestamps = partial(timestamps, by_arrow=by_arrow, stats=source.stats)
        self._int96: list[str] = []
        if any(column.physical_type == "INT96" for column in self._file.schema):
            self._wrapped = _open(source, "ns")
            fields = zip(self._file.schema_arrow, self._wrapped.schema_arrow, strict=True)
            self._int96 = [us.name for us, ns in fields if us.type != ns.type and us.name in self._stored]

    def batches(self) -> Iterator[Batch]:
        source, groups, number = self._source, self._file.num_row_groups, 1
        split, size_bytes = source.split, source.split.file.size_bytes
        for index in range(groups):
            group = self._file.metadata.row_group(index)
            # Row groups are dealt out as if they were of one size.
            if group.num_rows and split.start <= size_bytes * index // groups < split.end:
                step = min(BATCH_ROWS, BATCH_BYTES * group.num_rows // (group.total_byte_size + 1) + 1)
                first = number
                for count, records in self._records(index, step):
                    yield _numbered(first, records)
                    first += count
                if first - number != group.num_rows:  # pyarrow stops quietly where the pages do
                    source.fail(
                        f"it is damaged: row group {index + 1} has {first - number} rows of {group.num_rows}."
                    )
                source.advance(size_bytes // groups)
            number += group.num_rows
        if number <= self._file.metadata.num_rows:
            source.fail(
                f"it is damaged: its row groups have {number - 1} rows of {self._file.metadata.num_rows}."
            )

    def _records(self, group: int, step: int) -> Iterator[tuple[int, Records]]:
        names = self._names
        twins = self._int96 and self._wrapped.iter_batches(step, [group], self._int96, use_threads=False)
        for batch in self._file.iter_batches(step, [group], self._stored, use_threads=False):
            twin = next(twins) if twins else None
            columns = [self._column(name, batch, twin if name in self._int96 else batch) for name in names]
            rows = zip(*columns, strict=True) if names else repeat((), batch.num_rows)
            yield batch.num_rows, dict_maker(len(names))(self._source.path, rows, *names)

    def _column(self, name: str, batch: Any, twin: Any) -> list[Any]:
        if name not in self._stored:
            return [self._partition[name]] * int(batch.num_rows)
        with in_column(name):
            return to_values(batch[name], twin[name], self._timestamps)


def _open(source: Source, int96_unit: str) -> Any:
    return parquet.ParquetFile(
        source.stored,
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _numbered(first: int, records: Records) -> Batch:
    return Batch(records, lambda index: f"row {first + index}")
