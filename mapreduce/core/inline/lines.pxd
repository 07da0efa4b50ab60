# Cutting lines into fields, and writing fields as bytes that sort as `LC_ALL=C sort` would sort them.

from libc.stdint cimport uint8_t

from mapreduce.core.inline.buffers cimport (
    find_byte, invert_from, put, put_big_endian, put_byte, skip_blanks, take, take_byte, take_if,
)
from mapreduce.core.native cimport Buffer, Span, grow


cdef enum:
    TAB = 9
    LF = 10
    CR = 13
    SPACE = 32
    LANES = 16  # The compiler turns a loop over so many bytes into a few vector instructions.
    NUMBER_ZERO = 0x80  # A positive number's tag is above this by one more than its count of whole digits.
    NUMBER_LONG = 0xFF  # In place of a tag that would be too large. The count of whole digits follows.


cdef inline Span take_until(Span* rest, uint8_t byte) noexcept:
    """Take the bytes before the first `byte`, or all that are left if there is none."""
    return take_most(rest, <size_t>find_byte(rest[0], byte))


cdef inline Span take_most(Span* rest, size_t size) noexcept:
    """Take `size` bytes, or all that are left if they are fewer."""
    cdef Span taken = Span(rest.data, min(size, rest.size))
    rest[0] = Span(rest.data + taken.size, rest.size - taken.size)
    return taken


cdef inline Span take_line(Span* rest) noexcept:
    """Take a line with its LF, and return it without."""
    cdef Span line = take_until(rest, LF)
    take_most(rest, 1)
    return line


cdef inline Span take_among(Span* rest, uint8_t least, uint8_t most) noexcept:
    """Take bytes for as long as they are from `least` to `most`."""
    cdef size_t size = 0
    while size < rest.size and least <= rest.data[size] <= most:
        size += 1
    return take_most(rest, size)


cdef inline Span take_column(Span* rest) noexcept:
    """Take a column as `sort` sees it with no separator: blanks, and then all up to the next blank."""
    cdef Span after = rest[0]
    skip_blanks(&after)
    cdef size_t blanks = rest.size - after.size
    cdef Span word = take_until(&after, SPACE)
    return take_most(rest, blanks + take_until(&word, TAB).size)


cdef inline int collate_from(Buffer* buffer, size_t start) except -1:
    """Make LF sort before every other byte, from `start` on: it becomes 0, and the bytes below it move up.

    So a text that ends with LF sorts before the longer texts that it begins.
    """
    return rotate_from(buffer, start, LF, 0)


cdef inline int uncollate_from(Buffer* buffer, size_t start) except -1:
    """Undo `collate_from`."""
    return rotate_from(buffer, start, 0, LF)


cdef inline int rotate_from(Buffer* buffer, size_t start, uint8_t last, uint8_t first) except -1:
    """Do the work of `collate_from` or `uncollate_from`.

    The byte `last` becomes `first`, and the other bytes from 0 to LF move by one to make room for it.
    """
    cdef uint8_t byte, shifted, step = 1 if last == LF else 0xFF
    cdef uint8_t* lanes
    cdef size_t lane
    # The loop works on LANES bytes at a time, so it needs room to run past the end.
    if buffer.capacity - buffer.size < LANES:
        grow(buffer, LANES)
    while start < buffer.size:
        lanes = buffer.data + start
        for lane in range(LANES):
            byte = lanes[lane]
            shifted = byte + (step if byte <= LF else 0)
            lanes[lane] = first if byte == last else shifted
        start += LANES
    return 0


cdef inline int put_number(Buffer* out, Span rest) except -1:
    """Write the number that begins the text, or zero if none does, as bytes that sort by its value.

    They are a tag, then half a byte for each digit, and half a byte for the end.
    """
    cdef Span fraction = Span(NULL, 0)
    cdef size_t index, start = out.size
    skip_blanks(&rest)
    cdef bint negative = take_if(&rest, c"-")
    take_among(&rest, c"0", c"0")
    cdef Span whole = take_among(&rest, c"0", c"9")
    if take_if(&rest, c"."):
        fraction = take_among(&rest, c"0", c"9")
    while fraction.size and fraction.data[fraction.size - 1] == c"0":
        fraction.size -= 1
    if not whole.size and not fraction.size:
        return put_byte(out, NUMBER_ZERO)
    if NUMBER_ZERO + 1 + whole.size < NUMBER_LONG:
        put_byte(out, NUMBER_ZERO + 1 + whole.size)
    else:
        put_byte(out, NUMBER_LONG)
        put_big_endian(out, whole.size, 8)
    for index in range(0, whole.size + fraction.size + 1, 2):
        put_byte(out, digit_at(whole, fraction, index) << 4 | digit_at(whole, fraction, index + 1))
    if negative:
        invert_from(out, start)
    return 0


cdef inline uint8_t digit_at(Span whole, Span fraction, size_t index) noexcept:
    """Return the number's digit at this index, plus one, or 0 past its last digit."""
    if index < whole.size:
        return whole.data[index] - c"0" + 1
    if index < whole.size + fraction.size:
        return fraction.data[index - whole.size] - c"0" + 1
    return 0


cdef inline int put_escaped(Buffer* out, Span rest) except -1:
    """Write the text with each backslash, tab and line end as an escape."""
    cdef Span plain
    cdef size_t size = 0
    cdef uint8_t byte
    while size < rest.size:
        byte = rest.data[size]
        if byte == c"\\" or byte == c"\t" or byte == c"\n" or byte == c"\r":
            take(&rest, size, &plain)
            put(out, plain)
            take_byte(&rest)
            put_byte(out, c"\\")
            put_byte(out, escape_letter(byte))
            size = 0
        else:
            size += 1
    return put(out, rest)


cdef inline uint8_t escape_letter(uint8_t byte) noexcept:
    """Return what follows the backslash in this byte's escape."""
    if byte == c"\t":
        return c"t"
    if byte == c"\n":
        return c"n"
    if byte == c"\r":
        return c"r"
    return byte
