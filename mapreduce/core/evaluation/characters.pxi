# Characters in UTF-8. A text's bytes are valid, but for lone surrogates, which take three bytes as others do.

from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libc.string cimport memchr

from mapreduce.core.inline.buffers cimport bytes_below, equal, word_at
from mapreduce.core.inline.python cimport lowest_bit
from mapreduce.core.leaves.evaluator cimport ASCII, TEXT, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport span_in, text_value  # in values.pxi


cdef extern from "Python.h":
    bint Py_UNICODE_ISSPACE(Py_UCS4 char)


cdef extern from "<string.h>":
    const void* memmem(const void* text, size_t size, const void* part, size_t part_size)


cdef inline bint is_ascii(Value* text) noexcept:
    """Return whether a text is ASCII, and note that in its tag."""
    if text.tag == TEXT and is_ascii_span(span_in(text)):
        text.tag = ASCII
    return text.tag == ASCII


cdef inline bint is_ascii_span(Span text) noexcept:
    cdef uint64_t bits = 0
    cdef size_t at = 0
    while at < text.size:
        bits |= word_at(text, at)
        at += 8
    return not bits & 0x8080808080808080ULL


cdef inline size_t after_character(Span text, size_t at) noexcept:
    """Return where the character that begins at this byte ends."""
    at += 1
    while at < text.size and text.data[at] & 0xC0 == 0x80:
        at += 1
    return at


cdef inline size_t before_character(Span text, size_t at) noexcept:
    """Return where the character that ends at this byte begins."""
    at -= 1
    while at and text.data[at] & 0xC0 == 0x80:
        at -= 1
    return at


cdef inline uint32_t character_at(Span text, size_t at) noexcept:
    if text.data[at] < 0x80:
        return text.data[at]
    cdef size_t index, end = min(after_character(text, at), at + 4)
    cdef uint32_t code = text.data[at] & (0xFF >> (end - at + 1))
    for index in range(at + 1, end):
        code = code << 6 | text.data[index] & 0x3F
    return min(code, <uint32_t>0x10FFFF)


cdef inline bint is_space_at(Span text, size_t at) noexcept:
    return Py_UNICODE_ISSPACE(character_at(text, at))


cdef inline size_t length_of(Value* text) noexcept:
    """Return a text's number of characters."""
    cdef size_t at, count = 0
    if is_ascii(text):
        return text.size
    for at in range(text.size):
        count += text.to.text[at] & 0xC0 != 0x80
    return count


cdef inline size_t byte_of(Value* text, size_t character) noexcept:
    """Return the byte at which the character of this number begins."""
    cdef size_t at = 0
    if text.tag == ASCII:
        return character
    while character and at < text.size:
        at, character = after_character(span_in(text), at), character - 1
    return at


cdef inline Value part_of(Value* text, size_t start, size_t stop) noexcept:
    """Return the part of a text between two bytes."""
    return text_value(Span(text.to.text + start, stop - start), text.tag)


cdef inline Py_ssize_t find_part(Span text, Span part, size_t start) noexcept:
    """Return the first byte from `start` on at which a part that is not empty begins, or -1."""
    cdef uint64_t marks
    cdef const void* found
    if part.size == 1:  # It is often so near that a call would cost more.
        for _ in range(3):
            marks = bytes_below(word_at(text, start) ^ 0x0101010101010101ULL * part.data[0], 1)
            if marks and start + (lowest_bit(marks) >> 3) < text.size:
                return start + (lowest_bit(marks) >> 3)
            start += 8
            if start >= text.size:
                return -1
    if start + part.size > text.size:
        return -1
    if part.size == 1:
        found = memchr(text.data + start, part.data[0], text.size - start)
    else:
        found = memmem(text.data + start, text.size - start, part.data, part.size)
    return <const uint8_t*>found - text.data if found else -1


cdef inline Py_ssize_t find_last_part(Span text, Span part) noexcept:
    """Return the last byte at which a part that is not empty begins, or -1."""
    cdef Py_ssize_t at = <Py_ssize_t>text.size - <Py_ssize_t>part.size
    while at >= 0 and not (text.data[at] == part.data[0] and equal(Span(text.data + at, part.size), part)):
        at -= 1
    return max(at, -1)
