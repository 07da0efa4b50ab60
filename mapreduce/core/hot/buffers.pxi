# The rare paths of the primitives in inline/buffers.pxd. They are not inlined, so the primitives stay small.

from libc.stdint cimport uint64_t, uint8_t
from libc.stdlib cimport realloc

from mapreduce.core.inline.buffers cimport take_byte
from mapreduce.core.native cimport Buffer, DamagedFrame, Span


cdef int grow(Buffer* buffer, size_t more) except -1:
    """Make room for `more` bytes after those that the buffer has. Its data may move."""
    cdef size_t capacity = max(buffer.size + more, 2 * buffer.capacity, <size_t>64)
    cdef uint8_t* data = <uint8_t*>realloc(buffer.data, capacity)
    if data == NULL:
        raise MemoryError()
    buffer.data, buffer.capacity = data, capacity
    return 0


cdef uint64_t take_long_varint(Span* rest) except? 0xDEAD:
    """Take a varint of any length."""
    cdef int shift = 0, byte = take_byte(rest)
    cdef uint64_t number = byte & 0x7F
    while byte & 0x80:
        shift += 7
        if shift > 63:
            raise DamagedFrame()
        byte = take_byte(rest)
        number |= <uint64_t>(byte & 0x7F) << shift
    return number
