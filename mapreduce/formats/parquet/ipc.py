"""Reads Arrow's own format, as a file with an index or as a stream."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow
from pyarrow import ipc

from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.arrow_types import repeated
from mapreduce.formats.columns.partitions import partition_types, typed_partition
from mapreduce.formats.parquet.extensions import check_readable, register_for
from mapreduce.formats.parquet.records import chosen_columns
from mapreduce.formats.parquet.schemas import Misfit, in_column
from mapreduce.formats.streams.source import Source

FILE_MARK = b"ARROW1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_ALONE = ipc.IpcReadOptions(use_threads=False)


def read_tables(source: Source, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    """Yield the split's rows as tables of about `most_bytes`, which have only `columns` if it is given."""
    try:
        yield from _tables(source, columns, most_bytes)
    except Misfit as error:
        source.fail(f"{error}. Choose the other columns with columns=.")
    except (pyarrow.ArrowException, OSError, EOFError) as error:
        source.fail(f"it is cut short, damaged or not Arrow ({str(error).strip()})")


def _tables(source: Source, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    is_indexed = source.head.startswith(FILE_MARK)
    if not is_indexed and source.split.start:  # The first split reads all of a stream.
        return
    register_for(_opened(source).schema.serialize().to_pybytes())  # Only later readers have pandas' types.
    schema, partition = _opened(source).schema, typed_partition(source, {})
    folders = [name for name in partition if name not in schema.names]
    names = chosen_columns(source, columns, [*schema.names, *folders])
    stored = [name for name in names if name not in folders]
    for name in stored:
        with in_column(name):
            check_readable(schema.field(name))
    if not source.split.start:
        yield Batch([], place=str, table=pyarrow.schema(map(schema.field, stored)).empty_table())
    for number, batch in _indexed(source, stored) if is_indexed else _streamed(source):
        table = pyarrow.Table.from_batches([batch.select(stored)])
        table.validate(full=True)
        for name in folders:
            table = table.append_column(
                name, repeated(partition[name], partition_types(source)[name], len(table))
            )
        step = most_bytes * len(table) // (table.nbytes + 1) + 1
        for start in range(0, len(table), step):
            rows = table.slice(start, step).select(names)
            yield Batch([(source.path, rows)], partial(_place, number, start))


def _opened(source: Source) -> Any:
    if source.head.startswith(FILE_MARK):
        return ipc.open_file(source.stored, options=_ALONE)
    stream = source.stream()
    is_indexed = stream.read(len(FILE_MARK)) == FILE_MARK  # It may be compressed as a whole.
    stream.seek(8 if is_indexed else 0)
    return ipc.open_stream(stream, options=_ALONE)


def _indexed(source: Source, names: list[str]) -> Iterator[tuple[int, Any]]:
    """Yield the split's record batches with their numbers, as if all were of one size."""
    split, schema = source.split, _opened(source).schema
    positions = sorted(map(schema.get_field_index, names)) or [0]
    file = ipc.open_file(
        source.stored, options=ipc.IpcReadOptions(use_threads=False, included_fields=positions)
    )
    for number in range(count := file.num_record_batches):
        if split.start <= split.file.size_bytes * number // count < split.end:
            source.advance(split.file.size_bytes // count)
            yield number, file.get_batch(number)


def _streamed(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield all the record batches of a stream with their numbers."""
    yield from enumerate(_opened(source))
    if not source.compression:  # pyarrow stops quietly if the file ends between two batches.
        source.stored.seek(source.split.file.size_bytes - len(_END_OF_STREAM))
        if source.stored.read(len(_END_OF_STREAM)) != _END_OF_STREAM:
            raise EOFError("the mark that ends a stream is missing")


def _place(number: int, start: int, index: int) -> str:
    return located(f"row {start + index + 1} of record batch {number + 1}", line=None)
