"""Parses text into the buffers of Arrow's columns.

Only cells in their usual spelling are taken here. A piece of text with any other cell is left whole to the
reader that goes row by row, which alone decides what is a bad record.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    bytes_of, filled, find_byte, put, put_byte, release, span_of, take, take_byte, word_at,
)
from mapreduce.core.inline.python cimport PyUnicode_IS_ASCII, PyUnicode_KIND
from mapreduce.core.inline.strings cimport ascii_span
from mapreduce.core.leaves.csv cimport CsvCell, CsvRows, put_cell_text
from mapreduce.core.native cimport Buffer, Span

from datetime import date

include "cells.pxi"
include "json.pxi"


cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL


cdef int utf8_span(str text, Span* span) except -1:
    """Set `span` to the text's UTF-8, which lasts as long as the text. Return False if it is invalid."""
    cdef Py_ssize_t size = 0
    try:
        span.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &size)
    except UnicodeEncodeError:
        return 0
    span.size = size
    return 1


@cython.final
cdef class ColumnBuilder:
    """Gathers pieces of text as columns.

    Each `add` takes all the rows of a piece and returns their number, or takes none and returns 0. A column
    is (its name, its type, its position in a CSV row or -1, the text for a cell that is absent).
    """

    cdef vector[Column] columns
    cdef list given  # It owns the bytes that the columns' names and absent texts point into.
    cdef Buffer scratch
    cdef readonly size_t rows
    cdef size_t text_bytes  # the size of the pieces of text, which the caller holds in order to quote a line

    def __cinit__(self, columns):
        cdef Column column
        cdef Buffer empty = Buffer(NULL, 0, 0)
        self.given = [tuple(each) for each in columns]
        for name, kind, position, absent in self.given:
            column = Column(TEXT, position, span_of(name), span_of(absent), 0, 0, empty, empty, empty)
            column.kind = <Kind><int>[str, int, float, bool, date].index(kind)
            self.columns.push_back(column)
        self.truncate(0)

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.columns.size()):
            release(&self.columns[index].valid)
            release(&self.columns[index].data)
            release(&self.columns[index].offsets)
        release(&self.scratch)

    @property
    def size_bytes(self):
        cdef size_t index, size = self.text_bytes
        for index in range(self.columns.size()):
            size += self.columns[index].data.size + self.columns[index].offsets.size
        return size

    cdef int truncate(self, size_t rows) except -1:
        """Drop the cells after so many rows. Return 0, which an `add` that gives up returns in its turn."""
        cdef Column* column
        cdef size_t index, row
        cdef uint32_t zero = 0
        for index in range(self.columns.size()):
            column = &self.columns[index]
            for row in range(rows, min(column.rows, column.valid.size * 8)):
                if not column.valid.data[row >> 3] & (1 << (row & 7)):
                    column.nulls -= 1
                column.valid.data[row >> 3] |= 1 << (row & 7)
            column.rows, column.data.size = rows, rows * width_of(column.kind)
            if column.kind == TEXT:
                if not column.offsets.size:
                    put(&column.offsets, Span(<const uint8_t*>&zero, 4))
                column.offsets.size = 4 * (rows + 1)
                column.data.size = word_at(filled(&column.offsets), 4 * rows)
        self.rows = rows
        return 0

    def add_csv(self, CsvRows rows not None):
        """Add the rows of a piece of CSV."""
        cdef size_t index, count = rows.cells.size() // rows.width
        for index in range(self.columns.size()):
            if not self.add_cells(&self.columns[index], rows, count):
                return self.truncate(self.rows)
        self.rows += count
        self.text_bytes += len(rows.text) * PyUnicode_KIND(rows.text)
        return count

    cdef int add_cells(self, Column* column, CsvRows rows, size_t count) except -1:
        """Add one column's cells of `count` rows, and return whether all could be parsed."""
        cdef size_t row
        cdef CsvCell cell
        cdef Span text = column.absent, whole = ascii_span(rows.text)
        cdef bint is_ascii = PyUnicode_IS_ASCII(rows.text)
        if column.position >= <Py_ssize_t>rows.width:
            raise IndexError("the rows have no such cell")
        for row in range(count):
            if column.position >= 0:  # Otherwise the rows lack this column, and each gets the absent text.
                cell = rows.cells[row * rows.width + column.position]
                if is_ascii and not cell.has_doubled_quote:
                    text = Span(whole.data + cell.start, cell.stop - cell.start)
                elif put_cell_text(&self.scratch, rows.text, cell):
                    text = filled(&self.scratch)
                else:
                    return 0
            if not put_parsed(column, text):
                return 0
        return 1

    def add_lines(self, str text not None):
        """Add whole lines to the only column."""
        cdef Span rest, line
        cdef Column* column = &self.columns.at(0)
        if column.kind != TEXT or self.columns.size() > 1 or not utf8_span(text, &rest):
            return 0
        while rest.size:
            take(&rest, <uint64_t>find_byte(rest, c"\n"), &line)
            take_byte(&rest)
            put_parsed(column, line)
        self.text_bytes += len(text) * PyUnicode_KIND(text)
        count, self.rows = column.rows - self.rows, column.rows
        return count

    def add_json(self, str text not None, *, bint exhaustive):
        """Add whole lines, each a JSON object. With `exhaustive`, refuse a field that has no column."""
        cdef Span rest
        cdef size_t rows = self.rows
        if not utf8_span(text, &rest):
            return 0
        while rest.size:
            if not take_json_row(&rest, self.columns, rows, exhaustive, &self.scratch):
                return self.truncate(self.rows)
            rows += 1
        self.text_bytes += len(text) * PyUnicode_KIND(text)
        count, self.rows = rows - self.rows, rows
        return count

    def take(self):
        """Return each column's number of nulls and Arrow's buffers, and start again with no rows."""
        cdef Column* column
        cdef size_t index
        taken = []
        for index in range(self.columns.size()):
            column = &self.columns[index]
            while column.nulls and column.valid.size * 8 < column.rows:  # The bits stop at the last null.
                put_byte(&column.valid, 0xFF)
            buffers = [bytes_of(filled(&column.valid)) if column.nulls else None]
            if column.kind == TEXT:
                buffers.append(bytes_of(filled(&column.offsets)))
            taken.append((column.nulls, [*buffers, bytes_of(filled(&column.data))]))
            column.valid.size = column.nulls = 0
        self.truncate(0)
        self.text_bytes = 0
        return taken
