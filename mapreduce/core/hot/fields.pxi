# Finds the fields that built-in reducers take from an encoded value, in one pass for all of them.

cimport cython
from libc.stdint cimport uint8_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    bytes_of, equal, span_of, take, take_byte, take_if, take_sized, word_at,
)
from mapreduce.core.inline.values cimport (
    VALUE_DICT, VALUE_OBJECT, VALUE_SMALL_INT, VALUE_STR, VALUE_TUPLE, take_count,
)
from mapreduce.core.native cimport Span
from mapreduce.core.native cimport Item, take_value  # in folds.pxi
from mapreduce.core.native cimport encode_value  # in values.pxi


cdef enum:  # the first bytes of the recipes for the user's classes, from core/layouts.py
    FIRST_CLASS_RECIPE = 9
    LAST_CLASS_RECIPE = 11


@cython.final
cdef class FieldFinder:
    """Finds some fields: by name in a dict, named tuple or dataclass, or by position in a tuple.

    A field of None is not looked for.
    """

    cdef list encoded  # It keeps the bytes of `names` alive.
    cdef vector[Span] names  # each field as a value, or nothing for None
    cdef vector[Span] found  # the bytes of each in the last value, or nothing if it was not found
    cdef size_t wanted  # how many are not None
    cdef object part_names  # the function of core/folding.py
    cdef dict by_recipe  # the names of each class's parts, as values
    cdef bytes last_recipe
    cdef list last_names

    def __cinit__(self, list fields not None, part_names):
        self.part_names, self.by_recipe, self.last_recipe = part_names, {}, b""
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
        if tag == VALUE_OBJECT:
            if not (self.take_recipe(&rest) and take_if(&rest, VALUE_TUPLE)):
                return 0
        elif tag != VALUE_DICT and tag != VALUE_TUPLE:
            return 0
        for position in range(<size_t>take_count(&rest)):
            if tag == VALUE_DICT:
                take_name(&rest, &name)
            elif tag == VALUE_OBJECT:
                if position == len(self.last_names):
                    break
                name = span_of(<bytes>self.last_names[position])
            elif VALUE_SMALL_INT + position <= 0xFF:
                small_int = VALUE_SMALL_INT + position
                name = Span(&small_int, 1)
            else:
                break
            take_value(&rest, &part, 1)
            # Python refuses a field that can be called, as an object of the user's may be.
            if tag == VALUE_OBJECT and part.data[0] == VALUE_OBJECT and is_of_class(part):
                continue
            for index in range(self.names.size()):
                if equal(name, self.names[index]):
                    self.found[index] = part
                    left -= 1
            if not left:
                break
        return 0

    cdef int take_recipe(self, Span* rest) except -1:
        """Take an object's recipe, and set `last_names` for it. Return False unless it is a class's."""
        cdef Span recipe
        take_sized(rest, &recipe)
        if not is_class_recipe(recipe):
            return False
        if not equal(recipe, span_of(self.last_recipe)):
            data = bytes_of(recipe)
            if data not in self.by_recipe:
                self.by_recipe[data] = [encode_value(name) for name in self.part_names(data)]
            self.last_recipe, self.last_names = data, self.by_recipe[data]
        return True


cdef inline bint is_class_recipe(Span recipe) noexcept:
    return FIRST_CLASS_RECIPE <= word_at(recipe, 0) & 0xFF <= LAST_CLASS_RECIPE


cdef int is_of_class(Span encoded) except -1:
    """Return whether an encoded object is of one of the user's classes."""
    cdef Span recipe
    take_byte(&encoded)
    take_sized(&encoded, &recipe)
    return is_class_recipe(recipe)


cdef inline int take_name(Span* rest, Span* name) except -1:
    """Do as `take_value` does, but with no call for a string."""
    cdef Span text, ahead = rest[0]
    if not take_if(&ahead, VALUE_STR):
        return take_value(rest, name, 1)
    take_sized(&ahead, &text)
    return take(rest, rest.size - ahead.size, name)
