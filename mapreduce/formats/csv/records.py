"""Reads CSV one record at a time. This is the slow way, which can say what is amiss."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from mapreduce.formats.csv.boundaries import QUOTE_HINT, Dialect, record_ends
from mapreduce.formats.streams.runs import count_line_ends
from mapreduce.formats.streams.source import Source


class CsvRecord(NamedTuple):
    """Holds the text of one record, which may span lines, and the number of its first line."""

    line: int
    text: str  # without its end

    def place(self, source: Source) -> str:
        """Return the record's line number and beginning, for an error."""
        return source.quote(self.line, self.text)

    def cells(self, source: Source, dialect: Dialect) -> list[str]:
        """Return the record's cells. Fail the job if a stray quote has made one record of several lines."""
        if not dialect.quoted or '"' not in self.text:
            cells = self.text.split(dialect.delimiter)
            return [cell.strip(" ") for cell in cells] if dialect.spaced else cells
        # A stray quote that a later row's quote closes would silently swallow the rows between.
        if count_line_ends(self.text) and self.has_stray_quote(dialect):
            place = self.place(source)
            source.fail(f"a quote is not closed at the end of its cell, in the row at {place}\n{QUOTE_HINT}")
        if dialect.spaced:
            return [
                quoted[1:-1].replace('""', '"') + rest.rstrip(" ") for quoted, rest in self._pieces(dialect)
            ]
        return next(csv.reader([self.text], delimiter=dialect.delimiter))

    def is_empty(self, dialect: Dialect) -> bool:
        """Return whether it is a blank line, or delimiters alone, as a spreadsheet saves an empty row."""
        return not self.text.strip(f"{dialect.delimiter} \t")

    def has_stray_quote(self, dialect: Dialect) -> bool:
        """Return whether a cell goes on after its closing quote, as in `"Blue" Monday`.

        `csv.reader` would silently drop those quotes.
        """
        if not dialect.quoted or '"' not in self.text:
            return False
        return any(quoted and rest.strip(" ") for quoted, rest in self._pieces(dialect))

    def is_rows_unquoted(self, dialect: Dialect, width: int) -> bool:
        """Return whether its lines would be whole rows if quotes were text."""
        lines = filter(None, re.split("[\r\n]", self.text))
        return dialect.quoted and all(line.count(dialect.delimiter) == width - 1 for line in lines)

    def _pieces(self, dialect: Dialect) -> list[tuple[str, str]]:
        """Return, for each cell, its quoted part and what follows that."""
        delimiter = re.escape(dialect.delimiter)
        layout = " *+" if dialect.spaced else ""
        cell = f'{layout}("(?:[^"]++|"")*+"|)([^{delimiter}]*+){delimiter}'
        return re.findall(cell, self.text + dialect.delimiter)


def all_records(number: int, text: str, dialect: Dialect) -> Iterator[CsvRecord]:
    """Yield the records of a text that begins at line `number` and holds only whole ones."""
    start = 0
    for end in record_ends(text, dialect):
        yield CsvRecord(number, text[start:end].rstrip("\r\n"))
        number, start = number + count_line_ends(text[start:end]), end


def filled_records(number: int, text: str, dialect: Dialect) -> Iterator[CsvRecord]:
    """Return those of `all_records` that are not empty."""
    return (record for record in all_records(number, text, dialect) if not record.is_empty(dialect))
