# Between values and Python's objects. To adopt an object is to make a value that stands for it.
#
# A list, dict or set is copied only if nothing else holds it, since a change to one copy would not reach the
# other. Otherwise it stays an object, which the evaluator only reads.

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int64_t

from mapreduce.core.inline.buffers cimport span_of
from mapreduce.core.inline.python cimport (
    PyDict_Next, PyDict_SetItem, PyLong_AsLongLongAndOverflow, PyObject, PySequence_Fast_ITEMS, PyTuple_New,
    PyTuple_SET_ITEM, PyUnicode_GET_LENGTH, PyUnicode_IS_ASCII, Py_INCREF, Py_REFCNT,
)
from mapreduce.core.inline.strings cimport ascii_span, ascii_text, text_of, utf8_of
from mapreduce.core.inline.values cimport is_atom
from mapreduce.core.leaves.evaluator cimport (
    ASCII, BOOL, DECIMAL, DICT, FLOAT, FOREIGN, INT, LIST, NONE, OBJECT, SET, TEXT, TUPLE, Box, Value,
)
from mapreduce.core.leaves.evaluator cimport adopt_time, is_time, time_object  # in calendar.pxi
from mapreduce.core.leaves.evaluator cimport adopt_decimal, decimal_object  # in decimals.pxi
from mapreduce.core.leaves.evaluator cimport Heading, Shape, heading_of, is_instance  # in instances.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_ARENA_BYTES, MAX_DEPTH, Arena, count_in, freeze, give_up, is_text, items_in, set_bool, set_float,
    set_int, set_none, span_in, text_value, tuple_value,
)

from collections import Counter, defaultdict

from mapreduce.analysis.pure import is_inert, is_record


cdef enum:
    MAX_BORROWED_ITEMS = 2000  # A longer container is quicker to ask about than to copy.


cdef enum Purpose:  # why an object is made
    FOR_A_CALL, FOR_OUTPUT


cdef dict CLASSES = {}  # a memo of `what_is_known_of`


cdef int adopt(Arena arena, PyObject* given, Value* out, int depth) except -1:
    """Set `out` to stand for an object that the arena holds, or holds a part of.

    Return whether any part of it stays an object that could hold a container.
    """
    cdef int overflow
    cdef int64_t number
    cdef bint is_shared = Py_REFCNT(<object>given) > 1
    if type(<object>given) is str:
        return adopt_text(arena, <object>given, out)
    if type(<object>given) is int:
        number = PyLong_AsLongLongAndOverflow(<object>given, &overflow)
        if not overflow:
            return not set_int(out, number)
    elif type(<object>given) is float:
        return not set_float(out, <object>given)
    elif <object>given is None:
        return not set_none(out)
    elif type(<object>given) is bool:
        return not set_bool(out, <object>given is True)
    elif depth < MAX_DEPTH and type(<object>given) is tuple:
        return adopt_items(arena, <object>given, out, depth)
    elif depth < MAX_DEPTH and not is_shared:
        if type(<object>given) is list:
            return adopt_items(arena, <object>given, out, depth)
        if type(<object>given) is dict and has_plain_keys(<object>given):
            return adopt_dict(arena, <object>given, out, depth)
    return adopt_whole(<object>given, out)


cdef int adopt_whole(given, Value* out) except -1:
    """Set `out` to a time or a decimal, or else to the object itself. Return what `adopt` does."""
    if adopt_time(given, out) or adopt_decimal(given, out):
        return False
    return leave_as_object(given, out)


cdef int leave_as_object(given, Value* out) except -1:
    """Set `out` to the object itself. Return whether that could hold a container."""
    cdef tuple known = CLASSES.get(type(given))
    if known is None:
        known = CLASSES[type(given)] = what_is_known_of(type(given))
    out.tag, out.size, out.to.object = known[0], known[2], <PyObject*>given
    return known[1] is True


cdef tuple what_is_known_of(kind):
    """Return a class's tag, whether its objects could hold a container, and whether it is the user's."""
    if is_inert(kind) or kind is Shape:
        return OBJECT, issubclass(kind, (list, dict, set, tuple)), False
    return OBJECT if is_record(kind) else FOREIGN, True, True


cdef inline bint is_users_record(Value* value) noexcept:
    return is_instance(value) or (value.tag == OBJECT and value.size)


