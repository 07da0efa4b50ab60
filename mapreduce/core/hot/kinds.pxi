# Checks that two values can be ranked against each other, for Min, Max and Top, by reading their forms.
#
# Any two forms have an order, but for values such as 900 and "12" it comes only from their types.
# A form begins with a byte for its type, called its tag. A tuple's or an object's parts follow as forms.

from libc.stdint cimport uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport equal, find_byte, take, take_byte, take_if, word_at
from mapreduce.core.inline.keys cimport (
    KEY_BYTES, KEY_DATETIME, KEY_INFINITY, KEY_MINUS_INFINITY, KEY_MORE, KEY_NAN, KEY_NONE, KEY_STR,
    KEY_TUPLE, KEY_ZERO,
)
from mapreduce.core.native cimport Span
from mapreduce.core.native cimport LONG_INTEGER, take_big_endian  # in keys.pxi


cdef enum:  # more tags of `forms.Kind` after which a form's first parts name the key's exact type
    KEY_TIME = 0x44
    KEY_ENUM = 0x47
    KEY_DATACLASS = 0x49
    KEY_PERIOD = 0x4C


cdef int check_comparable(Span one, Span other, folding) except -1:
    """Raise BadValue if the first parts in which these forms differ are of two types. None fits any type."""
    cdef Span part, twin
    cdef int tag, other_tag
    cdef bint is_inside = False
    if differ_in_first_integer(one, other):
        return 0
    while one.size and other.size:
        tag, other_tag = one.data[0], other.data[0]
        if tag != other_tag:
            # Numbers have many tags, the last of which is KEY_NAN, and can all be compared.
            if min(tag, other_tag) > KEY_NONE and max(tag, other_tag) > KEY_NAN:
                raise folding.incomparable(tag, other_tag)
            return 0
        if tag < KEY_TUPLE and not is_inside:  # The whole values are of one type that has no parts.
            return 0
        is_inside = True
        take_head(&one, &part)
        take_head(&other, &twin)
        if not equal(part, twin):
            if tag > KEY_TUPLE:  # The heads name two types that share a tag, such as two enums.
                raise folding.incomparable(tag, tag)
            return 0
    return 0


cdef inline bint differ_in_first_integer(Span one, Span other) noexcept:
    """Return True, at little cost, for most tuples that begin with different positive integers."""
    cdef uint64_t word = word_at(one, 0), twin = word_at(other, 0)
    # The first byte is the tuple's tag, the second the integer's, and up to six more are its digits.
    cdef uint8_t size = (word >> 8) - KEY_ZERO, twin_size = (twin >> 8) - KEY_ZERO
    if <uint8_t>word != KEY_TUPLE or <uint8_t>twin != KEY_TUPLE or size > 6 or twin_size > 6:
        return False
    return (word ^ twin) << 8 * (6 - size) != 0


cdef int take_head(Span* rest, Span* head) except -1:
    """Take the next piece of a form into `head`.

    That is a whole string or number, or else a tag together with any parts that name the key's type.
    """
    cdef Span skipped, ahead = rest[0]
    cdef int tag = take_byte(&ahead)
    if tag == KEY_STR or tag == KEY_BYTES:
        take(&ahead, <uint64_t>find_byte(ahead, 0) + 1, &skipped)
        while take_if(&ahead, KEY_MORE):
            take(&ahead, <uint64_t>find_byte(ahead, 0) + 1, &skipped)
    elif KEY_MINUS_INFINITY < tag < KEY_INFINITY:
        skip_number(&ahead, tag)
    elif tag == KEY_DATETIME or tag == KEY_TIME or tag == KEY_PERIOD:
        take_head(&ahead, &skipped)
    elif tag == KEY_ENUM or tag == KEY_DATACLASS:
        take_head(&ahead, &skipped)
        take_head(&ahead, &skipped)
    return take(rest, rest.size - ahead.size, head)


cdef int skip_number(Span* rest, int tag) except -1:
    """Pass over the rest of a number's form, as `put_ratio` wrote it, once its tag is taken."""
    cdef Span places
    cdef bint inverted = True
    skip_integer(rest, abs(tag - KEY_ZERO), tag < KEY_ZERO)
    if not take_if(rest, KEY_MORE):
        return 0
    take(rest, 8, &places)
    if not take_if(rest, KEY_MORE):
        return 0
    while True:
        tag = take_big_endian(rest, 1, inverted)
        if tag == KEY_INFINITY:
            return 0
        skip_integer(rest, tag - KEY_ZERO, inverted)
        inverted = not inverted


cdef inline int skip_integer(Span* rest, int size, bint inverted) except -1:
    """Pass over the rest of an integer's form, given the size that its tag had."""
    cdef Span digits
    return take(rest, <uint64_t>size if size < LONG_INTEGER else take_big_endian(rest, 8, inverted), &digits)
