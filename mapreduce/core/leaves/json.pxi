# Parses a line of JSON into a row of columns. This file is part of columns.pyx.
#
# A function that takes or skips text returns 0 for anything that is not plainly right. The piece of text is
# then left to the reader that goes row by row.

from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport equal, filled, span_of, take_if
from mapreduce.core.inline.cells cimport is_word
from mapreduce.core.inline.json cimport (
    skip_json, take_json_number, take_json_text, take_mark, take_word, unescape,
)
from mapreduce.core.leaves.columns cimport BOOLEAN, DATE, TEXT, Column
from mapreduce.core.native cimport Buffer, Span
from mapreduce.core.leaves.columns cimport put_null, put_parsed  # in cells.pxi


cdef int take_json_row(
    Span* rest, vector[Column]& columns, size_t row, bint exhaustive, Buffer* scratch
) except -1:
    """Take a line that is one object, and add a cell to each column, which has `row` cells so far.

    A field that has no column is skipped, or with `exhaustive` is refused.
    """
    cdef Span name, absent
    cdef size_t index
    cdef Column* column
    cdef bint has_escape = False
    if not take_mark(rest, c"{"):
        return 0
    cdef bint goes_on = not take_mark(rest, c"}")
    while goes_on:
        if not (take_mark(rest, c'"') and take_json_text(rest, &name, &has_escape) and take_mark(rest, c":")):
            return 0
        if has_escape:
            if not unescape(name, scratch):
                return 0
            name = filled(scratch)
        column = column_named(columns, name)
        if column == NULL:
            if exhaustive or not skip_json(rest, 0):
                return 0
        elif column.rows != row or not take_json_cell(rest, column, scratch):
            # The line names this field twice, or its value does not suit the column.
            return 0
        goes_on = take_mark(rest, c",")
        if not (goes_on or take_mark(rest, c"}")):
            return 0
    # A column that the line did not name gets its `absent` text, which is JSON too.
    for index in range(columns.size()):
        absent = columns[index].absent
        if columns[index].rows == row and not take_json_cell(&absent, &columns[index], scratch):
            return 0
    return take_mark(rest, c"\n")


cdef inline Column* column_named(vector[Column]& columns, Span name) noexcept:
    """Return the column of that name, or NULL."""
    cdef size_t index
    for index in range(columns.size()):
        if equal(columns[index].name, name):
            return &columns[index]
    return NULL


cdef inline int take_json_cell(Span* rest, Column* column, Buffer* scratch) except -1:
    """Take a value, and add it to the column if it is of the column's kind or null."""
    cdef Span text
    cdef bint has_escape = False
    if take_mark(rest, c'"'):
        if not (column.kind == TEXT or column.kind == DATE) or not take_json_text(rest, &text, &has_escape):
            return 0
        if has_escape:
            return unescape(text, scratch) and put_parsed(column, filled(scratch))
        # An empty string is no date, but `put_parsed` would take it for a null.
        return (text.size > 0 or column.kind == TEXT) and put_parsed(column, text)
    if take_if(rest, c"n"):
        return take_word(rest, b"ull") and put_null(column)
    if column.kind == BOOLEAN:
        if take_word(rest, b"true"):
            return put_parsed(column, span_of(b"1"))
        return take_word(rest, b"false") and put_parsed(column, span_of(b"0"))
    if column.kind == TEXT or column.kind == DATE or not take_json_number(rest, &text):
        return 0
    # Python reads -0 as the integer 0, but a column of floats would give it a sign.
    return not is_word(text, b"-0") and put_parsed(column, text)