cdef inline int adopt_text(Arena arena, text, Value* out) except -1:
    cdef Py_ssize_t size = PyUnicode_GET_LENGTH(text)
    if size > MAX_ARENA_BYTES // 4:
        out.tag, out.size, out.to.object = FOREIGN, 0, <PyObject*>text
    elif PyUnicode_IS_ASCII(text):
        out[0] = text_value(ascii_span(text), ASCII)
    else:
        data = utf8_of(text)
        arena.own(data)
        arena.spend(len(data))
        out[0] = text_value(span_of(data), TEXT)
    return False


cdef int adopt_items(Arena arena, items, Value* out, int depth) except -1:
    """Copy a tuple or list, and return what `adopt` does."""
    cdef size_t index, count = len(items)
    cdef bint has_objects = False
    arena.copied += count
    # Whatever else holds a tuple holds its items too, though their own counts of references do not show that.
    cdef bint is_shared = type(items) is tuple and Py_REFCNT(items) > 1
    cdef PyObject* item
    if type(items) is tuple:
        out[0] = tuple_value(arena.new_items(count), count)
    else:
        arena.new_box(LIST, count, out).size = count
    for index in range(count):
        item = PySequence_Fast_ITEMS(items)[index]
        if is_shared and not (is_atom(<object>item) or type(<object>item) is tuple and is_flat(<object>item)):
            has_objects |= adopt_whole(<object>item, &items_in(out)[index])
        else:
            has_objects |= adopt(arena, item, &items_in(out)[index], depth + 1)
    return has_objects


cdef bint is_flat(tuple items) noexcept:
    for item in items:
        if not is_atom(item):
            return False
    return True


cdef bint has_plain_keys(keys) except -1:
    """Return whether a dict's or set's keys are all strings or integers that a value can hold."""
    for key in keys:
        if not (type(key) is str or (type(key) is int and key.bit_length() < 64)):
            return False
    return True


cdef int adopt_dict(Arena arena, given, Value* out, int depth) except -1:
    """Copy a dict that has plain keys, and return what `adopt` does."""
    cdef Box* box = arena.new_box(DICT, len(given), out)
    cdef Py_ssize_t position = 0
    cdef PyObject* key
    cdef PyObject* item
    cdef bint has_objects = False
    arena.copied += len(given)
    while PyDict_Next(given, &position, &key, &item):
        adopt(arena, key, &box.items[box.size], depth + 1)
        has_objects |= adopt(arena, item, &box.values[box.size], depth + 1)
        box.size += 1
    return has_objects


cdef int borrow(Arena arena, given, Value* out) except -1:
    """Set `out` to stand for an object that others hold, and may use again. It cannot be changed."""
    cdef Box* box
    arena.own(given)
    cdef bint has_keys = type(given) is dict or type(given) is set or type(given) is frozenset
    if not (has_keys or type(given) is list or type(given) is tuple):
        return adopt(arena, <PyObject*>given, out, 0)
    if len(given) > MAX_BORROWED_ITEMS or (has_keys and not has_plain_keys(given)):
        return leave_as_object(given, out)
    if type(given) is dict:
        adopt_dict(arena, given, out, 0)
    elif not has_keys:
        adopt_items(arena, given, out, 0)
    else:
        box = arena.new_box(SET, len(given), out)
        for member in given:
            adopt(arena, <PyObject*>member, &box.items[box.size], 1)
            box.size += 1
    if out.tag != TUPLE:
        out.to.box.original = <PyObject*>given
    return freeze(arena, out)


cdef Py_ssize_t room_after(given, Py_ssize_t room) except? -1:
    """Return how many items are left of `room` after all those in a container, or any negative number."""
    if type(given) not in (list, dict, set, frozenset, tuple):
        return room
    room -= len(given) + 1
    for item in given.values() if type(given) is dict else given:
        if room < 0:
            break
        room = room_after(item, room)
    return room


cdef inline bint is_counter(Value* value) noexcept:
    return value.tag == DICT and value.to.box.default == <PyObject*>Counter


cdef inline object text_object(Value* text):
    return ascii_text(span_in(text)) if text.tag == ASCII else text_of(span_in(text))


