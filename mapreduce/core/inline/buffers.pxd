# Bytes in memory. Every write goes through a Buffer, which grows, and every read through a Span, which is
# checked against its end. Numbers of several bytes are little-endian unless they must sort.

from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memchr, memcmp, memcpy

from mapreduce.core.inline.python cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from mapreduce.core.native cimport Buffer, DamagedFrame, Span, grow, take_long_varint


cdef inline Span span_of(bytes data) noexcept:
    """Return a view of the bytes, which lasts as long as they do."""
    return Span(<const uint8_t*>PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline Span filled(Buffer* buffer) noexcept:
    """Return a view of what the buffer holds, which lasts until it grows."""
    return Span(buffer.data, buffer.size)


cdef inline bytes bytes_of(Span span):
    return PyBytes_FromStringAndSize(<const char*>span.data, span.size)


cdef inline bint equal(Span one, Span other) noexcept:
    """Return whether two spans have the same bytes. Short ones are compared as words, with no call."""
    if one.size != other.size or word_at(one, 0) != word_at(other, 0):
        return False
    if one.size <= 16:
        return one.size <= 8 or word_at(one, one.size - 8) == word_at(other, one.size - 8)
    return memcmp(one.data, other.data, one.size) == 0


cdef inline int compare(Span one, Span other) noexcept:
    """Return a negative number, 0 or a positive one, as `one` sorts before, with or after `other`."""
    cdef size_t shared = min(one.size, other.size)
    cdef int order = memcmp(one.data, other.data, shared) if shared else 0
    if order or one.size == other.size:
        return order
    return -1 if one.size < other.size else 1


# Writing

cdef inline void release(Buffer* buffer) noexcept:
    """Free the buffer's memory. It is then empty, and can be used again."""
    free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0)


cdef inline int put_byte(Buffer* buffer, uint8_t byte) except -1:
    if buffer.size == buffer.capacity:
        grow(buffer, 1)
    buffer.data[buffer.size] = byte
    buffer.size += 1
    return 0


cdef inline int put(Buffer* buffer, Span span) except -1:
    if span.size > buffer.capacity - buffer.size:
        grow(buffer, span.size)
    cdef uint8_t* target = buffer.data + buffer.size
    buffer.size += span.size
    # Most spans are short, and two copies of a fixed size that overlap are quicker than a call.
    if span.size > 16:
        memcpy(target, span.data, span.size)
    elif span.size >= 8:
        memcpy(target, span.data, 8)
        memcpy(target + span.size - 8, span.data + span.size - 8, 8)
    elif span.size >= 4:
        memcpy(target, span.data, 4)
        memcpy(target + span.size - 4, span.data + span.size - 4, 4)
    elif span.size:
        target[0] = span.data[0]
        target[span.size >> 1] = span.data[span.size >> 1]
        target[span.size - 1] = span.data[span.size - 1]
    return 0


cdef inline int put_encoded(Buffer* out, bytes data) except -1:
    """Write a bytes object that Python code has returned, which might be None."""
    if data is None:
        raise TypeError("expected bytes")
    return put(out, span_of(data))


cdef inline int put_varint(Buffer* buffer, uint64_t number) except -1:
    """Write a number as seven bits to a byte, lowest first. The top bit says that more follow."""
    while number >= 0x80:
        put_byte(buffer, <uint8_t>(number | 0x80))
        number >>= 7
    return put_byte(buffer, <uint8_t>number)


cdef inline int put_sized(Buffer* buffer, Span span) except -1:
    """Write the span's size as a varint, and then its bytes."""
    put_varint(buffer, span.size)
    return put(buffer, span)


cdef inline int put_big_endian(Buffer* buffer, uint64_t number, int size) except -1:
    """Write the number's lowest `size` bytes, highest first."""
    while size:
        size -= 1
        put_byte(buffer, <uint8_t>(number >> (8 * size)))
    return 0


cdef inline void invert_from(Buffer* buffer, size_t start) noexcept:
    """Flip every bit from byte `start` on, which reverses the order in which those bytes sort."""
    cdef size_t index
    for index in range(start, buffer.size):
        buffer.data[index] = ~buffer.data[index]


