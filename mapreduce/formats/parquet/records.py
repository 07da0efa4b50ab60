"""Turns Arrow's record batches into a mapper's records."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import pyarrow

from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.parquet.schemas import Misfit, in_column
from mapreduce.formats.parquet.values import to_values
from mapreduce.formats.streams.source import Source
from mapreduce.formats.values.dicts import dict_maker

ROWS_TABLE_BYTES = 1 << 20  # the size of the tables from which rows are made
BATCH_ROWS = 4096
# The types that the evaluator reads by itself, with their formats in Arrow's C interface.
_LAYOUTS = {"int64": "l", "int32": "i", "double": "g", "bool": "b", "string": "u"}

Records = Iterable[tuple[str, Any]]
Values = Callable[[str], list[Any]]  # gives the Python values of a column, which the batch itself may lack


def records_of(source: Source, names: list[str], batch: Any, values: Values) -> Records:
    """Return these columns of a batch as the mapper wants them."""
    return (_viewed if source.wants.spares_objects else as_dicts)(source, names, batch, values)


def as_dicts(source: Source, names: list[str], batch: Any, values: Values) -> Records:
    """Return a record for each row, with a dict as its value."""
    rows = zip(*map(values, names), strict=True) if names else repeat((), batch.num_rows)
    return dict_maker(len(names))(source.path, rows, *names)


def _viewed(source: Source, names: list[str], batch: Any, values: Values) -> Records:
    """Return the rows as the evaluator's records, which point into the commonest types of column."""
    from mapreduce.core.leaves.evaluator import RowRecords

    records = RowRecords(source.path, tuple(map(sys.intern, names)), len(names), batch.num_rows)
    records.is_only_read = source.wants.fields is not None
    stored = set(batch.schema.names)
    for position, name in enumerate(names):
        layout = _LAYOUTS.get(str(batch[name].type)) if name in stored else None
        if layout and _is_valid(array := batch[name]):
            valid, *ends, data = array.buffers()
            records.fill_from_arrow(position, layout, array.offset, valid, data, *ends)
        else:
            records.fill_with(position, values(name))
    return records


def _is_valid(array: Any) -> bool:
    """Return whether an array's strings are UTF-8."""
    try:
        array.validate(full=True)
    except pyarrow.ArrowInvalid:
        return False
    return True


def with_rows(count: int, columns: dict[str, Any], schema: Any = None) -> Any:
    """Return a table of these columns, which has so many rows even if there are none."""
    return pyarrow.table(columns, schema) if columns else pyarrow.table({"": pyarrow.nulls(count)}).select([])


def chosen_columns(source: Source, columns: list[str] | None, names: list[str]) -> list[str]:
    """Return those of a file's columns that are to be read. Fail the job if it lacks one of `columns`."""
    if unknown := [name for name in columns or () if name not in names]:
        source.fail(f"it has no column {unknown[0]!r}, only {names}.")
    chosen = list(dict.fromkeys(names if columns is None else columns))
    if twice := [name for name in chosen if names.count(name) > 1]:
        source.fail(f"it has two columns called {twice[0]!r}. Choose the others with columns=.")
    return chosen if source.wants.keeps_types else source.wants.among(chosen)


def rows_of(source: Source, tables: Iterable[Batch]) -> Iterator[Batch]:
    """Yield the rows of what a reader's `tables` has given."""
    for whole in tables:
        if not whole.records:  # It only tells the columns of a file with no rows.
            yield whole
        for _, table in whole.records:
            first = 0
            for batch in table.to_batches(BATCH_ROWS):
                yield _rows_in(source, batch, whole.part(first, ()).place)
                first += batch.num_rows


def _rows_in(source: Source, batch: Any, place: Callable[[int], str]) -> Batch:
    names = source.wants.among(batch.schema.names)

    def values_in(rows: Any, name: str) -> list[Any]:
        try:
            with in_column(name):
                # The last two arguments serve for INT96 timestamps, which a table has none of.
                return to_values(rows[name], rows[name], lambda *_: [])
        except Misfit as error:
            source.fail(f"{error}. Choose the other columns with columns=.")

    def place_with_record(index: int) -> str:
        def read_record() -> Any:
            row = batch.slice(index, 1)
            ((_, record),) = as_dicts(source, names, row, partial(values_in, row))
            return record

        return located(text := place(index), text, read_record=read_record)

    records = records_of(source, names, batch, partial(values_in, batch))
    return Batch(records, place_with_record, batch.num_rows, table=batch)
