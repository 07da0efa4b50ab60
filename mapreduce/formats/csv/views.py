"""Gives the rows that the core has cut out of CSV text to the evaluator, with only the fields that are needed."""

import sys

from mapreduce.core.leaves.csv import CsvRows
from mapreduce.core.leaves.evaluator import RowRecords
from mapreduce.formats.columns.hive import HiveColumns
from mapreduce.formats.columns.typed import Types
from mapreduce.formats.csv.head import Head
from mapreduce.formats.streams.source import Source


def viewed(
    source: Source, rows: CsvRows, head: Head, folders: HiveColumns, types: Types
) -> RowRecords | None:
    """Return the rows as records, or None if a typed cell has an unusual spelling and may be a bad record."""
    if not head.names:
        records = RowRecords(source.path, None, head.width, len(rows))
        filled = (records.fill_from_csv(column, rows, column, str) for column in range(head.width))
        return records if all(filled) else None
    if not types.keys() <= set(head.names):  # A folder's column has a type.
        return None
    names = source.wants.among([*head.names, *(name for name in folders if name not in head.names)])
    columns = {name: column for column, name in enumerate(names)}
    records = RowRecords(source.path, tuple(map(sys.intern, names)), len(names), len(rows))
    records.is_only_read = source.wants.fields is not None
    for position, name in enumerate(head.names):
        # A typed column that is not needed is checked all the same.
        is_read = name in columns or name in types
        if is_read and not records.fill_from_csv(
            columns.pop(name, None), rows, position, types.get(name, str)
        ):
            return None
    for name, column in columns.items():
        records.fill_with(column, [folders[name]] * len(rows))
    return records