# Reading. Each of these takes from the front of a span.

cdef inline int take(Span* rest, uint64_t size, Span* taken) except -1:
    """Move the first `size` bytes of `rest` to `taken`. Raise DamagedFrame if there are fewer."""
    if size > rest.size:
        raise DamagedFrame()
    taken[0] = Span(rest.data, size)
    rest.data += size
    rest.size -= size
    return 0


cdef inline int take_byte(Span* rest) except -1:
    cdef Span one
    take(rest, 1, &one)
    return one.data[0]


cdef inline bint take_if(Span* rest, uint8_t byte) noexcept:
    """Take the byte if it is next, and return whether it was."""
    if not rest.size or rest.data[0] != byte:
        return False
    rest.data += 1
    rest.size -= 1
    return True


cdef inline void skip_blanks(Span* rest) noexcept:
    while take_if(rest, c" ") or take_if(rest, c"\t"):
        pass


cdef inline uint64_t take_varint(Span* rest) except? 0xDEAD:
    """Take what `put_varint` wrote.

    Most have one or two bytes. Only those are read here, so that the compiler can inline it.
    """
    cdef uint64_t number, size
    if rest.size and rest.data[0] < 0x80:
        number, size = rest.data[0], 1
    elif rest.size >= 2 and rest.data[1] < 0x80:
        number, size = rest.data[0] & 0x7F | rest.data[1] << 7, 2
    else:
        return take_long_varint(rest)
    rest.data += size
    rest.size -= size
    return number


cdef inline int take_sized(Span* rest, Span* taken) except -1:
    """Take what `put_sized` wrote."""
    return take(rest, take_varint(rest), taken)


cdef inline Py_ssize_t find_byte(Span span, uint8_t byte) noexcept:
    """Return the index of the first such byte, or -1."""
    cdef const void* found = memchr(<void*>span.data, byte, span.size) if span.size else NULL
    return <const uint8_t*>found - span.data if found else -1


cdef inline uint64_t word_at(Span span, size_t start) noexcept:
    """Return eight bytes from `start` as a little-endian number, with zeros for those past the end."""
    cdef uint64_t word = 0
    cdef uint32_t low = 0, high = 0
    cdef size_t size = span.size - start if start < span.size else 0
    # Fewer than eight are read in pieces that may overlap, which is quicker than a loop.
    if size >= 8:
        memcpy(&word, span.data + start, 8)
    elif size >= 4:
        memcpy(&low, span.data + start, 4)
        memcpy(&high, span.data + span.size - 4, 4)
        word = low | <uint64_t>high << (8 * (size - 4))
    elif size:
        word = span.data[start] | <uint64_t>span.data[start + (size >> 1)] << (8 * (size >> 1))
        word |= <uint64_t>span.data[span.size - 1] << (8 * (size - 1))
    return word


cdef inline uint64_t bytes_below(uint64_t word, uint64_t limit) noexcept:
    """Test a word's eight bytes at once for one that is below `limit`.

    The result is 0 if there is none. Otherwise its lowest set bit lies in the first such byte.
    """
    return (word - 0x0101010101010101ULL * limit) & ~word & 0x8080808080808080ULL


cdef inline uint64_t bytes_equal(uint64_t word, uint8_t byte) noexcept:
    """Return a word that has the top bit of each of these eight bytes that is `byte`, and no other bit."""
    cdef uint64_t differing = word ^ 0x0101010101010101ULL * byte, low = 0x7F7F7F7F7F7F7F7FULL
    return ~((differing & low) + low | differing | low)


cdef inline uint64_t hash_of(Span span) noexcept:
    """Return the hash that docs/reference/encoding.md defines. Partitions depend on it."""
    return hash_words(span, span.size)


cdef inline uint64_t hash_words(Span span, uint64_t state) noexcept:
    """Hash the span a word at a time, from `state`. Zeros that fill the last word change nothing."""
    cdef size_t start = 0
    while start < span.size:
        state = (state ^ word_at(span, start)) * 0x9E3779B97F4A7C15ULL
        state ^= state >> 32
        start += 8
    state *= 0xD6E8FEB86659FD93ULL
    return state ^ (state >> 32)
