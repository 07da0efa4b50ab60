"""The top of a CSV file: its delimiter and its columns."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from typing import NamedTuple

from mapreduce.formats.columns.hive import partition_of
from mapreduce.formats.csv.boundaries import Dialect, count_lines, ended_lines, whole_records
from mapreduce.formats.csv.formulas import unescaped
from mapreduce.formats.csv.options import CsvOptions
from mapreduce.formats.csv.records import CsvRecord, filled_records
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source

DELIMITERS = ",;\t"
_DECLARED = re.compile(r'"?sep=(?![\w"])([\t -~])"?\1*[\r\n]')  # Excel's first line
_QUOTED = re.compile(r'(?<![^,;\t| ])(?:"[^"]*"?)+')  # only at a cell's start, unlike the inch in `5" nail`
TITLE_LINES = 20
TITLE_HINT = "If a title stands above the header, give the number of lines to pass over, as in Csv(skip=1)."


class Head(NamedTuple):
    dialect: Dialect
    names: list[str] | None
    width: int
    padding: int  # unnamed columns at the right, which spreadsheets leave and which must stay empty
    first_line: int  # where the rows begin
    needless_quotes: re.Pattern[str] | None = None  # finds a cell whose quotes may well be text
    text: str = ""  # of the header, if a row that repeats it cannot well be data


def read_head(source: Source, options: CsvOptions) -> Head:
    """Of the whole file, whichever split `source` is."""
    source = source.elsewhere(0, source.split.file.size_bytes)
    delimiter, header, columns, skip = options.delimiter, options.header, options.columns, options.skip
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARS))
    filler = f"{DELIMITERS}|{delimiter or ''} \r\n"
    lines = islice(enumerate(ended_lines(source), 1), skip, None)
    filled = ((number, line) for number, line in lines if line.strip(filler))
    number, line = next(filled, (0, ""))
    if declared := _DECLARED.match(line):
        delimiter, skip = delimiter or declared[1], number
        number, line = next(filled, (0, ""))
    if header and "\0" in line:
        source.fail(
            f"{source.quote(number, line.rstrip())}\nThis is not {source.encoding} text. "
            'If it is UTF-16, set encoding="utf-16". If it is a workbook, save it as CSV.'
        )
    outline = _outline(line, (line for _, line in filled)) if options.quote else line
    dialect = _dialect(outline, delimiter or _detect(source, outline), options)
    records = (
        record
        for number, text in whole_records(source, dialect, skip + 1)
        for record in filled_records(number, text, dialect)
    )
    if not (top := next(records, None)):
        return Head(dialect, columns, 0, 0, skip + 1)  # Every row is empty.
    cells = top.cells(source, dialect)
    if header:
        cells = list(map(unescaped, cells)) if options.escape_formulas else cells
        if len(cells) > 1 or len(columns or ()) != 1:
            _refuse_title(source, top, cells, records, delimiter)
        columns = columns or _names(source, top, cells)
    width = len(columns or cells)
    padding = 0 if "".join(cells[width:]).strip(" ") else len(cells[width:])
    # A program that quotes cells with no need does so in the first row too.
    needless = _needless_quotes(dialect.delimiter) if dialect.doubted and '"' not in top.text else None
    head = Head(dialect, columns, width, padding, skip + 1, needless)
    if not header:
        return head
    return head._replace(first_line=top.line + count_lines(top.text) + 1, text=top.text * (width > 1))


def require_columns(source: Source, head: Head, wanted: Iterable[str]) -> None:
    names = list(dict.fromkeys([*(head.names or ()), *partition_of(source.path)]))
    if head.width and (unknown := [name for name in wanted if name not in names]):
        source.fail(f"it has no column {unknown[0]!r}, only {names}.")


def _needless_quotes(delimiter: str) -> re.Pattern[str]:
    edge = f"{re.escape(delimiter)}\r\n"
    return re.compile(f'"(?<![^{edge}]")(?! )[^{edge}",;|\t]++(?<! )"(?![^{edge}])')


def _outline(line: str, more: Iterator[str]) -> str:
    """The row that begins with this line, with an x for each quoted cell."""
    for _ in range(TITLE_LINES):
        if (outline := _QUOTED.sub("x", line)).endswith(("\r", "\n")):
            break
        line += next(more, "")
    return outline


def _dialect(outline: str, delimiter: str, options: CsvOptions) -> Dialect:
    gaps = outline.split(delimiter)[1:]
    spaced = options.header and bool(gaps) and all(gap.startswith(" ") for gap in gaps)
    # Files with tabs or bars are often written with no quoting, and those with commas hardly ever.
    return Dialect(delimiter, spaced, bool(options.quote), options.quote == "auto" and delimiter not in ",;")


def _refuse_title(
    source: Source, top: CsvRecord, cells: list[str], below: Iterator[CsvRecord], delimiter: str | None
) -> None:
    if len(cells) > 1:
        if not "".join(cells[1:]).strip(" "):
            source.fail(
                f"only the first column has a name, at {source.quote(*top)}\n{TITLE_HINT} "
                "If this is the header, use Csv(skip=1, header=False, columns=[...])."
            )
        return
    rows = [_QUOTED.sub("x", record.text) for record in islice(below, 1 if delimiter else TITLE_LINES)]
    # One column may well hold lists such as `drama|comedy`, but seldom all of one length.
    bars = list(dropwhile(lambda count: not count, [row.count("|") for row in rows]))
    barred = len(bars) > 1 and len(set(bars)) == 1
    if barred or any(char in row for row in rows for char in delimiter or DELIMITERS):
        alone = "" if delimiter else ' If the file has one column, use Csv(delimiter=",").'
        cause = f"the header has one column and rows below have more, at {source.quote(*top)}"
        source.fail(f"{cause}\n{TITLE_HINT}{alone}")


def _detect(source: Source, outline: str) -> str:
    found = [char for char in DELIMITERS if char in outline] or ["|" if "|" in outline else ","]
    if len(found) > 1:
        source.fail(
            f"its first row holds both {found[0]!r} and {found[1]!r}. "
            f"Say which divides the cells, as in Csv(delimiter={found[1]!r})."
        )
    return found[0]


def _names(source: Source, top: CsvRecord, cells: list[str]) -> list[str]:
    place = source.quote(*top)
    if reason := source.undecodable(top.text):
        source.fail(f"{place}\n{reason}")
    names = [cell.strip(" ") for cell in cells]
    while len(names) > 1 and not names[-1]:
        names.pop()
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        source.fail(
            f"{times} columns are called {name!r}, at {place}\n"
            "Name them with Csv(columns=[...]), or if there is no header, use Csv(header=False).\n"
            f"{TITLE_HINT}"
        )
    return names
