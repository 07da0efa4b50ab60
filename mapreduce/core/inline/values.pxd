# The tags of encoded values, and the small functions over them. hot/values.pxi has the encoder and decoder.

from libc.stdint cimport uint64_t

from mapreduce.core.inline.buffers cimport take_varint
from mapreduce.core.native cimport DamagedFrame, Span


cdef enum:
    VALUE_NONE, VALUE_FALSE, VALUE_TRUE, VALUE_INT, VALUE_FLOAT, VALUE_STR, VALUE_BYTES
    VALUE_TUPLE, VALUE_LIST, VALUE_DICT, VALUE_OBJECT, VALUE_PICKLE
    VALUE_SMALL_INT = 0x80  # and the number, up to 127


cdef inline Py_ssize_t take_count(Span* rest) except -1:
    """Each item takes a byte at least, so a damaged count cannot ask for much memory."""
    cdef uint64_t count = take_varint(rest)
    if count > rest.size:
        raise DamagedFrame()
    return count


cdef inline bint is_atom(value) noexcept:
    return (
        type(value) is str or type(value) is int or type(value) is float
        or value is None or type(value) is bool or type(value) is bytes
    )
