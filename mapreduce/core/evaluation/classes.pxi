# What CPython says about single characters. It is asked once about each, so no table of Unicode is kept here.

cimport cython
from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport span_of, word_at
from mapreduce.core.inline.python cimport lowest_bit
from mapreduce.core.inline.strings cimport utf8_of
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport after_character, character_at  # in characters.pxi


cdef enum:
    NOT_IN_PLACE = 1  # No character of several bytes becomes this.
    CAPITAL_SIGMA = 0x3A3  # Its lower case depends on its neighbours.


@cython.final
cdef class CharacterClass:
    """Knows the characters of which a function is true."""

    cdef object matches
    cdef uint8_t[256] ascii  # whether each byte is a member by itself
    cdef vector[uint8_t] others  # for each code: 0 until it is known, and then 1 more than whether it matches

    def __cinit__(self, matches):
        self.matches = matches
        for code in range(128):
            self.ascii[code] = bool(matches(chr(code)))

    cdef inline Py_ssize_t skip(self, Span text, size_t at, size_t most) except -1:
        """Pass over at most so many members, and return the byte that follows."""
        cdef size_t after, limit = min(text.size, at + most)
        while True:
            while at < limit and self.ascii[text.data[at]]:
                at += 1
            if at >= limit or text.data[at] < 0x80 or not self.has_other(character_at(text, at)):
                return at
            after = after_character(text, at)
            at, limit = after, min(text.size, limit + after - at - 1)

    cdef inline int has_at(self, Span text, size_t at) except -1:
        """Return whether a member begins at this byte."""
        if at >= text.size:
            return False
        return self.ascii[text.data[at]] if text.data[at] < 0x80 else self.has_other(character_at(text, at))

    cdef int has_other(self, uint32_t code) except -1:
        cdef bint is_member
        if code >= self.others.size():
            self.others.resize(code + 1)
        if not self.others[code]:
            is_member = bool(self.matches(chr(code)))
            self.others[code] = 1 + is_member
        return self.others[code] - 1


@cython.final
cdef class CaseChange:
    """Knows what a method such as `str.lower` makes of the characters that are not ASCII."""

    cdef object method
    cdef vector[uint32_t] changed  # for each code: 0 until it is known, and then the bytes that it becomes

    def __cinit__(self, method):
        self.method = method

    cdef int apply(self, Span text, uint8_t* copy) except -1:
        """Change those characters in a copy of a text. Return False if one cannot be changed in its place."""
        cdef size_t after, at = 0
        cdef uint32_t code, changed
        cdef uint64_t marks
        while at < text.size:
            marks = word_at(text, at) & 0x8080808080808080ULL
            if not marks:
                at += 8
                continue
            at += lowest_bit(marks) >> 3
            code, after = character_at(text, at), after_character(text, at)
            if code >= self.changed.size() or not self.changed[code]:
                self.learn(code)
            changed = self.changed[code]
            if changed == NOT_IN_PLACE:
                return False
            while at < after:
                copy[at], changed, at = changed & 0xFF, changed >> 8, at + 1
        return True

    cdef int learn(self, uint32_t code) except -1:
        cdef bytes changed = utf8_of(self.method(chr(code)))
        cdef bint fits = len(changed) == len(utf8_of(chr(code))) and code != CAPITAL_SIGMA
        if code >= self.changed.size():
            self.changed.resize(code + 1)
        self.changed[code] = word_at(span_of(changed), 0) if fits else NOT_IN_PLACE
        return 0
