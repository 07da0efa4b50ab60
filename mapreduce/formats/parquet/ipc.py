"""Reads Arrow's own format, as a file with an index or as a stream."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import pyarrow
from pyarrow import ipc

from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.arrow_types import repeated
from mapreduce.formats.columns.partitions import partition_types, typed_partition
from mapreduce.formats.parquet.dialects import range_indexes
from mapreduce.formats.parquet.extensions import check_readable, register_for
from mapreduce.formats.parquet.records import chosen_columns, with_rows
from mapreduce.formats.parquet.schemas import Misfit, in_column
from mapreduce.formats.streams.source import Source, Split

FILE_MARK = b"ARROW1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def read_tables(source: Source, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    """Yield the split's rows as tables of about `most_bytes`, which have only `columns` if it is given."""
    try:
        yield from _tables(source, columns, most_bytes)
    except Misfit as error:
        source.fail(f"{error}. Choose the other columns with columns=.")
    except (pyarrow.ArrowException, OSError, EOFError) as error:
        source.fail(f"it is cut short, damaged or not Arrow ({str(error).strip()})")


def _tables(source: Source, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    if not _is_divisible(source) and source.split.start:  # The first split reads it all.
        return
    register_for(_opened(source).schema.serialize().to_pybytes())  # Only later readers have pandas' types.
    schema, partition = _opened(source).schema, typed_partition(source, {})
    indexes = _indexes_by_batch(source, schema)
    folders = [name for name in partition if name not in (*schema.names, *indexes)]
    names = chosen_columns(source, columns, [*schema.names, *indexes, *folders])
    stored = [name for name in names if name in schema.names]
    for name in stored:
        with in_column(name):
            check_readable(schema.field(name))
    if not source.split.start:
        yield Batch([], place=str, table=pyarrow.schema(map(schema.field, stored)).empty_table())
    for number, batch in _batches(source, list(map(schema.get_field_index, stored)), source.split):
        arrays = {name: batch[name] for name in stored}
        arrays |= {name: pyarrow.array(indexes[name][number], "int64") for name in indexes}
        arrays |= {
            name: repeated(partition[name], partition_types(source)[name], len(batch)) for name in folders
        }
        fields = [schema.field(name) if name in stored else (name, arrays[name].type) for name in names]
        table = with_rows(len(batch), {name: arrays[name] for name in names}, pyarrow.schema(fields))
        table.validate(full=True)
        step = most_bytes * len(table) // (table.nbytes + 1) + 1
        for start in range(0, len(table), step):
            # A slice of a table that has no columns is as long as one asks, even past its end.
            rows = table.slice(start, min(step, len(table) - start))
            yield Batch([(source.path, rows)], partial(_place, number, start))


def _is_divisible(source: Source) -> bool:
    """Return whether it is a file with an index, as it is stored."""
    return source.head.startswith(FILE_MARK)


def _opened(source: Source, positions: Sequence[int] = ()) -> Any:
    """Return pyarrow's reader of the file or stream, for these columns or else for all."""
    options = ipc.IpcReadOptions(use_threads=False, included_fields=sorted(positions))
    if _is_divisible(source):
        return ipc.open_file(source.stored, options=options)
    has_index = source.stream().read(len(FILE_MARK)) == FILE_MARK
    return (ipc.open_file if has_index else ipc.open_stream)(source.stream(), options=options)


def _batches(source: Source, positions: list[int], split: Split | None) -> Iterator[tuple[int, Any]]:
    """Yield the record batches with their numbers. A split has its share of them, as if all had one size."""
    reader = _opened(source, positions or [0])  # One column is enough to tell the number of rows.
    if isinstance(reader, ipc.RecordBatchStreamReader):
        yield from enumerate(reader)
        _check_end(source)
        return
    for number in range(count := reader.num_record_batches):
        if not (split and _is_divisible(source)):
            yield number, reader.get_batch(number)
        elif split.start <= split.file.size_bytes * number // count < split.end:
            source.advance(split.file.size_bytes // count)
            yield number, reader.get_batch(number)


def _check_end(source: Source) -> None:
    """Refuse a stream that ends between two batches, where pyarrow would stop quietly."""
    if not source.compression:
        source.stored.seek(source.split.file.size_bytes - len(_END_OF_STREAM))
        if source.stored.read(len(_END_OF_STREAM)) != _END_OF_STREAM:
            raise EOFError("the mark that ends a stream is missing")


def _indexes_by_batch(source: Source, schema: Any) -> dict[str, list[range]]:
    """Return the values that each named RangeIndex of pandas has in each record batch."""
    described = (schema.pandas_metadata or {}).get("index_columns", ())
    if not any(isinstance(index, dict) and index["name"] is not None for index in described):
        return {}
    ends = list(accumulate((len(batch) for _, batch in _batches(source, [], None)), initial=0))
    return {
        name: [numbers[start:stop] for start, stop in pairwise(ends)]
        for name, numbers in range_indexes(schema, ends[-1]).items()
    }


def _place(number: int, start: int, index: int) -> str:
    return located(f"row {start + index + 1} of record batch {number + 1}", line=None)
