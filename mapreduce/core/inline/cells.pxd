# Parses numbers and booleans in their usual spellings. Each parser returns whether it could, and its caller
# leaves any other spelling to Python.

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from mapreduce.core.inline.buffers cimport equal, span_of, take_if
from mapreduce.core.inline.python cimport PyOS_string_to_double
from mapreduce.core.native cimport Span


cdef extern from *:
    """
    static const double POWERS_OF_TEN[] = {
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15
    };
    """
    const double[16] POWERS_OF_TEN


cdef inline size_t take_digits(Span* rest, uint64_t* number) noexcept:
    """Take digits onto the end of `number`, and return how many there were. Over 19 may overflow it."""
    cdef size_t count = 0
    while count < rest.size and c"0" <= rest.data[count] <= c"9":
        number[0] = number[0] * 10 + rest.data[count] - c"0"
        count += 1
    rest.data += count
    rest.size -= count
    return count


cdef inline bint parse_integer(Span rest, int64_t* number) noexcept:
    """Parse an integer that fits in 64 bits."""
    cdef uint64_t magnitude = 0
    cdef bint negative = take_if(&rest, c"-")
    if not 0 < take_digits(&rest, &magnitude) <= 19 or rest.size or magnitude >> 63:
        return False
    number[0] = 0 - magnitude if negative else magnitude
    return True


cdef inline int parse_real(Span text, double* number) except -1:
    """Parse a finite float that is written in decimal, with or without an exponent."""
    cdef Span rest = text
    cdef uint64_t digits = 0, exponent = 0
    cdef bint negative = take_if(&rest, c"-")
    cdef size_t whole = take_digits(&rest, &digits)
    cdef size_t places = take_digits(&rest, &digits) if take_if(&rest, c".") else 0
    cdef char[64] ended
    if not whole or text.size >= 64:
        return False
    if not rest.size and whole + places <= 15:  # Both terms are exact, so the quotient is rounded once.
        number[0] = (-<double>digits if negative else <double>digits) / POWERS_OF_TEN[places]
        return True
    if take_if(&rest, c"e") or take_if(&rest, c"E"):
        if not take_if(&rest, c"-"):
            take_if(&rest, c"+")
        if not take_digits(&rest, &exponent):
            return False
    if rest.size:
        return False
    memcpy(&ended[0], text.data, text.size)
    ended[text.size] = 0
    number[0] = PyOS_string_to_double(&ended[0], NULL, NULL)
    return isfinite(number[0]) != 0


cdef inline bint parse_boolean(Span text, bint* is_true) noexcept:
    """Parse 1, 0, or true or false as programs and spreadsheets write them."""
    is_true[0] = is_word(text, b"true") or is_word(text, b"True") or is_word(text, b"TRUE")
    if is_true[0] or is_word(text, b"false") or is_word(text, b"False") or is_word(text, b"FALSE"):
        return True
    is_true[0] = is_word(text, b"1")
    return is_true[0] or is_word(text, b"0")


cdef inline bint is_word(Span text, bytes word) noexcept:
    return equal(text, span_of(word))
