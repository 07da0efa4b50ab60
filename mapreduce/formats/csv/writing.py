"""Rows to CSV text, a column at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

from mapreduce.formats.base.writer import Table, Unwritable
from mapreduce.formats.columns.table_writer import ArrowRows, Row
from mapreduce.formats.csv.formulas import is_formula
from mapreduce.formats.csv.options import CsvOptions
from mapreduce.formats.values.jsonable import NoJsonForm, to_json

# For `ArrowRows.lines`. A formula, or a space of any kind, can begin only with one of the last bytes.
_TREATMENTS = bytes(2 if byte in b'"' else byte in b",;\t|\r\n" for byte in range(256))
_TREATMENTS += bytes(2 * (byte <= 32 or byte in b"'=+-@\xc2\xe1\xe2\xe3\xef") for byte in range(256))


def write_rows(options: CsvOptions, batches: Iterator[list[Row] | ArrowRows], stream: BinaryIO) -> Table:
    delimiter = options.delimiter or ","
    cells, header = _Cells(delimiter, options), None

    def write(columns: list[Sequence[Any]]) -> list[str]:
        lines = list(map(delimiter.join, zip(*map(cells.column, columns), strict=True)))
        # Readers pass over an empty row, and one that repeats the header, unless a quote sets it apart.
        for mistakable in (delimiter * (len(columns) - 1), header if len(columns) > 1 else None):
            if mistakable in lines:
                lines = [
                    cells.set_apart(line, at) if line == mistakable else line for at, line in enumerate(lines)
                ]
        stream.write("\n".join([*lines, ""]).encode())
        return lines

    rows = next(batches, [])
    first = rows.names if not isinstance(rows, list) else list(rows[0]) if rows else options.default_columns()
    names = options.stored(options.columns or ()) or first
    if not names:
        raise Unwritable(0, "The first row has no column. Give the writer its columns=.")
    if options.header:
        (header,) = write([[name] for name in names])
    known = set(names)
    while rows:
        if not isinstance(rows, list):
            if known.issuperset(rows.names) and (text := cells.lines(rows, names, header)):
                stream.write(text)
                rows = next(batches, [])
                continue
            rows = rows.dicts()
        for index, row in enumerate(rows):
            if not row.keys() <= known:
                problem = f"The columns are {names}, and this row has {min(row.keys() - known)!r}."
                raise Unwritable(index, f"{problem} Give the writer all of them as columns=.")
        write([[row.get(name) for row in rows] for name in names])
        rows = next(batches, [])
    return Table(escaped_cells=cells.escaped, header=b"" if header is None else f"{header}\n".encode())


class _Cells:
    def __init__(self, delimiter: str, options: CsvOptions) -> None:
        self.escaped = 0
        self._delimiter, self._quotes = delimiter, options.quote
        self._escape_formulas = options.escape_formulas
        # Cells with any usual delimiter are quoted, since a spreadsheet chooses one by its locale.
        wary = f'[{re.escape(delimiter)},;\t|"\r\n]|\\A[ \ufeff]|\\A\\Z'
        self._needs_quotes = re.compile(wary if options.quote else f"[{re.escape(delimiter)}\r\n]").search
        self._bare_numbers = delimiter not in "-0123456789"

    def set_apart(self, line: str, index: int) -> str:
        """The same row, with quotes around its first bare cell."""
        delimiter = re.escape(self._delimiter)
        apart = re.sub(f'\\A((?:"(?:[^"]|"")*+"{delimiter})*+)([^"{delimiter}]*+)(?!")', r'\1"\2"', line)
        if apart == line or not self._quotes:
            raise Unwritable(
                index, "This row would be read as empty, or as the header. Use writer=JsonLines()."
            )
        return apart

    def lines(self, rows: ArrowRows, names: list[str], header: str | None) -> bytes | None:
        """None if some row needs the care that `write_rows` takes."""
        if not self._quotes or self._delimiter not in ",;\t|":
            return None
        escaped, delimiter = self.escaped, self._delimiter.encode()
        gaps = [b"", *[delimiter] * (len(names) - 1), b"\n"]
        with suppress(NoJsonForm, ValueError):
            text = rows.lines(names, gaps, _TREATMENTS, lambda cell: self._cell(cell).encode())
            mistakable = [delimiter * (len(names) - 1), *([header.encode()] if header else [])]
            if not any(text.startswith(line + b"\n") or b"\n%b\n" % line in text for line in mistakable):
                return text
        self.escaped = escaped
        return None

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
        elif (form := to_json(value)) == b"null":  # as for NaT
            return ""
        else:
            is_text = form.startswith(b'"')  # as dates and enums are too
            text = msgspec.json.decode(form) if is_text else form.decode()
        if is_text and self._escape_formulas and is_formula(text):
            text = f"'{text}"
            self.escaped += 1
        if not self._needs_quotes(text):
            return text
        if not self._quotes:
            raise ValueError(f"With quote=None, no cell can hold {text!r:.100}")
        return '"' + text.replace('"', '""') + '"'
