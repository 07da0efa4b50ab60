# Sorting and extremes. Each gives positions, so that the same code serves with `key=` and without.

from libc.string cimport memcpy

from mapreduce.core.leaves.evaluator cimport BOOL, INT, LIST, Box, Value
from mapreduce.core.leaves.evaluator cimport (  # in comparing.pxi
    AFTER, BEFORE, TIED, UNORDERED, Order, order_of,
)
from mapreduce.core.leaves.evaluator cimport is_counter  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport make_sequence, position_in  # in sequences.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, count_in, int_value, is_sequence, items_in, set_int, set_none, tuple_value,
)


cdef enum:
    SHORT_RUN = 6  # So few are sorted by insertion.


cdef struct Ranked:
    Value key
    size_t position


cdef int merge_sort(Ranked* entries, Ranked* spare, size_t count, Order wanted) noexcept:
    """Sort stably, so that each key is `wanted` or TIED with the next. Return 0 if two have no order."""
    cdef size_t index, place, half = count // 2, left = 0, right = half
    cdef Order order
    cdef Ranked entry
    if count <= SHORT_RUN:
        for index in range(1, count):
            entry, place = entries[index], index
            while place:
                order = order_of(&entry.key, &entries[place - 1].key, 0)
                if order == UNORDERED:
                    return 0
                if order != wanted:
                    break
                entries[place] = entries[place - 1]
                place -= 1
            entries[place] = entry
        return 1
    if not merge_sort(entries, spare, half, wanted):
        return 0
    if not merge_sort(entries + half, spare, count - half, wanted):
        return 0
    memcpy(spare, entries, half * sizeof(Ranked))
    for place in range(count):
        if left == half:  # The rest are in their places.
            break
        order = order_of(&entries[right].key, &spare[left].key, 0) if right < count else TIED
        if order == UNORDERED:
            return 0
        if order == wanted:
            entries[place] = entries[right]
            right += 1
        else:
            entries[place] = spare[left]
            left += 1
    return 1


cdef int op_ranking(Arena arena, Value** args, Value* out) except -1:
    """Give the positions of a sequence's items in their sorted order, or in reverse if the second is true."""
    if not (is_sequence(args[0]) and args[1].tag == BOOL):
        return 0
    cdef size_t index, count = count_in(args[0])
    cdef Ranked* entries = <Ranked*>arena.allocate((count + count // 2) * sizeof(Ranked))
    for index in range(count):
        entries[index] = Ranked(items_in(args[0])[index], index)
    if not merge_sort(entries, entries + count, count, AFTER if args[1].to.integer else BEFORE):
        return 0
    cdef Value* positions = <Value*>entries  # A value is smaller than an entry, so none is overwritten early.
    for index in range(count):
        positions[index] = int_value(entries[index].position, INT)
    return make_sequence(arena, LIST, positions, count, out)


cdef int op_picked(Arena arena, Value** args, Value* out) except -1:
    """Give a list of a sequence's items at some positions."""
    if not (is_sequence(args[0]) and is_sequence(args[1])):
        return 0
    cdef size_t index, count = count_in(args[1])
    cdef Value* picked = arena.new_items(count)
    cdef Py_ssize_t position
    for index in range(count):
        position = position_in(&items_in(args[1])[index], count_in(args[0]))
        if position < 0:
            return 0
        picked[index] = items_in(args[0])[position]
    return make_sequence(arena, LIST, picked, count, out)


cdef int op_take_over(Arena arena, Value** args, Value* out) except -1:
    """Give a list the items of another, which is not used again. That is how one is sorted in place."""
    if args[0].tag != LIST or args[1].tag != LIST or args[0].to.box.is_frozen:
        return 0
    cdef Box* box = args[0].to.box
    box.items, box.size, box.capacity = args[1].to.box.items, args[1].to.box.size, args[1].to.box.capacity
    return set_none(out)


cdef inline int set_extreme_position(Value* sequence, Order wanted, Value* out) noexcept:
    cdef size_t index, best = 0
    cdef Order order
    if not (is_sequence(sequence) and count_in(sequence)):
        return 0
    cdef Value* items = items_in(sequence)
    for index in range(1, count_in(sequence)):
        order = order_of(&items[index], &items[best], 0)
        if order == UNORDERED:
            return 0
        if order == wanted:
            best = index
    return set_int(out, best)


cdef int op_position_of_min(Arena arena, Value** args, Value* out) except -1:
    return set_extreme_position(args[0], BEFORE, out)


cdef int op_position_of_max(Arena arena, Value** args, Value* out) except -1:
    return set_extreme_position(args[0], AFTER, out)


cdef int op_most_common(Arena arena, Value** args, Value* out) except -1:
    if not is_counter(args[0]) or (args[1] and args[1].tag != INT):
        return 0
    cdef Box* counts = args[0].to.box
    cdef Value ranking, descending = int_value(1, BOOL), totals = tuple_value(counts.values, counts.size)
    cdef Value** ranked = [&totals, &descending]
    cdef Value* pair
    cdef Value* items
    cdef size_t index, count = min(max(args[1].to.integer, 0), counts.size) if args[1] else counts.size
    if not op_ranking(arena, ranked, &ranking):
        return 0
    items = items_in(&ranking)
    for index in range(count):
        pair = arena.new_items(2)
        pair[0], pair[1] = counts.items[items[index].to.integer], counts.values[items[index].to.integer]
        items[index] = tuple_value(pair, 2)
    return make_sequence(arena, LIST, items, count, out)


define("ranking", op_ranking, 2, 2)
define("picked", op_picked, 2, 2)
define("take_over", op_take_over, 2, 2)
define("position_of_min", op_position_of_min, 1, 1)
define("position_of_max", op_position_of_max, 1, 1)
define(".most_common", op_most_common, 1, 2)
