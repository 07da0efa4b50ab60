# The operations on tuples and lists, and those that any container has.

from libc.stdint cimport int64_t
from libc.string cimport memmove

from mapreduce.core.leaves.evaluator cimport (
    DATACLASS, DICT, INT, LIST, NAMED_TUPLE, NONE, OBJECT, SET, TEXT, TUPLE, Box, Value,
)
from mapreduce.core.leaves.evaluator cimport (  # in characters.pxi
    after_character, byte_of, find_part, length_of, part_of,
)
from mapreduce.core.leaves.evaluator cimport are_alike  # in comparing.pxi
from mapreduce.core.leaves.evaluator cimport add_numbers, are_numbers  # in numbers.pxi
from mapreduce.core.leaves.evaluator cimport ANY, count_of, define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport are_texts, count_parts, op_concat  # in strings.pxi
from mapreduce.core.leaves.evaluator cimport (  # in tables.pxi
    ABSENT, get_from_dict, op_dict, pop_from_dict, position_of, put_item,
)
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_ARENA_BYTES, Arena, count_in, freeze, give_up, is_integer, is_sequence, is_text, items_in, set_bool,
    set_int, set_none, set_value, span_in, tuple_value,
)


cdef inline int make_sequence(Arena arena, int tag, Value* items, size_t count, Value* out) except -1:
    """Set `out` to a tuple or list that takes over these items."""
    if tag == TUPLE:
        return set_value(out, tuple_value(items, count))
    cdef Box* box = arena.new_box(LIST, 0, out)
    box.items, box.size, box.capacity = items, count, count
    return 1


cdef inline int copy_sequence(Arena arena, int tag, Value* items, size_t count, Value* out) except -1:
    return make_sequence(arena, tag, arena.copy_items(items, count, count), count, out)


cdef inline int gather_arguments(Arena arena, int tag, Value** args, Value* out) except -1:
    cdef size_t index, count = count_of(args)
    cdef Value* items = arena.new_items(count)
    for index in range(count):
        items[index] = args[index][0]
    return make_sequence(arena, tag, items, count, out)


cdef int op_tuple_of(Arena arena, Value** args, Value* out) except -1:
    return gather_arguments(arena, TUPLE, args, out)


cdef int op_list_of(Arena arena, Value** args, Value* out) except -1:
    return gather_arguments(arena, LIST, args, out)


