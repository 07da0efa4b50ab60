"""Cuts CSV text into rows, if every row is regular: whole, not blank, and with the right number of cells.

Any other text is left to `csv.reader`, which explains what is wrong with it.
"""

cimport cython
from libc.stdint cimport uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport bytes_below
from mapreduce.core.inline.lines cimport CR, LF
from mapreduce.core.inline.python cimport (
    PyDict_Copy, PyDict_SetItem, PyUnicode_DATA, PyUnicode_IS_ASCII, PyUnicode_KIND, PyUnicode_Substring,
    lowest_bit,
)
from mapreduce.core.inline.strings cimport ascii_span, ascii_text
from mapreduce.core.native cimport Span


cdef enum:
    QUOTE = 34


ctypedef fused Char:  # a character in any of the three widths that a str can have
    uint8_t
    uint16_t
    uint32_t


cdef struct Dialect:
    uint32_t delimiter
    bint quoted  # If not, a quote is a character like any other.
    # The file may not use quoting at all. Quotes around both a delimiter and a line end may then be plain
    # text that has swallowed rows, so such a text is not regular.
    bint doubted
    Py_ssize_t width  # the cells in a row
    Py_ssize_t padding  # how many empty cells may follow those


cdef extern from "Python.h":
    bint Py_UNICODE_ISSPACE(Py_UCS4 char)


cdef int cut_cells(const Char* text, Py_ssize_t size, Dialect dialect, vector[CsvCell]& cells) except -1:
    """Add the text's cells to `cells`, and return whether all its rows are regular.

    A regular row is whole, has something in it, and has as many cells as it should.
    """
    cdef Py_ssize_t at = 0, column = 0
    cdef bint is_filled = False, holds_delimiter = False, holds_line_end = False
    cdef CsvCell cell
    # The scan of a cell needs no test for the end, since the text ends in a character that stops it.
    if not size or (text[size - 1] != LF and text[size - 1] != CR):
        return False
    while at < size:
        cell.has_doubled_quote = False
        if text[at] == QUOTE and dialect.quoted:
            at = cell.start = at + 1
            while at < size - 1 and (text[at] != QUOTE or text[at + 1] == QUOTE):
                holds_delimiter |= text[at] == dialect.delimiter
                holds_line_end |= text[at] == LF or text[at] == CR
                cell.has_doubled_quote |= text[at] == QUOTE
                at += 2 if text[at] == QUOTE else 1
                at = next_mark(text, size, at, dialect.delimiter)
            if at >= size - 1:  # The quote is not closed in this text.
                return False
            cell.stop = at
            at += 1
        else:
            cell.start = at
            at = next_mark(text, size, at, dialect.delimiter)
            while text[at] != dialect.delimiter and text[at] != LF and text[at] != CR:
                at = next_mark(text, size, at + 1, dialect.delimiter)
            cell.stop = at
        if column < dialect.width:
            cells.push_back(cell)
            is_filled = is_filled or not is_blank(text, cell)
        elif cell.stop > cell.start or column >= dialect.width + dialect.padding:
            # Past the row's width only empty cells are allowed, and at most `padding` of them.
            return False
        column += 1
        if text[at] == LF or text[at] == CR:
            if column < dialect.width or not is_filled:
                return False
            if text[at] == CR and at + 1 < size and text[at + 1] == LF:
                at += 1
            column, is_filled = 0, False
        elif text[at] != dialect.delimiter:  # Something else follows a closing quote.
            return False
        at += 1
    return not (dialect.doubted and holds_delimiter and holds_line_end)


cdef inline Py_ssize_t next_mark(
    const Char* text, Py_ssize_t size, Py_ssize_t at, uint8_t delimiter
) noexcept:
    """Skip from `at` towards the next delimiter, quote or line end, and return the place reached.

    It looks at eight characters at a time. It may stop short of the next such mark, but never passes one.
    """
    cdef uint64_t word = 0, marks
    while sizeof(Char) == 1 and at + 8 < size:
        memcpy(&word, text + at, 8)
        marks = bytes_below(word, CR + 1) | bytes_below(word ^ 0x0101010101010101ULL * QUOTE, 1)
        marks |= bytes_below(word ^ 0x0101010101010101ULL * delimiter, 1)
        if marks:
            return at + (lowest_bit(marks) >> 3)
        at += 8
    return at


cdef inline bint is_blank(const Char* text, CsvCell cell) noexcept:
    while cell.start < cell.stop and Py_UNICODE_ISSPACE(text[cell.start]):
        cell.start += 1
    return cell.start == cell.stop


@cython.final
cdef class CsvRows:
    """Yields (key, row) for each row: a copy of `template` with the cells under `names`, or else a list."""

    def __len__(self):
        return self.cells.size() // self.width

    def __iter__(self):
        return self

    def __next__(self):
        if self.next_cell >= self.cells.size():
            raise StopIteration
        self.next_cell += self.width
        return self.row_from(self.next_cell - self.width)

    def at(self, size_t index):
        """Return what is yielded for the row at an index."""
        if index >= len(self):
            raise IndexError("there is no such row")
        return self.row_from(index * self.width)

    cdef inline object row_from(self, size_t first):
        """Return the key, and the row that begins at this cell."""
        cdef size_t column
        if not self.names:
            return self.key, [self.text_in(self.cells[first + column]) for column in range(self.width)]
        row = PyDict_Copy(self.template)
        for column in range(self.width):
            PyDict_SetItem(row, self.names[column], self.text_in(self.cells[first + column]))
        return self.key, row

    cdef inline object text_in(self, CsvCell cell):
        """Return the cell's text, with each doubled quote made single."""
        if PyUnicode_IS_ASCII(self.text):
            text = ascii_text(Span(ascii_span(self.text).data + cell.start, cell.stop - cell.start))
        else:
            text = PyUnicode_Substring(self.text, cell.start, cell.stop)
        return text.replace('""', '"') if cell.has_doubled_quote else text


def csv_rows(
    str text not None, key, tuple names not None, dict constants not None, *,
    Py_UCS4 delimiter, bint quoted, bint doubted, Py_ssize_t width, Py_ssize_t padding,
):
    """Return the rows of the text, or None unless all are regular.

    Each row is yielded with `key`. `constants` are further columns, the same in every row. The keywords are
    the fields of Dialect.
    """
    cdef CsvRows rows = CsvRows()
    cdef Dialect dialect = Dialect(delimiter, quoted, doubted, width, padding)
    cdef void* data = PyUnicode_DATA(text)
    cdef bint is_regular
    if width < 1 or len(names) not in (0, width) or delimiter in "\r\n":
        return None
    rows.cells.reserve(len(text) // 4)
    if PyUnicode_KIND(text) == 1:
        is_regular = cut_cells(<const uint8_t*>data, len(text), dialect, rows.cells)
    elif PyUnicode_KIND(text) == 2:
        is_regular = cut_cells(<const uint16_t*>data, len(text), dialect, rows.cells)
    else:
        is_regular = cut_cells(<const uint32_t*>data, len(text), dialect, rows.cells)
    rows.text, rows.key, rows.names, rows.width = text, key, names, width
    rows.template = dict.fromkeys(names) | constants
    return rows if is_regular else None
