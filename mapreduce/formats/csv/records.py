"""One CSV record at a time: the slow way, which can say what is amiss."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from mapreduce.formats.csv.boundaries import QUOTE_HINT, Dialect, count_lines, record_ends
from mapreduce.formats.streams.source import Source


class CsvRecord(NamedTuple):
    line: int
    text: str  # without its end

    def cells(self, source: Source, dialect: Dialect) -> list[str]:
        if not dialect.quoted or '"' not in self.text:
            cells = self.text.split(dialect.delimiter)
            return [cell.strip(" ") for cell in cells] if dialect.spaced else cells
        # A stray quote that a later row's quote closes would silently swallow the rows between.
        if count_lines(self.text) and self.has_stray_quote(dialect):
            place = source.quote(*self)
            source.fail(f"a quote is not closed at the end of its cell, in the row at {place}\n{QUOTE_HINT}")
        if dialect.spaced:
            return [
                quoted[1:-1].replace('""', '"') + rest.rstrip(" ") for quoted, rest in self._pieces(dialect)
            ]
        return next(csv.reader([self.text], delimiter=dialect.delimiter))

    def is_empty(self, dialect: Dialect) -> bool:
        """Whether it is a blank line, or delimiters alone, as a spreadsheet saves an empty row."""
        return not self.text.strip(f"{dialect.delimiter} \t")

    def has_stray_quote(self, dialect: Dialect) -> bool:
        """As in `"Blue" Monday`, from which `csv.reader` would drop the quotes."""
        if not dialect.quoted or '"' not in self.text:
            return False
        return any(quoted and rest.strip(" ") for quoted, rest in self._pieces(dialect))

    def is_rows_unquoted(self, dialect: Dialect, width: int) -> bool:
        """Whether its lines would be whole rows if quotes were text."""
        lines = filter(None, re.split("[\r\n]", self.text))
        return dialect.quoted and all(line.count(dialect.delimiter) == width - 1 for line in lines)

    def _pieces(self, dialect: Dialect) -> list[tuple[str, str]]:
        """Of each cell, the quoted part and what follows that."""
        delimiter, layout = re.escape(dialect.delimiter), " *+" * dialect.spaced
        cell = f'{layout}("(?:[^"]++|"")*+"|)([^{delimiter}]*+){delimiter}'
        return re.findall(cell, self.text + dialect.delimiter)


def all_records(number: int, text: str, dialect: Dialect) -> Iterator[CsvRecord]:
    start = 0
    for end in record_ends(text, dialect):
        yield CsvRecord(number, text[start:end].rstrip("\r\n"))
        number, start = number + count_lines(text[start:end]), end


def filled_records(number: int, text: str, dialect: Dialect) -> Iterator[CsvRecord]:
    return (record for record in all_records(number, text, dialect) if not record.is_empty(dialect))
