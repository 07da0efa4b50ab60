"""Rows to CSV text, a column at a time."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec

from mapreduce.formats.jsonable import NoJsonForm, to_json
from mapreduce.formats.table import Row
from mapreduce.formats.writer import Unwritable

if TYPE_CHECKING:
    from mapreduce.formats.csv import Csv

# What a spreadsheet would run. A negative number is left alone, as all cells read from CSV are strings.
_FORMULA = re.compile(r"\s*(?!-(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?\Z)[-=+@]")


def write_rows(options: "Csv", batches: Iterator[list[Row]], stream: BinaryIO) -> None:
    delimiter = options.delimiter or ","
    cells = _Cells(delimiter, options.escape_formulas)

    def write(columns: list[Sequence[Any]]) -> None:
        lines = map(delimiter.join, zip(*map(cells.column, columns), strict=True))
        empty = delimiter * (len(columns) - 1)  # which readers would pass over
        stream.write("".join([f'""{line}\n' if line == empty else f"{line}\n" for line in lines]).encode())

    rows = next(batches, [])
    names = options.columns or (list(rows[0]) if rows else options.default_columns())
    if not names:
        raise Unwritable(0, "The first row has no column. Give the writer its columns=.")
    if options.header:
        write([[name] for name in names])
    known = set(names)
    while rows:
        for index, row in enumerate(rows):
            if not row.keys() <= known:
                raise Unwritable(
                    index,
                    f"The columns are {names}, and this row has {min(row.keys() - known)!r}. "
                    "Give the writer all of them as columns=.",
                )
        write([[row.get(name) for row in rows] for name in names])
        rows = next(batches, [])


class _Cells:
    def __init__(self, delimiter: str, escape_formulas: bool) -> None:
        self._escape_formulas = escape_formulas
        # Other delimiters too: a spreadsheet chooses among them by its locale.
        self._needs_quotes = re.compile(f'[{re.escape(delimiter)},;\t|"\r\n]|\\A[ \ufeff]|\\A\\Z').search
        self._bare_numbers = delimiter not in "-0123456789"

    def column(self, values: Sequence[Any]) -> list[str]:
        if set(map(type, values)) == {int} and self._bare_numbers:
            return list(map(str, values))
        texts: list[str] = []
        try:
            for value in values:
                texts.append(self._cell(value))
        except NoJsonForm as error:
            raise Unwritable(len(texts), str(error)) from None
        except ValueError as error:
            raise Unwritable(len(texts), f"{error}; writer=Pickle() can keep it") from None
        return texts

    def _cell(self, value: Any) -> str:
        if value is None:
            return ""
        if type(value) is str and value.isascii():
            text, is_text = value, True
        else:
            form = to_json(value)
            is_text = form.startswith(b'"')  # as dates and enums are too
            text = msgspec.json.decode(form) if is_text else form.decode()
        if is_text and self._escape_formulas and _FORMULA.match(text):
            text = f"'{text}"
        return '"' + text.replace('"', '""') + '"' if self._needs_quotes(text) else text
