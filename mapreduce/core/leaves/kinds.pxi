# The kinds of a join's keys. Keys of different kinds, such as a number and a string, can never match.
#
# A key's kinds are bytes: the tag of its form, which is the same for all numbers, or for a tuple the kinds of
# each part. A key that is or holds None has no kinds, and matches nothing.

cimport cython
from libc.stdint cimport uint64_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, equal, filled, find_byte, put, put_byte, release, span_of, take, take_byte, take_if, word_at,
)
from mapreduce.core.inline.keys cimport (
    KEY_BYTES, KEY_DATETIME, KEY_END, KEY_INFINITY, KEY_MINUS_INFINITY, KEY_MORE, KEY_NAN, KEY_NONE, KEY_STR,
    KEY_TUPLE, KEY_ZERO,
)
from mapreduce.core.native cimport Buffer, DamagedFrame, Span


cdef enum:
    KEY_TIME = 0x44  # `Kind.TIME` of forms.py
    LONG_INTEGER = 9  # An integer of this many bytes or more has its length after its tag.
    MAX_KEY_DEPTH = 101


@cython.final
cdef class KeyCheck:
    """Judges the keys of a join's left side, given the kinds that its right side has.

    `refuse` is called for a key of other kinds, and must raise. If no kinds are known, all are allowed.
    """

    def __cinit__(self, known, refuse):
        self.known, self.refuse = known, refuse

    def __dealloc__(self):
        release(&self.kinds)
        release(&self.last_known)

    def allows(self, bytes form not None):
        """Return whether the key of this form may have matches."""
        return bool(self.may_match(span_of(form)))

    cdef inline int may_match(self, Span form) except -1:
        if not set_kinds(&self.kinds, form):
            return False
        if not equal(filled(&self.kinds), filled(&self.last_known)):
            if self.known and bytes_of(filled(&self.kinds)) not in self.known:
                self.refuse()
            self.last_known.size = 0
            put(&self.last_known, filled(&self.kinds))
        return True


cdef inline int set_kinds(Buffer* kinds, Span form) except -1:
    """Set the buffer to the kinds of a key. Return False if it has none."""
    kinds.size = 0
    return take_kinds(&form, kinds, 0)


cdef int take_kinds(Span* rest, Buffer* kinds, int depth) except -1:
    """Take a key or a part of one, and write its kinds. Return False if it has none."""
    cdef int tag = take_byte(rest)
    cdef bint has_kinds = True
    if tag == KEY_NONE:
        return False
    if depth > MAX_KEY_DEPTH:
        raise DamagedFrame()
    if KEY_MINUS_INFINITY <= tag <= KEY_NAN:
        put_byte(kinds, KEY_ZERO)
        skip_number(rest, tag)
        return True
    put_byte(kinds, tag)
    if tag == KEY_STR or tag == KEY_BYTES:
        if depth:
            skip_string(rest)
        return True
    if tag == KEY_DATETIME or tag == KEY_TIME:  # The first part says whether it has a zone.
        put_byte(kinds, word_at(rest[0], 0) & 0xFF)
    cdef size_t before_parts = kinds.size
    while not take_if(rest, KEY_END):
        has_kinds &= take_kinds(rest, kinds, depth + 1)
    if tag != KEY_TUPLE:
        kinds.size = before_parts
        return True
    put_byte(kinds, KEY_END)
    return has_kinds


cdef int skip_string(Span* rest) except -1:
    """Take a string that is inside another key."""
    cdef Span skipped
    while True:
        take(rest, <uint64_t>find_byte(rest[0], 0), &skipped)
        take_byte(rest)
        if not take_if(rest, KEY_MORE):
            return 0


cdef int skip_number(Span* rest, int tag) except -1:
    """Take a number whose tag is taken: its floor, any binary places, and any continued fraction."""
    cdef Span skipped
    cdef int inversion = 0xFF
    if not KEY_MINUS_INFINITY < tag < KEY_INFINITY:
        return 0
    skip_integer(rest, abs(tag - KEY_ZERO), 0xFF if tag < KEY_ZERO else 0)
    if not take_if(rest, KEY_MORE):
        return 0
    take(rest, 8, &skipped)
    if not take_if(rest, KEY_MORE):
        return 0
    tag = take_byte(rest) ^ inversion
    while tag != KEY_INFINITY:
        skip_integer(rest, abs(tag - KEY_ZERO), inversion)
        inversion ^= 0xFF
        tag = take_byte(rest) ^ inversion
    return 0


cdef inline int skip_integer(Span* rest, uint64_t size, int inversion) except -1:
    cdef Span skipped
    if size == LONG_INTEGER:
        size = 0
        for _ in range(8):
            size = size << 8 | (take_byte(rest) ^ inversion)
    return take(rest, size, &skipped)
