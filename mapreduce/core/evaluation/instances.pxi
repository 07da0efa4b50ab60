# The user's named tuples and dataclasses as values, and the operations on them.
#
# An instance's fields cannot change, however deep, so it never needs freezing. One that would hold a list or
# an object is made by CPython. An instance becomes an object only once, so it keeps its identity.

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.python cimport PyObject, PyUnicode_IS_ASCII
from mapreduce.core.inline.strings cimport ascii_span
from mapreduce.core.leaves.evaluator cimport DATACLASS, DECIMAL, LIST, NAMED_TUPLE, OBJECT, TUPLE, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport ANY, count_of, define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, count_in, is_text, items_in, set_value, tuple_value,
)


cdef enum:
    MAX_FIELD_DEPTH = 2  # of the tuples and instances among an instance's fields


@cython.final
cdef class Shape:
    """Says which fields the instances of one class have.

    `build` makes an object from a tuple of them. `find_recipe` returns the recipe that an Encoder writes
    before that tuple, or None if it writes anything else.
    """

    cdef tuple names
    cdef vector[Span] spans  # of the names, or empty ones for those that are not ASCII
    cdef object build
    cdef int tag
    cdef object find_recipe  # None once it has been called, since pickling a class may be slow
    cdef bytes recipe
    cdef bint has_held_others  # One that was decoded had to be decoded again, as an object.

    def __cinit__(self, tuple names not None, build, bint is_tuple, find_recipe):
        self.names, self.build, self.find_recipe = names, build, find_recipe
        self.tag = NAMED_TUPLE if is_tuple else DATACLASS
        for name in names:
            self.spans.push_back(ascii_span(name) if PyUnicode_IS_ASCII(<str?>name) else Span(NULL, 0))

    cdef inline int has_recipe(self) except -1:
        if self.find_recipe is not None:
            self.recipe, self.find_recipe = self.find_recipe(), None
        return self.recipe is not None


cdef struct Heading:  # It lies just before an instance's fields.
    PyObject* shape  # The program or the arena holds it.
    PyObject* arena  # the one that it lies in
    PyObject* made  # its object, if that has been needed
    uint32_t pair  # the number of the last pair in which it was emitted


cdef inline bint is_instance(Value* value) noexcept:
    return NAMED_TUPLE <= value.tag <= DATACLASS


cdef inline bint is_any_tuple(Value* value) noexcept:
    return value.tag == TUPLE or value.tag == NAMED_TUPLE


cdef inline Heading* heading_of(Value* instance) noexcept:
    return <Heading*>instance.to.items - 1


cdef inline Value* new_instance(Arena arena, Shape shape, Value* out) except NULL:
    """Set `out` to an instance, and return its fields, which the caller fills."""
    cdef Heading* heading = <Heading*>arena.allocate(sizeof(Heading) + shape.spans.size() * sizeof(Value))
    heading[0] = Heading(<PyObject*>shape, <PyObject*>arena, NULL, 0)
    out.tag, out.size, out.to.items = shape.tag, shape.spans.size(), <Value*>(heading + 1)
    return out.to.items


cdef bint has_fixed_parts(Value* whole, int depth) noexcept:
    """Return whether nothing in a tuple or an instance can change, or has an identity of Python's."""
    cdef size_t index
    cdef Value* part
    for index in range(whole.size):
        part = &whole.to.items[index]
        if part.tag <= DECIMAL:
            continue
        if not ((part.tag == TUPLE or is_instance(part)) and depth < MAX_FIELD_DEPTH):
            return False
        if not has_fixed_parts(part, depth + 1):
            return False
    return True


cdef int op_instance_of(Arena arena, Value** args, Value* out) except -1:
    """Make an instance, given its shape and each of its fields."""
    cdef Value made
    cdef size_t index
    if args[0].tag != OBJECT:
        return 0
    cdef Value* fields = new_instance(arena, <Shape?>args[0].to.object, &made)
    for index in range(made.size):
        if not args[index + 1]:
            return 0
        fields[index] = args[index + 1][0]
    return has_fixed_parts(&made, 0) and set_value(out, made)


cdef int op_instance_of_items(Arena arena, Value** args, Value* out) except -1:
    """Make an instance, given its shape and a list of its fields."""
    cdef Value made
    if args[0].tag != OBJECT or args[1].tag != LIST:
        return 0
    cdef Value* fields = new_instance(arena, <Shape?>args[0].to.object, &made)
    if made.size != count_in(args[1]):
        return 0
    memcpy(fields, items_in(args[1]), made.size * sizeof(Value))
    return has_fixed_parts(&made, 0) and set_value(out, made)


cdef inline Py_ssize_t field_named(Value* instance, Value* name) noexcept:
    """Return a field's position, or -1. Names are interned, so equal ones have one address."""
    cdef Span* names = (<Shape>heading_of(instance).shape).spans.data()
    cdef size_t index
    for index in range(instance.size if is_text(name) else 0):
        if names[index].data == name.to.text and names[index].size == name.size:
            return index
    return -1


cdef int op_field_of_instance(Arena arena, Value** args, Value* out) except -1:
    cdef Py_ssize_t position = field_named(args[0], args[1]) if is_instance(args[0]) else -1
    return position >= 0 and set_value(out, args[0].to.items[position])


cdef int op_named_tuple_with(Arena arena, Value** args, Value* out) except -1:
    """Do `_replace`, given each field's name and its new value in turn."""
    if args[0].tag != NAMED_TUPLE:
        return 0
    cdef Value made
    cdef Value* fields = new_instance(arena, <Shape>heading_of(args[0]).shape, &made)
    cdef Py_ssize_t position
    cdef size_t change
    memcpy(fields, args[0].to.items, made.size * sizeof(Value))
    for change in range((count_of(args) - 1) // 2):
        position = field_named(&made, args[2 * change + 1])
        if position < 0:
            return 0
        fields[position] = args[2 * change + 2][0]
    return has_fixed_parts(&made, 0) and set_value(out, made)


cdef int op_unnamed(Arena arena, Value** args, Value* out) except -1:
    """Give a named tuple's fields as a tuple."""
    return args[0].tag == NAMED_TUPLE and set_value(out, tuple_value(args[0].to.items, args[0].size))


define("instance_of", op_instance_of, 2, ANY)
define("instance_of_items", op_instance_of_items, 2, 2)
define("named_tuple_with", op_named_tuple_with, 1, ANY)
define("getattr", op_field_of_instance, 2, 2)
define("sequence", op_unnamed, 1, 1)
define("iterable", op_unnamed, 1, 1)
define("tuple", op_unnamed, 1, 1)
