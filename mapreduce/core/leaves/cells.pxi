# Parses the text of one cell, and appends its value to a column. This file is part of columns.pyx.
#
# A function that parses returns whether it could. Only the usual spellings of each type are taken.
#
# A Column has Arrow's buffers: `data` for the values, `offsets` for where each text ends, and `valid`, which
# has a bit for each row that is clear for a null. `valid` is filled only as far as the last null.

from libc.math cimport isfinite
from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from mapreduce.core.inline.buffers cimport equal, put, put_byte, span_of, take_if
from mapreduce.core.inline.python cimport PyObject
from mapreduce.core.leaves.columns cimport BOOLEAN, DATE, INTEGER, REAL, TEXT, Column, Kind
from mapreduce.core.native cimport Buffer, Span


cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, PyObject* overflow) except? -1.0


cdef double[16] POWERS_OF_TEN = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15
]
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


cdef inline size_t take_digits(Span* rest, uint64_t* number) noexcept:
    """Take digits onto the end of `number`, and return how many there were. Over 19 may overflow it."""
    cdef size_t count = 0
    while count < rest.size and c"0" <= rest.data[count] <= c"9":
        number[0] = number[0] * 10 + rest.data[count] - c"0"
        count += 1
    rest.data += count
    rest.size -= count
    return count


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


cdef inline int put_integer_cell(Column* column, Span rest) except -1:
    cdef uint64_t number = 0
    cdef bint negative = take_if(&rest, c"-")
    if not 0 < take_digits(&rest, &number) <= 19 or rest.size or number >> 63:
        return 0
    number = 0 - number if negative else number
    put(&column.data, Span(<const uint8_t*>&number, 8))
    return end_cell(column)


cdef int put_real_cell(Column* column, Span text) except -1:
    """Add a finite float that is written in decimal, with or without an exponent."""
    cdef Span rest = text
    cdef uint64_t digits = 0, exponent = 0
    cdef bint negative = take_if(&rest, c"-")
    cdef size_t whole = take_digits(&rest, &digits)
    cdef size_t places = take_digits(&rest, &digits) if take_if(&rest, c".") else 0
    cdef double number
    cdef char[64] ended
    if not whole or text.size >= 64:
        return 0
    if not rest.size and whole + places <= 15:  # Both terms are exact, so the quotient is rounded once.
        number = (-<double>digits if negative else <double>digits) / POWERS_OF_TEN[places]
    else:
        if take_if(&rest, c"e") or take_if(&rest, c"E"):
            if not take_if(&rest, c"-"):
                take_if(&rest, c"+")
            if not take_digits(&rest, &exponent):
                return 0
        if rest.size:
            return 0
        memcpy(&ended[0], text.data, text.size)
        ended[text.size] = 0
        number = PyOS_string_to_double(&ended[0], NULL, NULL)
        if not isfinite(number):
            return 0
    put(&column.data, Span(<const uint8_t*>&number, 8))
    return end_cell(column)


cdef int put_boolean_cell(Column* column, Span text) except -1:
    cdef bint is_true = is_word(text, b"true") or is_word(text, b"True") or is_word(text, b"TRUE")
    if not (is_true or is_word(text, b"false") or is_word(text, b"False") or is_word(text, b"FALSE")):
        if not (is_word(text, b"0") or is_word(text, b"1")):
            return 0
        is_true = is_word(text, b"1")
    put_byte(&column.data, is_true)
    return end_cell(column)


cdef inline bint is_word(Span text, bytes word) noexcept:
    return equal(text, span_of(word))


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


cdef int put_utf8(Buffer* out, uint32_t code) except -1:
    """Write a character as UTF-8. Return 0 for half of a surrogate pair, which Arrow cannot hold."""
    cdef int more = 3  # the bytes after the first
    if code < 0x80:
        put_byte(out, code)
        return 1
    if code < 0x10000:
        more = 1 if code < 0x800 else 2
    if 0xD800 <= code < 0xE000:
        return 0
    put_byte(out, (0xFF80 >> more) & 0xFF | code >> (6 * more))
    while more:
        more -= 1
        put_byte(out, 0x80 | (code >> (6 * more)) & 0x3F)
    return 1
