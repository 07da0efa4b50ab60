# Finds the fields that built-in reducers take from an encoded value, in one pass for all of them.

cimport cython
from libc.stdint cimport uint8_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport equal, span_of, take, take_byte, take_if, take_sized
from mapreduce.core.inline.values cimport VALUE_DICT, VALUE_SMALL_INT, VALUE_STR, VALUE_TUPLE, take_count
from mapreduce.core.native cimport Span
from mapreduce.core.native cimport Item, take_value  # in folds.pxi
from mapreduce.core.native cimport encode_value  # in values.pxi


@cython.final
cdef class FieldFinder:
    """Finds some fields: by name in a dict, or by position in a tuple. A field of None is not looked for."""

    cdef list encoded  # It keeps the bytes of `names` alive.
    cdef vector[Span] names  # each field as a value, or nothing for None
    cdef vector[Span] found  # the bytes of each in the last value, or nothing if it was not found
    cdef size_t wanted  # how many are not None

    def __cinit__(self, list fields not None):
        self.encoded = [b"" if field is None else encode_value(field) for field in fields]
        for name in self.encoded:
            self.names.push_back(span_of(name))
            self.wanted += len(name) > 0
        self.found.resize(len(fields))

    cdef int find_in(self, Item* value) except -1:
        """Set `found` for this value."""
        cdef Span name, part, rest
        cdef size_t index, position, left = self.wanted
        cdef uint8_t small_int
        for index in range(self.found.size()):
            self.found[index].size = 0
        if value.given != NULL:
            return 0
        rest = value.encoded
        cdef int tag = take_byte(&rest)
        if tag != VALUE_DICT and tag != VALUE_TUPLE:
            return 0
        for position in range(<size_t>take_count(&rest)):
            if tag == VALUE_DICT:
                take_name(&rest, &name)
            elif VALUE_SMALL_INT + position <= 0xFF:
                small_int = VALUE_SMALL_INT + position
                name = Span(&small_int, 1)
            else:
                break
            take_value(&rest, &part, 1)
            for index in range(self.names.size()):
                if equal(name, self.names[index]):
                    self.found[index] = part
                    left -= 1
            if not left:
                break
        return 0


cdef inline int take_name(Span* rest, Span* name) except -1:
    """Do as `take_value` does, but with no call for a string."""
    cdef Span text, ahead = rest[0]
    if not take_if(&ahead, VALUE_STR):
        return take_value(rest, name, 1)
    take_sized(&ahead, &text)
    return take(rest, rest.size - ahead.size, name)
