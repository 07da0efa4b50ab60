"""Turns the rows that the core has cut out of CSV into the evaluator's records, with the needed fields."""

import sys
from collections.abc import Iterator
from typing import cast

from mapreduce.core.leaves.csv import CsvRows
from mapreduce.core.leaves.evaluator import RowRecords
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.hive import HiveColumns
from mapreduce.formats.columns.typed import IN_CORE, Types
from mapreduce.formats.csv.head import Head
from mapreduce.formats.streams.source import Source

FEW_UNUSUAL_ROWS = 64  # in one batch. With more, the batches between them would be too short to pay.


def viewed(source: Source, batch: Batch, head: Head, folders: HiveColumns, types: Types) -> Iterator[Batch]:
    """Yield a batch of `CsvRows` as `RowRecords`.

    A row whose typed cell has an unusual spelling may be a bad record. It comes as objects, with its cells
    yet to be converted.
    """
    rows = cast(CsvRows, batch.records)
    is_folder_typed = not types.keys() <= set(head.names or ())
    if is_folder_typed or not all(kind in IN_CORE for kind in types.values()):
        yield batch
        return
    records, unusual = _records(source, rows, head, folders, types)
    if not unusual:
        yield batch._replace(records=records)
    elif len(unusual) > FEW_UNUSUAL_ROWS:
        yield batch
    else:
        start = 0
        for index in sorted(unusual):
            yield batch.part(start, records.part(start, index))
            yield batch.part(index, [rows.at(index)])
            start = index + 1
        yield batch.part(start, records.part(start, len(rows)))


def _records(
    source: Source, rows: CsvRows, head: Head, folders: HiveColumns, types: Types
) -> tuple[RowRecords, set[int]]:
    """Return the rows as records, and the indices of those that are unusual."""
    unusual = set[int]()
    if not head.names:
        records = RowRecords(source.path, None, head.width, len(rows))
        for column in range(head.width):
            unusual.update(records.fill_from_csv(column, rows, column, str))
        return records, unusual
    names = source.wants.among([*head.names, *(name for name in folders if name not in head.names)])
    columns = {name: column for column, name in enumerate(names)}
    records = RowRecords(source.path, tuple(map(sys.intern, names)), len(names), len(rows))
    records.is_only_read = source.wants.fields is not None
    for position, name in enumerate(head.names):
        if name in columns or name in types:  # A typed column that is not needed is checked all the same.
            unusual.update(
                records.fill_from_csv(columns.pop(name, None), rows, position, types.get(name, str))
            )
    for name, column in columns.items():
        records.fill_with(column, [folders[name]] * len(rows))
    return records, unusual
