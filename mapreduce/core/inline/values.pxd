# The tags of encoded values, and the small functions over them. hot/values.pxi has the encoder and decoder.

from libc.stdint cimport int64_t, uint64_t

from mapreduce.core.inline.buffers cimport put_byte, put_varint, take_varint
from mapreduce.core.inline.python cimport leading_zeros
from mapreduce.core.native cimport Buffer, DamagedFrame, Span


cdef enum:
    VALUE_NONE, VALUE_FALSE, VALUE_TRUE, VALUE_INT, VALUE_FLOAT, VALUE_STR, VALUE_BYTES
    VALUE_TUPLE, VALUE_LIST, VALUE_DICT, VALUE_OBJECT, VALUE_PICKLE
    VALUE_SMALL_INT = 0x80  # A number up to 127 is added to this tag.


cdef inline uint64_t zigzag(int64_t number) noexcept:
    """Map 0, -1, 1, -2 to 0, 1, 2, 3, and so on, so that a small negative number has a short varint."""
    return (<uint64_t>number << 1) ^ <uint64_t>(number >> 63)


cdef inline int put_int_value(Buffer* out, int64_t number) except -1:
    """Write an integer with its tag."""
    if 0 <= number < 0x80:
        return put_byte(out, VALUE_SMALL_INT | number)
    put_byte(out, VALUE_INT)
    return put_varint(out, zigzag(number))


cdef inline size_t int_value_size(int64_t number) noexcept:
    """Return how many bytes `put_int_value` writes."""
    return 1 if 0 <= number < 0x80 else 1 + (70 - leading_zeros(zigzag(number))) // 7


cdef inline int64_t take_zigzag(Span* rest) except? -0xDEAD:
    """Take the integer that follows the tag VALUE_INT."""
    cdef uint64_t bits = take_varint(rest)
    return <int64_t>((bits >> 1) ^ (0 - (bits & 1)))


cdef inline Py_ssize_t take_count(Span* rest) except -1:
    """Take the number of a container's items.

    Each item takes a byte at least, so a damaged count cannot ask for much memory.
    """
    cdef uint64_t count = take_varint(rest)
    if count > rest.size:
        raise DamagedFrame()
    return count


cdef inline bint is_atom(value) noexcept:
    """Return whether the value is of a built-in type that has no parts and cannot change."""
    return (
        type(value) is str or type(value) is int or type(value) is float
        or value is None or type(value) is bool or type(value) is bytes
    )
