"""The top of a CSV file: its delimiter and its columns."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mapreduce.formats.csv.boundaries import count_lines, record_ends, whole_records
from mapreduce.formats.source import MAX_LINE_CHARS, Source

_DELIMITERS = ",;\t"
_DECLARED = re.compile(r"sep=([,;\t|])[\r\n]")  # Excel's first line
_QUOTED = re.compile(r'"[^"]*(?:"|$)')
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")
TITLE_LINES = 20
TITLE_HINT = "If a title stands above the header, give the number of lines to pass over, as in Csv(skip=1)."


class Head(NamedTuple):
    delimiter: str
    names: list[str] | None
    width: int
    padding: int  # unnamed columns at the right, which spreadsheets leave and which must stay empty
    first_line: int  # where the rows begin
    spaced: bool = False  # the header has a space after each delimiter, so spaces around cells are layout


class Record(NamedTuple):
    line: int
    text: str  # without its end

    def cells(self, source: Source, delimiter: str, *, spaced: bool = False) -> list[str]:
        try:
            # A stray quote that a later row's quote closes would silently swallow the rows between.
            strict = count_lines(self.text) > 0
            cells = next(csv.reader([self.text], delimiter=delimiter, strict=strict, skipinitialspace=spaced))
        except csv.Error:
            source.fail(f"a quote is not closed at the end of its cell, in the row at {source.quote(*self)}")
        return [cell.strip(" ") for cell in cells] if spaced else cells


def filled_records(number: int, text: str, delimiter: str) -> Iterator[Record]:
    """All but the empty rows, which a spreadsheet saves as delimiters alone."""
    start = 0
    for end in record_ends(text, delimiter):
        if (record := text[start:end].rstrip("\r\n")).strip(f"{delimiter} \t"):
            yield Record(number, record)
        number, start = number + count_lines(text[start:end]), end


def read_head(
    source: Source, delimiter: str | None, header: bool, columns: list[str] | None, skip: int
) -> Head:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARS))
    given = delimiter is not None
    lines = (line[0] for text in source.runs(translate=False) for line in _LINE.finditer(text))
    filled = (line for line in islice(lines, skip, None) if line.strip(f"{_DELIMITERS} \r\n"))
    if declared := _DECLARED.match(line := next(filled, "")):
        delimiter, given, skip = delimiter or declared[1], True, skip + 1
    delimiter = delimiter or _detect(source, line, filled)
    records = (
        record
        for number, text in whole_records(source, delimiter)
        for record in filled_records(number, text, delimiter)
        if record.line > skip
    )
    if not (top := next(records, None)):
        return Head(delimiter, columns, 0, 0, sys.maxsize)  # no line is a row
    cells = top.cells(source, delimiter)
    if not header:
        return Head(delimiter, columns, len(columns or cells), 0, top.line)
    first_line = top.line + count_lines(top.text) + 1
    if columns:
        return Head(delimiter, columns, len(columns), 0, first_line)
    if len(cells) == 1:
        _refuse_title(source, top, records, delimiter if given else None)
    gaps = _QUOTED.sub("x", top.text).split(delimiter)[1:]
    spaced = bool(gaps) and all(gap.startswith(" ") for gap in gaps)
    names = _names(source, top, cells := top.cells(source, delimiter, spaced=spaced))
    return Head(delimiter, names, len(names), len(cells) - len(names), first_line, spaced)


def _refuse_title(source: Source, top: Record, below: Iterator[Record], delimiter: str | None) -> None:
    bare = _QUOTED.sub("", "".join(record.text for record in islice(below, 1 if delimiter else TITLE_LINES)))
    if any(char in bare for char in delimiter or _DELIMITERS):
        alone = "" if delimiter else ' If the file has one column, use Csv(delimiter=",").'
        cause = f"the header has one column and rows below have more, at {source.quote(*top)}"
        source.fail(f"{cause}\n{TITLE_HINT}{alone}")


def _detect(source: Source, line: str, more: Iterator[str]) -> str:
    for following in islice(more, 20) if line.count('"') % 2 else ():  # a name may span lines
        if (line := line + following).count('"') % 2 == 0:
            break
    bare = _QUOTED.sub("", line)
    found = [char for char in _DELIMITERS if char in bare] or ["|" if "|" in bare else ","]
    if len(found) > 1:
        source.fail(
            f"its first row holds both {found[0]!r} and {found[1]!r}. "
            f"Say which divides the cells, as in Csv(delimiter={found[1]!r})."
        )
    return found[0]


def _names(source: Source, top: Record, cells: list[str]) -> list[str]:
    place = source.quote(*top)
    if reason := source.undecodable(top.text):
        source.fail(f"{place}\n{reason}")
    if "\0" in top.text:
        source.fail(f'{place}\nThis is not {source.encoding} text. If it is UTF-16, set encoding="utf-16".')
    names = [cell.strip(" ") for cell in cells]
    while len(names) > 1 and not names[-1]:
        names.pop()
    if len(names) == 1 < len(cells):
        source.fail(f"only the first column has a name, at {place}\n{TITLE_HINT}")
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        source.fail(
            f"{times} columns are called {name!r}, at {place}\n"
            "Name them with Csv(columns=[...]), or if there is no header, use Csv(header=False).\n"
            f"{TITLE_HINT}"
        )
    return names
