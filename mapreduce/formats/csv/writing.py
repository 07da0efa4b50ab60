"""Writes rows as CSV, a column at a time.

Rows come as dicts, or as `ArrowRows`, which are Arrow columns that the core writes itself. A string's bytes
decide its treatment there: it is written bare, or in quotes, or is spelled out by `_Formatter._cell`.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec

from mapreduce.formats.base.writer import Table, Unwritable
from mapreduce.formats.columns.table_writer import ArrowRows, Row, Spreading, Treatment, treatment_table
from mapreduce.formats.csv.formulas import is_formula
from mapreduce.formats.csv.options import CsvOptions
from mapreduce.formats.values.jsonable import NoJsonForm, record_fields, to_json, to_json_lines

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import Speller

_ODD_START = re.compile(r"\n(?![A-Za-z0-9])")  # Only such a cell can be empty, indented or a formula.
_USUAL_DELIMITERS = ",;\t|"


def _treatment_anywhere(byte: int) -> Treatment:
    if chr(byte) == '"':
        return Treatment.SPELLED
    return Treatment.QUOTED if chr(byte) in f"{_USUAL_DELIMITERS}\r\n" else Treatment.BARE


def _treatment_first(byte: int) -> Treatment:
    # Only these bytes can begin a formula, a byte-order mark or a space of any kind.
    needs_care = byte <= 32 or byte in b"'=+-@\xc2\xe1\xe2\xe3\xef"
    return Treatment.SPELLED if needs_care else Treatment.BARE


_TREATMENTS = treatment_table(anywhere=_treatment_anywhere, first=_treatment_first)


def write_rows(options: CsvOptions, batches: Iterator[list[Row] | ArrowRows], stream: BinaryIO) -> Table:
    """Write one part. Its columns are those in `options`, or else those of its first row."""
    rows = next(batches, [])
    first_names = _first_names(rows, options)
    names = options.stored(options.columns or ()) or first_names
    if not names:
        raise Unwritable(0, "The first row has no column. Give the writer its columns=.")
    formatter = _Formatter(options, names)
    stream.write(formatter.header_line)
    while rows:
        if isinstance(rows, list):
            stream.write(formatter.text_of_dicts(rows))
        else:
            stream.write(formatter.text_of_columns(rows) or formatter.text_of_dicts(rows.dicts()))
        rows = next(batches, [])
    return Table(escaped_cells=formatter.escaped_cells, header=formatter.header_line)


def speller_of(options: CsvOptions, columns: list[str], shape: Spreading) -> "Speller | None":
    """Return what writes the pairs of this shape, in a part that has these columns."""
    from mapreduce.core.leaves.evaluator import Speller

    formatter = _Formatter(options, columns)
    if not formatter.is_usual:
        return None
    gaps, mistakable = formatter.gaps(), formatter.mistakable_lines()
    return Speller(
        "csv", gaps, to_json, record_fields, mistakable=mistakable, treatments=_TREATMENTS, **shape
    )


def _first_names(rows: list[Row] | ArrowRows, options: CsvOptions) -> list[str]:
    """Return the columns of the first row, or the default ones if there is none."""
    if not isinstance(rows, list):
        return rows.names
    return list(rows[0]) if rows else options.default_columns()


class _Formatter:
    """Turns rows with certain columns into CSV, and counts the formulas that it escapes."""

    def __init__(self, options: CsvOptions, names: list[str]) -> None:
        self.escaped_cells = 0
        self._names = names
        self._delimiter = delimiter = options.delimiter or ","
        self._quotes = options.quote
        self.is_usual = bool(options.quote) and delimiter in _USUAL_DELIMITERS  # The core can write it.
        self._escape_formulas = options.escape_formulas
        if options.quote:
            # Cells with any usual delimiter are quoted, since a spreadsheet chooses one by its locale.
            special = f'[{re.escape(delimiter)}{_USUAL_DELIMITERS}"\r\n]|\\A[ \ufeff]|\\A\\Z'
        else:
            special = f"[{re.escape(delimiter)}\r\n]"
        self._needs_quotes = re.compile(special).search
        self._bare_numbers = delimiter not in "-0123456789"  # whether an integer never needs quotes
        # Readers pass over an empty row, and one that repeats the header, unless a quote sets it apart. This
        # list has the lines that would be mistaken for those.
        self._mistakable = [delimiter * (len(names) - 1)]
        self.header_line = b""
        if options.header:
            (header,) = self._lines([[name] for name in names])
            self.header_line = f"{header}\n".encode()
            if len(names) > 1:
                self._mistakable.append(header)

    def gaps(self) -> list[bytes]:
        """Return what stands before each cell of a line, and after the last."""
        return [b"", *[self._delimiter.encode()] * (len(self._names) - 1), b"\n"]

    def mistakable_lines(self) -> list[bytes]:
        return [f"{line}\n".encode() for line in self._mistakable]

    def text_of_dicts(self, rows: list[Row]) -> bytes:
        """Return the lines of these rows. Raise Unwritable for one that this file cannot hold."""
        known = set(self._names)
        for index, row in enumerate(rows):
            if not row.keys() <= known:
                problem = f"The columns are {self._names}, and this row has {min(row.keys() - known)!r}."
                raise Unwritable(index, f"{problem} Give the writer all of them as columns=.")
        lines = self._lines([[row.get(name) for row in rows] for name in self._names])
        return "\n".join([*lines, ""]).encode()

    def text_of_columns(self, rows: ArrowRows) -> bytes | None:
        """Return the lines of these rows as the core makes them, or None if they need `text_of_dicts`."""
        if not self.is_usual or not set(rows.names) <= set(self._names):
            return None
        escaped_before = self.escaped_cells
        with suppress(NoJsonForm, ValueError):
            text = rows.lines(self._names, self.gaps(), _TREATMENTS, lambda cell: self._cell(cell).encode())
            if not any(text.startswith(line) or b"\n" + line in text for line in self.mistakable_lines()):
                return text
        self.escaped_cells = escaped_before  # The same cells will be counted again.
        return None

    def _lines(self, columns: list[Sequence[Any]]) -> list[str]:
        """Return a line without its end for each row of these columns."""
        lines = list(map(self._delimiter.join, zip(*map(self._column, columns), strict=True)))
        for mistakable in self._mistakable:
            if mistakable in lines:
                apart = self._set_apart(mistakable, lines.index(mistakable))
                lines = [apart if line == mistakable else line for line in lines]
        return lines

    def _set_apart(self, line: str, index: int) -> str:
        """Return the line with quotes around its first bare cell. `index` is its row's, for an error."""
        delimiter = re.escape(self._delimiter)
        quoted_cells = f'(?:"(?:[^"]|"")*+"{delimiter})*+'
        bare_cell = f'[^"{delimiter}]*+(?!")'
        apart = re.sub(f"\\A({quoted_cells})({bare_cell})", r'\1"\2"', line)
        if apart == line or not self._quotes:
            raise Unwritable(
                index, "This row would be read as empty, or as the header. Use writer=JsonLines()."
            )
        return apart

    def _column(self, values: Sequence[Any]) -> list[str]:
        """Return the text of each cell of a column."""
        kinds = set(map(type, values))
        if kinds == {int} and self._bare_numbers:
            return list(map(str, values))
        if kinds == {float} and self._delimiter in _USUAL_DELIMITERS and (lines := to_json_lines(values)):
            return lines.decode().splitlines()
        if kinds == {str} and self._are_bare(values):
            return list(values)
        texts: list[str] = []
        try:
            for value in values:
                texts.append(self._cell(value))
        except NoJsonForm as error:
            raise Unwritable(len(texts), str(error)) from None
        except ValueError as error:
            raise Unwritable(len(texts), f"{error}; writer=Pickle() can keep it") from None
        return texts

    def _are_bare(self, cells: Sequence[str]) -> bool:
        """Return True if all of these strings certainly need no quotes and no escape."""
        joined = "\n" + "\n".join(cells)
        if not joined.isascii() or joined.count("\n") > len(cells) or _ODD_START.search(joined):
            return False
        return not any(special in joined for special in f'{self._delimiter}{_USUAL_DELIMITERS}"\r')

    def _cell(self, value: Any) -> str:
        """Return the text of one cell, with the quotes and the escape that it needs."""
        if value is None:
            return ""
        if type(value) is str and value.isascii():
            text, is_text = value, True
        else:
            form = to_json(value)
            if form == b"null":  # It stands for a missing value, as NaT does.
                return ""
            is_text = form.startswith(b'"')  # Dates and some enums are text too.
            text = msgspec.json.decode(form) if is_text else form.decode()
        if is_text and self._escape_formulas and is_formula(text):
            text = f"'{text}"
            self.escaped_cells += 1
        if not self._needs_quotes(text):
            return text
        if not self._quotes:
            raise ValueError(f"With quote=None, no cell can hold {text!r:.100}")
        return '"' + text.replace('"', '""') + '"'
