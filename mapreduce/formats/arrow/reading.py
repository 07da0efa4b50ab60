"""Reads text files as tables.

The core parses the usual cells. A piece of text with an unusual one goes to the row reader, which is the one
that a Mapper uses. It alone decides what is a bad record, so that rows and tables accept the same files.
A `Gatherer` collects the rows of both kinds, and yields each table as a batch with one record. In this file,
`partition` holds the columns that a file gets from its Hive folders.

pyarrow's parsers are not used. Its CSV parser silently reads an unclosed quote to the end of the file,
`0xFFFFFFFFFFFFFFFF` as -1 and a repeated header as a row. Its JSON parser is slower for flat columns, and
seldom names a bad line.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

from mapreduce.core.leaves.csv import CsvRows
from mapreduce.formats.arrow.gathering import Column, Gatherer
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.arrow_types import repeated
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
    """Return a split's rows as tables of about `most_bytes`, which have only `columns` if it is given."""
    if isinstance(reader, Csv):
        return _csv(reader, source, columns, most_bytes)
    if isinstance(reader, JsonLines):
        return _json(reader, source, columns, most_bytes)
    return _lines(reader, source, most_bytes)


def _csv(reader: Csv, source: Source, chosen: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    """Yield the tables of a split of CSV. `chosen` names the mapper's columns, if it has any."""
    head = read_head(source, reader)
    if not head.width:  # The file has only empty rows, which are read so that they are counted.
        list(read_rows(source, head, {}, unescape=False))
        return
    own, partition = head.names or [], partition_cells(source)
    require_columns(source, head, [*(chosen or ()), *reader.column_types])

    def column(name: str) -> Column:
        kind = reader.column_types.get(name, str)
        if name in own:
            return Column(name, kind, position=own.index(name))
        return Column(name, kind, absent=partition[name].encode())

    wanted = chosen or [*own, *partition]
    # A typed column that is not chosen is checked all the same, as it is for rows.
    names = dict.fromkeys([*wanted, *reader.column_types])
    gatherer = Gatherer(source, [column(name) for name in names], most_bytes)

    def tables() -> Iterator[Batch]:
        for batch in read_rows(source, head, partition, unescape=reader.escape_formulas):
            is_usual = gatherer.is_flat and isinstance(batch.records, CsvRows)
            if is_usual and (rows := gatherer.builder.add_csv(cast(CsvRows, batch.records))):
                gatherer.note(rows, batch.place)
            else:
                batch = batch._replace(records=list(batch.records))
                text_bytes = sum(sum(map(len, row.values())) + len(row) for _, row in batch.records)
                gatherer.add_rows(batch, partial(typed_row, reader.column_types, from_text), text_bytes)
            yield from gatherer.take_if_full()
        yield from gatherer.take()

    # The gatherer treats a column from a Hive folder as text. If the job that wrote the folder recorded a
    # type for it, the column is replaced by one of that type.
    recorded, types = recorded_partition(source, reader.column_types), partition_types(source)
    for batch in _only(chosen, tables()):
        ((path, table),) = batch.records
        for at, name in enumerate(table.column_names):
            if name in recorded and name not in own:
                table = table.set_column(at, name, repeated(recorded[name], types[name], table.num_rows))
        yield batch._replace(records=[(path, table)])


def _json(reader: JsonLines, source: Source, chosen: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    """Return the tables of a split of JSON Lines. With no `chosen` columns, every field must have a type."""
    partition = typed_partition(source, reader.column_types)
    folder_types = partition_types(source)
    if chosen:
        types = {name: folder_types.get(name, str) for name in chosen} | reader.column_types
    else:
        untyped = {name: kind for name, kind in folder_types.items() if name not in reader.column_types}
        types = reader.column_types | untyped
    columns = [Column(name, kind, absent=to_json(partition.get(name))) for name, kind in types.items()]
    gatherer = Gatherer(source, columns, most_bytes)

    def convert(row: Any) -> Any:
        row = typed_row(types, from_json, row)
        if not chosen and len(row) > len(types):
            extra = next(name for name in row if name not in types)
            raise ValueError(
                f"The field {extra!r} is not in types=. "
                "Add it there, or give the mapper the `columns` to read."
            )
        return row

    def add_rows(first: int, lines: list[str]) -> None:
        text_bytes = sum(map(len, lines))
        for batch in parsed(source, first, lines, partition, types):
            gatherer.add_rows(batch, convert, text_bytes)
            text_bytes = 0  # The batches share these lines, which count once.

    def add_text(text: str) -> int:
        return gatherer.builder.add_json(text, exhaustive=not chosen) if gatherer.is_flat else 0

    return _only(chosen, _by_lines(source, gatherer, add_text, add_rows))


def _lines(reader: Lines, source: Source, most_bytes: int) -> Iterator[Batch]:
    """Yield the tables of a split of plain text, whose one column is `line`."""
    gatherer = Gatherer(source, [Column("line", str)], most_bytes)
    source.numbered = reader.numbers

    def add_rows(first: int, lines: list[str]) -> None:
        batch = Batch(enumerate(lines), lambda index: source.quote(first + index, lines[index]))
        gatherer.add_rows(batch, _as_row, sum(map(len, lines)))

    if not reader.record_start:
        yield from _by_lines(source, gatherer, gatherer.builder.add_lines, add_rows)
        return
    # The core takes only single lines, so records of several lines come from the row reader.
    for batch in reader.batches(source):
        gatherer.add_rows(batch, _as_row, sum(len(text) for _, text in batch.records))
        yield from gatherer.take_if_full()
    yield from gatherer.take()


def _as_row(line: str) -> dict[str, str]:
    return {"line": line}


def _by_lines(
    source: Source,
    gatherer: Gatherer,
    add_text: Callable[[str], int],
    add_rows: Callable[[int, list[str]], None],
) -> Iterator[Batch]:
    """Yield the tables of a file that has a row on each line.

    `add_text` offers a run of lines to the core, and returns how many rows it took. If it took none,
    `add_rows` gets the lines, with the number of the first.
    """
    for first, text in source.numbered_runs():
        if rows := add_text(text):
            gatherer.note(rows, partial(_line_of, source, first, text))
        else:
            for number, lines in source.lines_of(first, text):
                add_rows(number, lines)
        yield from gatherer.take_if_full()
    yield from gatherer.take()


def _line_of(source: Source, first: int, text: str, index: int) -> str:
    """Return the place of the line at this index of a text that begins at line `first`."""
    return source.quote(first + index, text.split("\n")[index])


def _only(chosen: list[str] | None, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Yield the tables with only the chosen columns, if any were chosen."""
    for batch in batches:
        ((path, table),) = batch.records
        yield Batch([(path, table.select(chosen) if chosen else table)], batch.place)
