"""Turns CSV text into records. The core cuts up text in bulk, and only unusual text goes row by row.

The `Head` is what the top of the file says about all its rows: their names and width, and the dialect, which
is how cells are divided and quoted. A dialect is `spaced` if spaces around cells are only layout, and
`doubted` if the file's quotes may be plain text.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from mapreduce.core.leaves.csv import CsvRows, csv_rows
from mapreduce.core.leaves.text import count_line_feeds
from mapreduce.formats.base.reader import Batch, placed
from mapreduce.formats.columns.hive import HiveColumns
from mapreduce.formats.csv.boundaries import QUOTE_HINT, whole_records
from mapreduce.formats.csv.formulas import may_have_escapes, unescaped
from mapreduce.formats.csv.head import DELIMITERS, TITLE_HINT, TITLE_LINES, Head
from mapreduce.formats.csv.records import CsvRecord, all_records, filled_records
from mapreduce.formats.streams.runs import count_line_ends
from mapreduce.formats.streams.source import Source

Rows = Iterable[Sequence[str]]
Maker = Callable[[Rows], Iterable[tuple[str, Any]]]  # makes a record of each row's cells


def read_rows(source: Source, head: Head, folders: HiveColumns, *, unescape: bool) -> Iterator[Batch]:
    """Yield the records of a split. A row that is a dict also gets the columns of its partition `folders`.

    With `unescape`, a formula loses the `'` in front of it.
    """
    path, dialect = source.path, head.dialect
    # The names are interned, so that a lookup by a literal finds one without comparing its characters.
    names = tuple(map(sys.intern, head.names or ()))
    partition = {name: cell for name, cell in folders.items() if names and name not in names}
    cut_in_bulk = partial(
        csv_rows,
        delimiter=dialect.delimiter,
        quoted=dialect.quoted,
        doubted=dialect.doubted,
        width=head.width,
        padding=head.padding,
    )

    def records_of(rows: Rows, *, has_escapes: bool) -> Iterable[tuple[str, Any]]:
        if has_escapes:
            rows = (list(map(unescaped, row)) for row in rows)
        if not names:
            return ((path, row) for row in rows)
        return ((path, dict(zip(names, row, strict=True), **partition)) for row in rows)

    for number, text in whole_records(source, dialect, head.first_line):
        has_escapes = unescape and may_have_escapes(text)
        make = partial(records_of, has_escapes=has_escapes)
        records: CsvRows | None = None
        if not (source.undecodable(text) or _needs_care(text, head)):
            # With no names the core gives lists, whose cells can be unescaped before the dicts are made.
            records = cut_in_bulk(text, path, () if has_escapes else names, partition)
        if records is None:  # The text needs care, or the core has found an irregular row in it.
            yield from _one_by_one(source, all_records(number, text, dialect), head, make)
            continue
        place = _Locator(source, number, text, head, rows=len(records)).place
        made = make(row for _, row in records) if has_escapes else records
        yield Batch(made, place=place, length=count_line_feeds(text))


def _needs_care(text: str, head: Head) -> bool:
    """Return whether the text may hold something that the core would cut up without noticing."""
    return head.dialect.spaced or _has_needless_quotes(text, head) or _may_repeat_header(text, head)


def _has_needless_quotes(text: str, head: Head) -> bool:
    return bool(head.needless_quotes and '"' in text and head.needless_quotes.search(text))


def _may_repeat_header(text: str, head: Head) -> bool:
    if not head.text or head.text not in text:
        return False
    header = re.escape(head.text)
    return bool(re.search(f"{header}(?=[\r\n])(?<![^\r\n\ufeff]{header})", text))


@dataclass
class _Locator:
    """Gives a record's place in a text of regular rows. It looks at the text only if it is asked."""

    source: Source
    first_line: int
    text: str
    head: Head
    rows: int

    def place(self, index: int) -> str:
        if len(self._lines) == self.rows:  # No row spans lines, so the slow search for ends is not needed.
            return self.source.quote(self.first_line + index, self._lines[index])
        return self._records[index].place(self.source)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.replace("\r\n", "\n").replace("\r", "\n").split("\n")[:-1]

    @cached_property
    def _records(self) -> list[CsvRecord]:
        return list(filled_records(self.first_line, self.text, self.head.dialect))


def _one_by_one(source: Source, records: Iterator[CsvRecord], head: Head, make: Maker) -> Iterator[Batch]:
    """Yield batches of the good records. Count the empty ones and repeated headers, and reject the bad."""
    rows: list[list[str]] = []
    good: list[tuple[int, str]] = []
    for record in records:
        if record.is_empty(head.dialect):
            source.stats["empty_rows"] += 1
            continue
        if record.text.removeprefix("\ufeff") == head.text:  # Files were joined, as by `cat`.
            source.stats["repeated_headers"] += 1
            continue
        cells = record.cells(source, head.dialect)
        if head.dialect.doubted:
            _refuse_swallowed_rows(source, record, head)
        if len(cells) <= head.width + head.padding and not any(cells[head.width :]):
            del cells[head.width :]  # These are the empty cells of unnamed columns.
        reason = source.undecodable(record.text) or _misquoted(record, head)
        if reason or len(cells) != head.width:
            yield placed(source, make(rows), good)
            rows, good = [], []
            source.reject(record.place(source), reason or _misfit(cells, record, head))
        else:
            rows.append(cells)
            good.append(record)
    yield placed(source, make(rows), good)


def _refuse_swallowed_rows(source: Source, record: CsvRecord, head: Head) -> None:
    """Fail the job if a quoted cell runs over lines that would be rows if its quotes were text."""
    if head.width > 1 and count_line_ends(record.text) and record.is_rows_unquoted(head.dialect, head.width):
        source.fail(
            f"a quoted cell runs over lines that look like rows, from {record.place(source)}\n"
            f"{QUOTE_HINT} If this is one cell, use Csv(quote='\"')."
        )


def _misquoted(record: CsvRecord, head: Head) -> str | None:
    """Return the reason to reject a row that `csv.reader` would garble, if it would."""
    if _has_needless_quotes(record.text, head):
        return f"A cell has quotes that it does not need. {QUOTE_HINT} If they are not, use Csv(quote='\"')."
    if not record.has_stray_quote(head.dialect):
        return None
    if '\\"' not in record.text:
        return f"A cell of this row goes on after its closing quote. {QUOTE_HINT}"
    return "This row escapes a quote as \\\", where CSV doubles it. Export it so; in Spark, with escape='\"'."


def _misfit(cells: list[str], record: CsvRecord, head: Head) -> str:
    """Return the reason to reject a row that has too many or too few cells."""
    width = len(cells)
    if head.width < width <= head.width + head.padding:
        column = next(index for index in range(head.width, width) if cells[index]) + 1
        remedy = "Name all with Csv(columns=[...])."
        return f"This row has a value in column {column}, which has no name. {remedy}"
    # Below a title such as `Sales, March`, rows that have another delimiter are one cell.
    wider = width > head.width or (width == 1 and any(char in cells[0] for char in DELIMITERS))
    hint = f" {TITLE_HINT}" if wider and record.line < head.first_line + TITLE_LINES else ""
    if head.dialect.doubted and record.is_rows_unquoted(head.dialect, head.width):
        hint = f" {QUOTE_HINT}"
    noun = "cell" if width == 1 else "cells"
    return f"This row has {width} {noun} instead of {head.width}.{hint}"