cdef int op_tuple(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == TUPLE:
        return set_value(out, args[0][0])
    if not LIST <= args[0].tag <= DICT:
        return 0
    return copy_sequence(arena, TUPLE, items_in(args[0]), count_in(args[0]), out)


cdef int op_list(Arena arena, Value** args, Value* out) except -1:
    if not args[0]:
        return op_list_of(arena, args, out)
    if not TUPLE <= args[0].tag <= DICT:
        return 0
    return copy_sequence(arena, LIST, items_in(args[0]), count_in(args[0]), out)


cdef int op_copy(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == DICT and not args[0].to.box.default:
        return op_dict(arena, args, out)
    return args[0].tag == LIST and op_list(arena, args, out)


cdef int op_iterable(Arena arena, Value** args, Value* out) except -1:
    """Give something that a loop can go through. CPython makes a list of anything else."""
    if args[0].tag == SET:  # Only CPython knows its order, and a loop would have to notice a change.
        args[0].to.box.is_frozen = True
        return 0
    return (is_text(args[0]) or args[0].tag >= TUPLE) and set_value(out, args[0][0])


cdef int op_sequence(Arena arena, Value** args, Value* out) except -1:
    """Give a tuple or list as it is, and a list of the items of anything else."""
    return set_value(out, args[0][0]) if is_sequence(args[0]) else op_list(arena, args, out)


cdef int op_sortable(Arena arena, Value** args, Value* out) except -1:
    """Give a set's members in any order if they are all texts, of which no two can tie when sorted."""
    cdef size_t index
    if args[0].tag != SET:
        return op_sequence(arena, args, out)
    for index in range(args[0].to.box.size):
        if not is_text(&args[0].to.box.items[index]):
            return 0
    return copy_sequence(arena, LIST, args[0].to.box.items, args[0].to.box.size, out)


cdef int op_freeze(Arena arena, Value** args, Value* out) except -1:
    """Have the evaluator give up on any later change to a value."""
    freeze(arena, args[0])
    return 1


cdef int op_immutable(Arena arena, Value** args, Value* out) except -1:
    """Give up on a value that an operator such as `|=` would change in place."""
    if args[0].tag == OBJECT:
        return not isinstance(<object>args[0].to.object, (list, dict, set))
    return args[0].tag <= DATACLASS or args[0].tag == TUPLE


cdef int op_len(Arena arena, Value** args, Value* out) except -1:
    if is_text(args[0]):
        return set_int(out, length_of(args[0]))
    return args[0].tag >= TUPLE and set_int(out, count_in(args[0]))


cdef inline Py_ssize_t position_in(Value* index, size_t count) noexcept:
    """Return the position that an index means among so many items, or -1 if there is none."""
    if not is_integer(index):
        return -1
    cdef int64_t position = index.to.integer + <int64_t>count if index.to.integer < 0 else index.to.integer
    return position if 0 <= position < <int64_t>count else -1


cdef int op_getitem(Arena arena, Value** args, Value* out) except -1:
    cdef Py_ssize_t at
    if args[0].tag == DICT:
        return get_from_dict(arena, args[0].to.box, args[1], out)
    if is_sequence(args[0]) or args[0].tag == NAMED_TUPLE:
        at = position_in(args[1], count_in(args[0]))
        return set_value(out, items_in(args[0])[at]) if at >= 0 else give_up()
    if not is_text(args[0]):
        return 0
    at = position_in(args[1], length_of(args[0]))
    if at < 0:
        return 0
    if args[0].tag == TEXT:  # A loop over a long text would take quadratic time.
        arena.spend(args[0].size)
    at = byte_of(args[0], at)
    return set_value(out, part_of(args[0], at, after_character(span_in(args[0]), at)))


cdef inline Py_ssize_t bound_in(Value* bound, Py_ssize_t count, Py_ssize_t default) noexcept:
    """Return where a slice's bound lies among so many items, or -1 if it is no bound."""
    if not is_integer(bound):
        return default if bound.tag == NONE else -1
    return max(bound.to.integer + count, 0) if bound.to.integer < 0 else min(bound.to.integer, count)


cdef int op_slice(Arena arena, Value** args, Value* out) except -1:
    if not (is_text(args[0]) or is_sequence(args[0])):
        return 0
    cdef Py_ssize_t count = length_of(args[0]) if is_text(args[0]) else count_in(args[0])
    cdef Py_ssize_t start = bound_in(args[1], count, 0), stop = bound_in(args[2], count, count)
    if start < 0 or stop < 0:
        return 0
    stop = max(start, stop)
    if args[0].tag == TEXT:
        arena.spend(args[0].size)
    if is_text(args[0]):
        return set_value(out, part_of(args[0], byte_of(args[0], start), byte_of(args[0], stop)))
    return copy_sequence(arena, args[0].tag, items_in(args[0]) + start, stop - start, out)


cdef int op_setitem(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == DICT:
        put_item(arena, args[0].to.box, args[1], args[2][0])
        return 1
    cdef Py_ssize_t at = position_in(args[1], args[0].to.box.size) if args[0].tag == LIST else -1
    if at < 0:
        return 0
    arena.make_room(args[0].to.box, 0)
    return set_value(&args[0].to.box.items[at], args[2][0])


cdef int op_pop(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == DICT and args[1]:
        return pop_from_dict(arena, args[0].to.box, args[1], args[2], out)
    if args[0].tag != LIST or (args[1] and args[2]):
        return 0
    cdef Box* box = args[0].to.box
    cdef Py_ssize_t at = position_in(args[1], box.size) if args[1] else <Py_ssize_t>box.size - 1
    if at < 0:
        return 0
    arena.make_room(box, 0)
    cdef Value popped = box.items[at]
    box.size -= 1
    if at == 0 and box.capacity:  # A list may stand for a deque.
        box.items += 1
        box.capacity -= 1
    else:
        memmove(&box.items[at], &box.items[at + 1], (box.size - at) * sizeof(Value))
    return set_value(out, popped)


cdef int op_append(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag != LIST:
        return 0
    arena.append(args[0].to.box, args[1][0])
    return set_none(out)


cdef int op_extend(Arena arena, Value** args, Value* out) except -1:
    if not (args[0].tag == LIST and is_sequence(args[1])):
        return 0
    cdef Box* box = args[0].to.box
    cdef size_t index, count = count_in(args[1])
    arena.make_room(box, count)
    for index in range(count):
        box.items[box.size + index] = items_in(args[1])[index]
    box.size += count
    return set_none(out)


cdef inline int op_add(Arena arena, Value** args, Value* out) except -1:
    if are_numbers(args):
        return add_numbers(args, out)
    return op_concat(arena, args, out) if is_text(args[0]) else add_sequences(arena, args, out)


cdef int op_iadd(Arena arena, Value** args, Value* out) except -1:
    cdef Value nothing
    if args[0].tag == LIST and op_extend(arena, args, &nothing):
        return set_value(out, args[0][0])
    return op_add(arena, args, out) if op_immutable(arena, args, out) else give_up()


cdef int add_sequences(Arena arena, Value** args, Value* out) except -1:
    if not is_sequence(args[0]) or args[0].tag != args[1].tag:
        return 0
    cdef size_t index, first = count_in(args[0]), second = count_in(args[1])
    cdef Value* items = arena.copy_items(items_in(args[0]), first, first + second)
    for index in range(second):
        items[first + index] = items_in(args[1])[index]
    return make_sequence(arena, args[0].tag, items, first + second, out)


cdef int op_repeat(Arena arena, Value** args, Value* out) except -1:
    if not (is_sequence(args[0]) and args[1].tag == INT and 0 <= args[1].to.integer < 1 << 30):
        return 0
    cdef size_t index, count = count_in(args[0]), total = count * args[1].to.integer
    if total > MAX_ARENA_BYTES:
        give_up()
    cdef Value* items = arena.new_items(total)
    for index in range(total):
        items[index] = items_in(args[0])[index] if index < count else items[index - count]
    return make_sequence(arena, args[0].tag, items, total, out)


cdef int op_index_of_item(Arena arena, Value** args, Value* out) except -1:
    cdef size_t index
    for index in range(count_in(args[0]) if is_sequence(args[0]) else 0):
        if are_alike(arena, &items_in(args[0])[index], args[1], 0):
            return set_int(out, index)
    return 0


cdef int op_contains(Arena arena, Value** args, Value* out) except -1:
    cdef size_t index
    if args[0].tag >= DICT:
        return set_bool(out, position_of(arena, args[0].to.box, args[1]) != ABSENT)
    if are_texts(args):
        return set_bool(out, not args[1].size or find_part(span_in(args[0]), span_in(args[1]), 0) >= 0)
    if not is_sequence(args[0]):
        return 0
    for index in range(count_in(args[0])):
        if are_alike(arena, &items_in(args[0])[index], args[1], 0):
            return set_bool(out, True)
    return set_bool(out, False)


cdef int op_count(Arena arena, Value** args, Value* out) except -1:
    cdef size_t index, count = 0
    if not is_sequence(args[0]):
        return count_parts(args, out)
    for index in range(count_in(args[0])):
        count += are_alike(arena, &items_in(args[0])[index], args[1], 0)
    return set_int(out, count)


define("add", op_add, 2, 2)
define("iadd", op_iadd, 2, 2)
define("mul", op_repeat, 2, 2)
define("tuple_of", op_tuple_of, 0, ANY)
define("list_of", op_list_of, 0, ANY)
define("tuple", op_tuple, 1, 1)
define("list", op_list, 0, 1)
define("iterable", op_iterable, 1, 1)
define("sequence", op_sequence, 1, 1)
define("sortable", op_sortable, 1, 1)
define("freeze", op_freeze, 1, 1)
define("immutable", op_immutable, 1, 1)
define("len", op_len, 1, 1)
define("getitem", op_getitem, 2, 2)
define("slice", op_slice, 3, 3)
define("setitem", op_setitem, 3, 3)
define("contains", op_contains, 2, 2)
define(".copy", op_copy, 1, 1)
define(".pop", op_pop, 1, 3)
define(".append", op_append, 2, 2)
define(".extend", op_extend, 2, 2)
define(".index", op_index_of_item, 2, 2)
define(".count", op_count, 2, 2)