cdef inline object object_of(Arena arena, Value* value, Purpose purpose, int depth):
    """Return the Python object that a value stands for."""
    if is_text(value):
        arena.copied += value.size // 64 if purpose == FOR_A_CALL else 0
        return text_object(value)
    if value.tag == INT:
        return value.to.integer
    return other_object_of(arena, value, purpose, depth)


cdef object other_object_of(Arena arena, Value* value, Purpose purpose, int depth):
    if value.tag == FLOAT:
        # Containers compare their items by identity first, which shows with a NaN, and a value has none.
        if purpose == FOR_A_CALL and isnan(value.to.real):
            give_up()
        return value.to.real
    if value.tag == NONE:
        return None
    if value.tag == BOOL:
        return value.to.integer != 0
    if is_time(value):
        return time_object(value)
    if value.tag == DECIMAL:
        return decimal_object(value)
    if is_instance(value):
        return instance_object(arena, value, purpose, depth)
    if value.tag == OBJECT or (value.tag == FOREIGN and purpose == FOR_OUTPUT):
        return <object>value.to.object
    if value.tag < TUPLE or depth > 4 * MAX_DEPTH:
        give_up()
    if value.tag != TUPLE and value.to.box.original:
        return <object>value.to.box.original
    if purpose == FOR_A_CALL:  # Otherwise a loop could copy one large container without end.
        arena.spend(count_in(value) * sizeof(Value))
        arena.copied += count_in(value)
    if value.tag == DICT:
        return dict_object_of(arena, value.to.box, purpose, depth)
    cdef Py_ssize_t index, count = count_in(value)
    items = PyTuple_New(count)
    for index in range(count):
        item = object_of(arena, &items_in(value)[index], purpose, depth + 1)
        Py_INCREF(item)
        PyTuple_SET_ITEM(items, index, item)
    if value.tag == TUPLE:
        return items
    # The members of a set go in one by one, as they did, so they come out in the order that Python gives.
    return list(items) if value.tag == LIST else set(items)


cdef object instance_object(Arena arena, Value* instance, Purpose purpose, int depth):
    cdef Heading* heading = heading_of(instance)
    cdef Value fields = tuple_value(instance.to.items, instance.size)
    if not heading.made:
        made = (<Shape>heading.shape).build(object_of(arena, &fields, purpose, depth))
        (<Arena>heading.arena).hold(made)
        heading.made = <PyObject*>made
    return <object>heading.made


cdef object dict_object_of(Arena arena, Box* box, Purpose purpose, int depth):
    cdef size_t index
    if not box.default:
        made = {}
    elif box.default == <PyObject*>Counter:
        made = Counter.__new__(Counter)
    elif purpose == FOR_A_CALL:  # Reading a defaultdict may change it.
        give_up()
    else:
        made = defaultdict(<object>box.default)
    for index in range(box.size):
        key = object_of(arena, &box.items[index], purpose, depth + 1)
        PyDict_SetItem(made, key, object_of(arena, &box.values[index], purpose, depth + 1))
    return made


@cython.final
cdef class Contents:
    """Remembers what some containers hold, in order to tell whether any has changed."""

    cdef list groups  # each a container, or a view of a dict's values
    cdef list members
    cdef size_t size  # how many members `is_current` looks at

    def __cinit__(self):
        self.groups, self.members = [], []

    cdef int add(self, given, Value* copy) except -1:
        """Remember each container in an object that `borrow` has copied, as the original of its copy."""
        cdef size_t index
        if copy.tag < TUPLE:
            return 0
        if copy.tag != TUPLE:
            copy.to.box.original = <PyObject*>given
            self.size += count_in(copy)
        members = list(given)
        self.groups.append(given)
        self.members.append(members)
        if copy.tag == DICT:
            members = list(given.values())
            self.groups.append(given.values())
            self.members.append(members)
        for index in range(count_in(copy)):
            self.add(members[index], &(copy.to.box.values if copy.tag == DICT else items_in(copy))[index])
        return 0

    cdef int is_current(self) except -1:
        cdef list members
        cdef Py_ssize_t number, index
        for number in range(len(self.groups)):
            group, members, index = self.groups[number], self.members[number], 0
            if type(group) is tuple or type(group) is frozenset:
                continue
            if len(group) != len(members):
                return False
            for member in group:
                if member is not members[index]:
                    return False
                index += 1
        return True
