# Cuts UTF-8 into lines, and checks it on the way, so that no str need be made of it.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport word_at
from mapreduce.core.inline.lines cimport CR, LF
from mapreduce.core.inline.python cimport lowest_bit
from mapreduce.core.leaves.evaluator cimport ASCII, TEXT, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport text_value  # in values.pxi


cdef inline size_t size_of_character(Span text, size_t at) noexcept:
    """Return how many bytes the character that begins here has, or 0 if Python's decoder would refuse it."""
    cdef uint32_t word = word_at(text, at), first = word & 0xFF, second = word >> 8 & 0xFF
    if word & 0xC0E0 == 0x80C0:
        return 2 if first >= 0xC2 else 0
    if word & 0xC0C0F0 == 0x8080E0:  # It may be too long for its code, or a surrogate.
        return 0 if (first == 0xE0 and second < 0xA0) or (first == 0xED and second >= 0xA0) else 3
    if word & 0xC0C0C0F8U == 0x808080F0U:
        return 4 if 0xF090 <= first << 8 | second <= 0xF48F else 0
    return 0


cdef int cut_lines(Span text, vector[Value]& lines) except -1:
    """Add each line that LF, CRLF or CR ends. Return False unless the text is UTF-8 and ends with one."""
    cdef size_t size, start = 0, at = 0
    cdef uint64_t word = 0, marks
    cdef int tag = ASCII
    while at < text.size:
        if at + 8 <= text.size:
            memcpy(&word, text.data + at, 8)
            marks = ((word - 0x0101010101010101ULL * (CR + 1)) | word) & 0x8080808080808080ULL
            if not marks:  # No byte is below CR + 1, or above 0x7F.
                at += 8
                continue
            at += lowest_bit(marks) >> 3
        if text.data[at] == LF or text.data[at] == CR:
            lines.push_back(text_value(Span(text.data + start, at - start), tag))
            at += 2 if text.data[at] == CR and at + 1 < text.size and text.data[at + 1] == LF else 1
            start, tag = at, ASCII
        elif text.data[at] < 0x80:
            at += 1
        else:
            size = size_of_character(text, at)
            if not size:
                return False
            at, tag = at + size, TEXT
    return start == text.size
