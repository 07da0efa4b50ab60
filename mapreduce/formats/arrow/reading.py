"""Text files as tables. The row readers find the records and the faults, so both accept the same files."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mapreduce.core.leaves.csv import CsvRows
from mapreduce.formats.arrow.gathering import Column, Gatherer, repeated
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.partitions import (
    partition_cells,
    partition_types,
    recorded_partition,
    typed_partition,
)
from mapreduce.formats.columns.typed import from_json, from_text, typed_row
from mapreduce.formats.csv import Csv
from mapreduce.formats.csv.head import read_head, require_columns
from mapreduce.formats.csv.rows import read_rows
from mapreduce.formats.jsonlines import JsonLines, parsed
from mapreduce.formats.lines import Lines
from mapreduce.formats.streams.source import Source
from mapreduce.formats.values.jsonable import to_json


def read_tables(
    reader: Csv | JsonLines | Lines, source: Source, columns: list[str] | None, most_bytes: int
) -> Iterator[Batch]:
    if isinstance(reader, Csv):
        return _csv(reader, source, columns, most_bytes)
    if isinstance(reader, JsonLines):
        return _json(reader, source, columns, most_bytes)
    return _lines(reader, source, most_bytes)


def _csv(reader: Csv, source: Source, chosen: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    head = read_head(source, reader)
    if not head.width:  # The file has only empty rows, which are read so that they are counted.
        list(read_rows(source, head, {}, unescape=False))
        return
    own, partition = head.names or [], partition_cells(source)
    require_columns(source, head, [*(chosen or ()), *reader.column_types])
    columns = {
        name: Column(name, reader.column_types.get(name, str), own.index(name))
        if name in own
        else Column(name, reader.column_types.get(name, str), absent=partition[name].encode())
        for name in [*(chosen or [*own, *partition]), *reader.column_types]
    }
    # A typed column that is not chosen is checked all the same, as it is for rows.
    gatherer = Gatherer(source, list(columns.values()), most_bytes)

    def tables() -> Iterator[Batch]:
        for batch in read_rows(source, head, partition, unescape=reader.escape_formulas):
            if isinstance(batch.records, CsvRows) and (rows := gatherer.builder.add_csv(batch.records)):
                gatherer.note(rows, batch.place)
            else:
                batch = batch._replace(records=list(batch.records))
                text_bytes = sum(sum(map(len, row.values())) + len(row) for _, row in batch.records)
                gatherer.add_rows(batch, partial(typed_row, reader.column_types, from_text), text_bytes)
            yield from gatherer.take_if_full()
        yield from gatherer.take()

    recorded, types = recorded_partition(source, reader.column_types), partition_types(source)
    for batch in _only(chosen, tables()):
        ((path, table),) = batch.records
        for at, name in enumerate(table.column_names):
            if name in recorded and name not in own:
                table = table.set_column(at, name, repeated(recorded[name], types[name], table.num_rows))
        yield batch._replace(records=[(path, table)])


def _json(reader: JsonLines, source: Source, chosen: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    partition = typed_partition(source, reader.column_types)
    found = partition_types(source)
    types = {name: found.get(name, str) for name in chosen or ()} | reader.column_types
    types |= {name: kind for name, kind in found.items() if not chosen and name not in types}
    columns = [Column(name, kind, absent=to_json(partition.get(name))) for name, kind in types.items()]
    gatherer = Gatherer(source, columns, most_bytes)

    def convert(row: Any) -> Any:
        row = typed_row(types, from_json, row)
        if not chosen and len(row) > len(types):
            raise ValueError(
                f"The field {next(name for name in row if name not in types)!r} is not in types=. "
                "Add it there, or give the mapper the `columns` to read."
            )
        return row

    def add_rows(first: int, lines: list[str]) -> None:
        text_bytes = sum(map(len, lines))
        for batch in parsed(source, first, lines, partition):
            gatherer.add_rows(batch, convert, text_bytes)
            text_bytes = 0

    def add(text: str) -> int:
        return gatherer.builder.add_json(text, exhaustive=not chosen) if gatherer.is_flat else 0

    return _only(chosen, _by_lines(source, gatherer, add, add_rows))


def _lines(reader: Lines, source: Source, most_bytes: int) -> Iterator[Batch]:
    gatherer, source.numbered = Gatherer(source, [Column("line", str)], most_bytes), reader.numbers

    def add_rows(first: int, lines: list[str]) -> None:
        batch = Batch(enumerate(lines), lambda index: source.quote(first + index, lines[index]))
        gatherer.add_rows(batch, _as_row, sum(map(len, lines)))

    if not reader.record_start:
        yield from _by_lines(source, gatherer, gatherer.builder.add_lines, add_rows)
        return
    for batch in reader.batches(source):
        gatherer.add_rows(batch, _as_row, sum(len(text) for _, text in batch.records))
        yield from gatherer.take_if_full()
    yield from gatherer.take()


def _as_row(line: str) -> dict[str, str]:
    return {"line": line}


def _by_lines(
    source: Source, gatherer: Gatherer, add: Callable[[str], int], add_rows: Callable[[int, list[str]], None]
) -> Iterator[Batch]:
    for first, text in source.numbered_runs():
        if rows := add(text):
            gatherer.note(rows, partial(_line_of, source, first, text))
        else:
            for number, lines in source.lines_of(first, text):
                add_rows(number, lines)
        yield from gatherer.take_if_full()
    yield from gatherer.take()


def _line_of(source: Source, first: int, text: str, index: int) -> str:
    return source.quote(first + index, text.split("\n")[index])


def _only(chosen: list[str] | None, batches: Iterator[Batch]) -> Iterator[Batch]:
    for batch in batches:
        ((path, table),) = batch.records
        yield Batch([(path, table.select(chosen) if chosen else table)], batch.place)
