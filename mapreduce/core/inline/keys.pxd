# The tags of keys' forms, and the small functions over forms. hot/keys.pxi has the rest of the encoding.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from mapreduce.core.inline.buffers cimport find_byte, put, put_big_endian, put_byte, take, word_at
from mapreduce.core.inline.python cimport swap_bytes
from mapreduce.core.native cimport Buffer, Span


cdef enum:
    KEY_END = 0x00
    KEY_NONE = 0x01
    KEY_MINUS_INFINITY = 0x16
    KEY_ZERO = 0x20  # An integer's tag is this plus or minus its length in bytes, or 9 if that is over 8.
    KEY_INFINITY = 0x2A
    KEY_NAN = 0x2B
    KEY_STR = 0x30
    KEY_BYTES = 0x31
    KEY_TUPLE = 0x40  # The tags of `forms.Kind` follow.
    KEY_DATE = 0x42
    KEY_DATETIME = 0x43
    KEY_SET = 0x48
    KEY_MORE = 0xFF  # It follows a zero byte in a string, and precedes more of a number's fraction.

cdef enum:
    PREFIX_BYTES = 7  # of a form, in what `prefix_at` returns


cdef inline int put_string(Buffer* out, int tag, Span rest, int depth) except -1:
    """Write the form of a str or bytes. Inside another key, it has its zeros escaped and a zero to end it."""
    cdef Span piece
    cdef Py_ssize_t zero = find_byte(rest, 0) if depth else -1
    put_byte(out, tag)
    while zero >= 0:
        take(&rest, zero + 1, &piece)
        put(out, piece)
        put_byte(out, KEY_MORE)
        zero = find_byte(rest, 0)
    put(out, rest)
    return put_byte(out, KEY_END) if depth else 0


cdef inline int put_small_integer(Buffer* out, int64_t number) except -1:
    """Write the form of an integer that fits in 64 bits."""
    cdef uint64_t magnitude = 0 - <uint64_t>number if number < 0 else number
    cdef int size = 0
    while size < 8 and magnitude >> (8 * size):
        size += 1
    put_byte(out, KEY_ZERO - size if number < 0 else KEY_ZERO + size)
    return put_big_endian(out, ~magnitude if number < 0 else magnitude, size)


cdef inline uint64_t prefix_at(Span form, size_t depth) noexcept:
    """Return a number that sorts as the form's seven bytes from `depth` do.

    The number's lowest byte is how many bytes the form has from `depth` on, up to 8, so that a form sorts
    before the longer forms that begin with it.
    """
    cdef uint64_t left = min(form.size - depth, <size_t>PREFIX_BYTES + 1)
    return (swap_bytes(word_at(form, depth)) & ~<uint64_t>0xFF) | left


cdef inline uint32_t partition_by_hash(uint64_t digest, uint32_t partitions) noexcept:
    """Return a hash's partition. It uses the upper 32 bits, since hash tables index by the lower ones."""
    return ((digest >> 32) * partitions) >> 32
