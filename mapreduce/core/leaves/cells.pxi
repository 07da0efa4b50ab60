# Parses the text of one cell, and appends its value to a column. This file is part of columns.pyx.
#
# A function that parses returns whether it could. Only the usual spellings of each type are taken.
#
# A Column has Arrow's buffers: `data` for the values, `offsets` for where each text ends, and `valid`, which
# has a bit for each row that is clear for a null. `valid` is filled only as far as the last null.

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport put, put_byte, take_if
from mapreduce.core.inline.cells cimport parse_boolean, parse_integer, parse_real, take_digits
from mapreduce.core.leaves.columns cimport BOOLEAN, DATE, INTEGER, REAL, TEXT, Column, Kind
from mapreduce.core.native cimport Buffer, Span


cdef int[13] DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]


cdef inline int end_cell(Column* column) except -1:
    """Count the cell whose data has just been written, and return 1, for success."""
    cdef uint32_t end = column.data.size
    if column.kind == TEXT:
        put(&column.offsets, Span(<const uint8_t*>&end, 4))
    column.rows += 1
    return 1


cdef int put_null(Column* column) except -1:
    """Add a null to the column."""
    cdef uint64_t zero = 0
    while column.valid.size <= column.rows >> 3:
        put_byte(&column.valid, 0xFF)
    column.valid.data[column.rows >> 3] &= ~(1 << (column.rows & 7))
    column.nulls += 1
    put(&column.data, Span(<const uint8_t*>&zero, width_of(column.kind)))
    return end_cell(column)


cdef inline size_t width_of(Kind kind) noexcept:
    """Return the bytes of data that each cell takes, or 0 if that varies."""
    if kind == TEXT:
        return 0
    if kind == BOOLEAN:
        return 1
    return 4 if kind == DATE else 8


cdef inline int put_parsed(Column* column, Span text) except -1:
    """Add a cell, and return whether its text has a usual spelling for the column's kind."""
    if column.kind == TEXT:
        put(&column.data, text)
        return end_cell(column)
    if not text.size:
        return put_null(column)
    if column.kind == INTEGER:
        return put_integer_cell(column, text)
    if column.kind == REAL:
        return put_real_cell(column, text)
    return put_date_cell(column, text) if column.kind == DATE else put_boolean_cell(column, text)


cdef inline int put_integer_cell(Column* column, Span text) except -1:
    cdef int64_t number = 0
    if not parse_integer(text, &number):
        return 0
    put(&column.data, Span(<const uint8_t*>&number, 8))
    return end_cell(column)


cdef int put_real_cell(Column* column, Span text) except -1:
    cdef double number = 0
    if not parse_real(text, &number):
        return 0
    put(&column.data, Span(<const uint8_t*>&number, 8))
    return end_cell(column)


cdef int put_boolean_cell(Column* column, Span text) except -1:
    cdef bint is_true = False
    if not parse_boolean(text, &is_true):
        return 0
    put_byte(&column.data, is_true)
    return end_cell(column)


cdef int put_date_cell(Column* column, Span rest) except -1:
    """Add a date that is written as YYYY-MM-DD, as its days since 1970."""
    cdef uint64_t year = 0, month = 0, day = 0
    if take_digits(&rest, &year) != 4 or not take_if(&rest, c"-") or take_digits(&rest, &month) != 2:
        return 0
    if not take_if(&rest, c"-") or take_digits(&rest, &day) != 2 or rest.size:
        return 0
    if not (year and day and 0 < month <= 12):
        return 0
    cdef bint leaps = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    cdef uint64_t month_days = DAYS_BEFORE_MONTH[month] - DAYS_BEFORE_MONTH[month - 1]
    if leaps and month == 2:
        month_days += 1
    if day > month_days:
        return 0
    year -= 1
    cdef uint32_t days = year * 365 + year // 4 - year // 100 + year // 400 + DAYS_BEFORE_MONTH[month - 1]
    if leaps and month > 2:
        days += 1
    days += day - 719163  # the ordinal of 1970-01-01
    put(&column.data, Span(<const uint8_t*>&days, 4))
    return end_cell(column)
