"""CSV text to records. A piece is cut up in bulk, and row by row only if something in it is amiss."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from mapreduce.core.leaves.csv import csv_rows
from mapreduce.core.leaves.text import count_line_feeds
from mapreduce.formats.base.reader import Batch, placed
from mapreduce.formats.columns.hive import HiveColumns
from mapreduce.formats.csv.boundaries import QUOTE_HINT, count_lines, whole_records
from mapreduce.formats.csv.formulas import may_have_escapes, unescaped
from mapreduce.formats.csv.head import DELIMITERS, TITLE_HINT, TITLE_LINES, Head
from mapreduce.formats.csv.records import CsvRecord, all_records, filled_records
from mapreduce.formats.streams.source import Source

Rows = Iterable[Sequence[str]]
Maker = Callable[[Rows], Iterable[tuple[str, Any]]]


def read_rows(source: Source, head: Head, folders: HiveColumns, *, unescape: bool) -> Iterator[Batch]:
    path, own = source.path, head.names or []
    partition = {name: cell for name, cell in folders.items() if own and name not in own}
    # Interned, so that a lookup by a literal finds its name without comparing the characters.
    names, dialect = tuple(map(sys.intern, own)), head.dialect
    cut = partial(csv_rows, delimiter=dialect.delimiter, quoted=dialect.quoted, doubted=dialect.doubted)
    cut = partial(cut, width=head.width, padding=head.padding)

    def make(rows: Rows) -> Iterable[tuple[str, Any]]:
        rows = (list(map(unescaped, row)) for row in rows) if escaped else rows
        return ((path, dict(zip(names, row, strict=True), **partition) if names else row) for row in rows)

    for number, text in whole_records(source, dialect, head.first_line):
        escaped = unescape and may_have_escapes(text)
        is_plain = not (source.undecodable(text) or _needs_care(text, head))
        if is_plain and (records := cut(text, path, () if escaped else names, partition)):
            rows = make(row for _, row in records) if escaped else records
            yield Batch(rows, _locator(source, number, text, head), count_line_feeds(text))
        else:
            yield from _one_by_one(source, all_records(number, text, dialect), head, make)


def _needs_care(text: str, head: Head) -> bool:
    return head.dialect.spaced or _has_needless_quotes(text, head) or _may_repeat_header(text, head)


def _has_needless_quotes(text: str, head: Head) -> bool:
    return bool(head.needless_quotes and '"' in text and head.needless_quotes.search(text))


def _may_repeat_header(text: str, head: Head) -> bool:
    if not head.text or head.text not in text:
        return False
    header = re.escape(head.text)
    return bool(re.search(f"{header}(?=[\r\n])(?<![^\r\n\ufeff]{header})", text))


def _locator(source: Source, number: int, text: str, head: Head) -> Callable[[int], str]:
    records = cache(lambda: list(filled_records(number, text, head.dialect)))
    return lambda index: source.quote(*records()[index])


def _one_by_one(source: Source, records: Iterator[CsvRecord], head: Head, make: Maker) -> Iterator[Batch]:
    rows: list[list[str]] = []
    good: list[tuple[int, str]] = []
    for record in records:
        if record.is_empty(head.dialect):
            source.stats["empty_rows"] += 1
            continue
        if record.text.removeprefix("\ufeff") == head.text:  # as in files that were joined with `cat`
            source.stats["repeated_headers"] += 1
            continue
        cells = record.cells(source, head.dialect)
        if head.dialect.doubted:
            _refuse_swallowed_rows(source, record, head)
        if len(cells) <= head.width + head.padding and not any(cells[head.width :]):
            del cells[head.width :]
        reason = source.undecodable(record.text) or _misquoted(record, head)
        if reason or len(cells) != head.width:
            yield placed(source, make(rows), good)
            rows, good = [], []
            source.reject(source.quote(*record), reason or _misfit(cells, record, head))
        else:
            rows.append(cells)
            good.append(record)
    yield placed(source, make(rows), good)


def _refuse_swallowed_rows(source: Source, record: CsvRecord, head: Head) -> None:
    if head.width > 1 and count_lines(record.text) and record.is_rows_unquoted(head.dialect, head.width):
        source.fail(
            f"a quoted cell runs over lines that look like rows, from {source.quote(*record)}\n"
            f"{QUOTE_HINT} If this is one cell, use Csv(quote='\"')."
        )


def _misquoted(record: CsvRecord, head: Head) -> str | None:
    """The reason to reject a row that `csv.reader` would garble."""
    if _has_needless_quotes(record.text, head):
        return f"A cell has quotes that it does not need. {QUOTE_HINT} If they are not, use Csv(quote='\"')."
    if not record.has_stray_quote(head.dialect):
        return None
    if '\\"' not in record.text:
        return f"A cell of this row goes on after its closing quote. {QUOTE_HINT}"
    return "This row escapes a quote as \\\", where CSV doubles it. Export it so; in Spark, with escape='\"'."


def _misfit(cells: list[str], record: CsvRecord, head: Head) -> str:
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
    return f"This row has {width} cell{'s' * (width != 1)} instead of {head.width}.{hint}"
