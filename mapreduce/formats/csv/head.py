"""Reads the top of a CSV file, to find its delimiter and its columns.

What it finds is the file's `Head`. A dialect says how cells are divided and quoted. It is found from the
first row's outline, which is that row's text with an x in place of each quoted cell. A title is any text
above the header, such as a report's name.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from typing import NamedTuple

from mapreduce.formats.columns.hive import partition_of
from mapreduce.formats.csv.boundaries import Dialect, ended_lines, whole_records
from mapreduce.formats.csv.formulas import unescaped
from mapreduce.formats.csv.options import CsvOptions
from mapreduce.formats.csv.records import CsvRecord, filled_records
from mapreduce.formats.streams.runs import count_line_ends
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source

DELIMITERS = ",;\t"
_DECLARED = re.compile(r'"?sep=(?![\w"])([\t -~])"?\1*[\r\n]')  # Excel's first line, such as `sep=;`
# A quote opens a cell only at its start, unlike the inch in `5" nail`.
_QUOTED = re.compile(r'(?<![^,;\t| ])(?:"[^"]*"?)+')
TITLE_LINES = 20  # the most that a title above the header is taken to have
TITLE_HINT = "If a title stands above the header, give the number of lines to pass over, as in Csv(skip=1)."


class Head(NamedTuple):
    """Holds what the top of a file says about all its rows."""

    dialect: Dialect
    names: list[str] | None  # None if the rows are lists
    width: int  # the cells in a row, or 0 if every row is empty
    padding: int  # unnamed columns at the right, which spreadsheets leave and which must stay empty
    first_line: int  # where the rows begin
    needless_quotes: re.Pattern[str] | None = None  # finds a cell whose quotes may well be text
    text: str = ""  # the header's text, by which repeats of it are found; empty if those could be data


def read_head(source: Source, options: CsvOptions) -> Head:
    """Return the head of the file that `source` is a split of."""
    source = source.elsewhere(0, source.split.file.size_bytes)
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARS))
    dialect, given_delimiter, first_line = _find_dialect(source, options)
    records = (
        record
        for number, text in whole_records(source, dialect, first_line)
        for record in filled_records(number, text, dialect)
    )
    names = options.columns
    top = next(records, None)
    if not top:  # The file has only empty rows.
        return Head(dialect, names, width=0, padding=0, first_line=first_line)
    cells = top.cells(source, dialect)
    if options.header:
        if options.escape_formulas:
            cells = list(map(unescaped, cells))
        is_one_column = len(cells) == 1 and len(names or ()) == 1
        if not is_one_column:  # If `columns=` names just one, a header of one cell is no title.
            _refuse_title(source, top, cells, records, given_delimiter)
        names = names or _names(source, top, cells)
        first_line = top.line + count_line_ends(top.text) + 1
    width = len(names or cells)
    unnamed = cells[width:]
    # A program that quotes cells needlessly does so in the first row too. If that row has no quotes, needless
    # ones further down may be plain text.
    suspects_quotes = dialect.doubted and '"' not in top.text
    return Head(
        dialect,
        names,
        width=width,
        padding=0 if "".join(unnamed).strip(" ") else len(unnamed),
        first_line=first_line,
        needless_quotes=_needless_quotes(dialect.delimiter) if suspects_quotes else None,
        text=top.text if options.header and width > 1 else "",
    )


def _find_dialect(source: Source, options: CsvOptions) -> tuple[Dialect, str | None, int]:
    """Find how a file's cells are divided, from its first line that holds more than delimiters.

    Return the dialect, the delimiter if the user or the file has named it, and the line at which rows begin.
    """
    delimiter, first_line = options.delimiter, options.skip + 1
    filler = f"{DELIMITERS}|{delimiter or ''} \r\n"
    lines = islice(enumerate(ended_lines(source), 1), options.skip, None)
    filled = ((number, line) for number, line in lines if line.strip(filler))
    number, line = next(filled, (0, ""))
    if declared := _DECLARED.match(line):
        delimiter, first_line = delimiter or declared[1], number + 1
        number, line = next(filled, (0, ""))
    if options.header and "\0" in line:
        source.fail(
            f"{source.quote(number, line.rstrip())}\nThis is not {source.encoding} text. "
            'If it is UTF-16, set encoding="utf-16". If it is a workbook, save it as CSV.'
        )
    outline = _outline(line, (line for _, line in filled)) if options.quote else line
    return _dialect(outline, delimiter or _find_delimiter(source, outline), options), delimiter, first_line


def require_columns(source: Source, head: Head, wanted: Iterable[str]) -> None:
    """Fail the job unless the file, or its partition folders, have all the wanted columns."""
    names = list(dict.fromkeys([*(head.names or ()), *partition_of(source.path)]))
    unknown = [name for name in wanted if name not in names]
    if head.width and unknown:  # A file with only empty rows has no header, and so lacks nothing.
        source.fail(f"it has no column {unknown[0]!r}, only {names}.")


def _needless_quotes(delimiter: str) -> re.Pattern[str]:
    """Return a pattern that finds a quoted cell which has no delimiter, quote, line end or outer space."""
    edge = f"{re.escape(delimiter)}\r\n"
    return re.compile(f'"(?<![^{edge}]")(?! )[^{edge}",;|\t]++(?<! )"(?![^{edge}])')


def _outline(line: str, more: Iterator[str]) -> str:
    """Return a row's outline, which is its text with an x in place of each quoted cell.

    The row begins with `line`, and may go on in `more`.
    """
    for _ in range(TITLE_LINES):
        outline = _QUOTED.sub("x", line)
        if outline.endswith(("\r", "\n")):
            break
        line += next(more, "")
    return outline


def _dialect(outline: str, delimiter: str, options: CsvOptions) -> Dialect:
    """Return the dialect of a file whose first row has this outline."""
    later_cells = outline.split(delimiter)[1:]
    spaced = options.header and bool(later_cells) and all(cell.startswith(" ") for cell in later_cells)
    # Files with tabs or bars are often written with no quoting, and those with commas hardly ever.
    doubted = options.quote == "auto" and delimiter not in ",;"
    return Dialect(delimiter, spaced=spaced, quoted=bool(options.quote), doubted=doubted)


def _refuse_title(
    source: Source, top: CsvRecord, cells: list[str], below: Iterator[CsvRecord], delimiter: str | None
) -> None:
    """Fail the job if the first row looks like a title rather than a header.

    `delimiter` is None unless the user or the file has named it.
    """
    if len(cells) > 1:
        if not "".join(cells[1:]).strip(" "):
            source.fail(
                f"only the first column has a name, at {top.place(source)}\n{TITLE_HINT} "
                "If this is the header, use Csv(skip=1, header=False, columns=[...])."
            )
        return
    rows = [_QUOTED.sub("x", record.text) for record in islice(below, 1 if delimiter else TITLE_LINES)]
    # One column may well hold lists such as `drama|comedy`, but seldom all of one length.
    bars = list(dropwhile(lambda count: not count, [row.count("|") for row in rows]))
    barred = len(bars) > 1 and len(set(bars)) == 1
    if barred or any(char in row for row in rows for char in delimiter or DELIMITERS):
        alone = "" if delimiter else ' If the file has one column, use Csv(delimiter=",").'
        cause = f"the header has one column and rows below have more, at {top.place(source)}"
        source.fail(f"{cause}\n{TITLE_HINT}{alone}")


def _find_delimiter(source: Source, outline: str) -> str:
    """Return the delimiter in the outline of the first row. Fail the job if it has two kinds."""
    found = [char for char in DELIMITERS if char in outline]
    if not found:
        return "|" if "|" in outline else ","
    if len(found) > 1:
        source.fail(
            f"its first row holds both {found[0]!r} and {found[1]!r}. "
            f"Say which divides the cells, as in Csv(delimiter={found[1]!r})."
        )
    return found[0]


def _names(source: Source, top: CsvRecord, cells: list[str]) -> list[str]:
    """Return the columns' names from the cells of the header. Fail the job if two are the same."""
    place = top.place(source)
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
