# The common cases of core/primitives.py, which the operations of datasets are made of.

from libc.stdint cimport uint64_t

from mapreduce.core.inline.buffers cimport compare, filled, word_at
from mapreduce.core.leaves.datasets cimport JoinTable, Match
from mapreduce.core.leaves.evaluator cimport DECIMAL, DICT, FOREIGN, INT, LIST, NONE, TUPLE, Box, Value
from mapreduce.core.native cimport Record, put_checked_key
from mapreduce.core.leaves.evaluator cimport put_any_form  # in encoding.pxi
from mapreduce.core.leaves.evaluator cimport (  # in instances.pxi
    Shape, heading_of, is_instance, op_field_of_instance,
)
from mapreduce.core.leaves.evaluator cimport FOR_A_CALL, borrow, object_of  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport take_whole  # in records.pxi
from mapreduce.core.leaves.evaluator cimport (  # in tables.pxi
    ABSENT, are_same_texts, is_plain_dict, position_of,
)
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_DEPTH, Arena, count_in, give_up, int_value, is_sequence, is_text, items_in, set_bool, set_value,
    span_in, tuple_value,
)


cdef enum:
    TUPLE_MARK, LIST_MARK, DICT_MARK  # as in core/primitives.py
    MAX_SORTED_NAMES = 200  # They are sorted by insertion.


cdef int op_field(Arena arena, Value** args, Value* out) except -1:
    """Take a field of an instance, or one of a sequence by its position. The machine itself knows dicts."""
    if is_sequence(args[0]) and args[1].tag == INT and <size_t>args[1].to.integer < count_in(args[0]):
        return set_value(out, items_in(args[0])[args[1].to.integer])
    return op_field_of_instance(arena, args, out)


cdef int op_named(Arena arena, Value** args, Value* out) except -1:
    cdef Value names = args[0][0], values = args[1][0]
    if names.tag != TUPLE or values.tag != TUPLE or names.size != values.size:
        return False
    cdef Box* box = arena.new_box(DICT, 0, out)
    box.items, box.values, box.size = names.to.items, values.to.items, names.size
    return True


cdef int op_trimmed(Arena arena, Value** args, Value* out) except -1:
    if not (is_plain_dict(args[0]) and args[1].tag == TUPLE):
        is_no_dict = args[0].tag <= DECIMAL or is_instance(args[0]) or is_sequence(args[0])
        return is_no_dict and set_value(out, args[0][0])
    cdef Box* record = args[0].to.box
    cdef Value* names = args[1].to.items
    cdef Value made
    cdef Box* row = arena.new_box(DICT, args[1].size, &made)
    cdef size_t index
    cdef Py_ssize_t position
    for index in range(args[1].size):
        position = position_of(arena, record, &names[index])
        if position != ABSENT:
            row.items[row.size], row.values[row.size] = names[index], record.values[position]
            row.size += 1
    return set_value(out, made)


cdef int op_as_dict(Arena arena, Value** args, Value* out) except -1:
    if not is_instance(args[0]):
        return is_plain_dict(args[0]) and set_value(out, args[0][0])
    cdef Value names, fields = tuple_value(args[0].to.items, args[0].size)
    cdef Value* both[2]
    borrow(arena, (<Shape>heading_of(args[0]).shape).names, &names)
    both[0], both[1] = &names, &fields
    return op_named(arena, both, out)


cdef int op_records_in(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == NONE:
        return set_value(out, tuple_value(arena.new_items(0), 0))
    return (is_sequence(args[0]) or is_text(args[0])) and set_value(out, args[0][0])


cdef bint is_sortable(Value* key, int depth) noexcept:
    cdef size_t index
    if key.tag != TUPLE or depth == MAX_DEPTH:
        return key.tag <= DECIMAL
    for index in range(key.size):
        if not is_sortable(&key.to.items[index], depth + 1):
            return False
    return True


cdef int op_sort_key(Arena arena, Value** args, Value* out) except -1:
    return is_sortable(args[0], 0) and set_value(out, args[0][0])


cdef int op_comparable(Arena arena, Value** args, Value* out) except -1:
    cdef Value key
    return set_comparable(arena, args[0], &key, 0) and set_value(out, key)


cdef int set_comparable(Arena arena, Value* value, Value* out, int depth) except -1:
    """Set `out` to what `comparable` gives. Return False for a value that is not known here."""
    cdef size_t index
    if value.tag <= DECIMAL:
        return set_value(out, value[0])
    if depth == MAX_DEPTH or not (is_sequence(value) or value.tag == DICT):
        return False
    cdef size_t count = count_in(value) * (2 if value.tag == DICT else 1)
    cdef Value* parts = arena.new_items(1 + count)
    out[0] = tuple_value(parts, 1 + count)
    if value.tag == DICT:
        parts[0] = int_value(DICT_MARK, INT)
        return set_sorted_items(arena, value.to.box, parts + 1, depth)
    parts[0] = int_value(LIST_MARK if value.tag == LIST else TUPLE_MARK, INT)
    for index in range(count):
        if not set_comparable(arena, &items_in(value)[index], &parts[1 + index], depth + 1):
            return False
    return True


cdef int set_sorted_items(Arena arena, Box* box, Value* parts, int depth) except -1:
    """Write each name of a dict and its comparable value, in the order of the names, which must be texts."""
    cdef size_t index, place
    if box.size > MAX_SORTED_NAMES:
        return False
    for index in range(box.size):
        if not is_text(&box.items[index]):
            return False
        place = 2 * index
        while place and compare(span_in(&parts[place - 2]), span_in(&box.items[index])) > 0:
            parts[place], parts[place + 1] = parts[place - 2], parts[place - 1]
            place -= 2
        parts[place] = box.items[index]
        if not set_comparable(arena, &box.values[index], &parts[place + 1], depth + 1):
            return False
    return True


cdef inline JoinTable table_in(Value* value):
    if value.tag != FOREIGN or (<JoinTable?>(<object>value.to.object)).on_disk is not None:
        give_up()
    return <JoinTable>value.to.object


cdef inline int find_match(Arena arena, JoinTable table, Value* key, Match* match) except -1:
    arena.scratch.size = 0
    if not put_any_form(&arena.scratch, key, 0):
        made = object_of(arena, key, FOR_A_CALL, 0)
        arena.scratch.size = 0
        put_checked_key(&arena.scratch, made)
    return table.find(filled(&arena.scratch), match)


cdef int op_has_match(Arena arena, Value** args, Value* out) except -1:
    cdef Match match
    return set_bool(out, find_match(arena, table_in(args[0]), args[1], &match))


cdef int op_joined_records(Arena arena, Value** args, Value* out) except -1:
    cdef JoinTable table = table_in(args[0])
    cdef Match match
    cdef Record record
    cdef Value value
    find_match(arena, table, args[1], &match)
    cdef Box* found = arena.new_box(LIST, 1, out)
    while table.take_match(&match, &record):
        for _ in range(record.count):
            take_whole(arena, record.value, table.decoder, &value)
            arena.append(found, value)
    return True


cdef int op_extended(Arena arena, Value** args, Value* out) except -1:
    if not (is_plain_dict(args[0]) and is_plain_dict(args[1]) and args[2].tag == args[3].tag == TUPLE):
        return False
    cdef Box* record = args[0].to.box
    cdef Box* other = args[1].to.box
    cdef Value* names = args[2].to.items
    cdef Value* new_names = args[3].to.items
    cdef size_t index, count = args[2].size
    cdef Py_ssize_t position = 0
    if count != args[3].size or may_share_a_name(record, new_names, count):
        return False
    cdef Value made
    cdef Box* row = arena.new_box(DICT, record.size + count, &made)
    for index in range(record.size):
        row.items[index], row.values[index] = record.items[index], record.values[index]
    for index in range(count):
        # The names are nearly always in the other's order, which may have a few more among them.
        while position < other.size and not are_same_texts(&other.items[position], &names[index]):
            position += 1
        if position == other.size:
            position = position_of(arena, other, &names[index])
        row.items[record.size + index] = new_names[index]
        row.values[record.size + index] = int_value(0, NONE) if position == ABSENT else other.values[position]
        position = max(position + 1, 0)
    row.size = record.size + count
    return set_value(out, made)


cdef inline bint may_share_a_name(Box* record, Value* names, size_t count) noexcept:
    """Return False if all the names are texts, and the record has none of them."""
    cdef uint64_t bits = 0
    cdef size_t index, other
    for index in range(count):
        if not is_text(&names[index]):
            return True
        bits |= bit_for(&names[index])
    for index in range(record.size):
        if is_text(&record.items[index]) and bits & bit_for(&record.items[index]):
            for other in range(count):
                if are_same_texts(&record.items[index], &names[other]):
                    return True
    return False


cdef inline uint64_t bit_for(Value* name) noexcept:
    """Return one of 64 bits, which is the same for equal texts."""
    cdef uint64_t end = word_at(span_in(name), name.size - min(name.size, 8))
    return 1ULL << (end * 0x9E3779B97F4A7C15ULL >> 58)


define("field", op_field, 2, 2)
define("named", op_named, 2, 2)
define("trimmed", op_trimmed, 2, 2)
define("as_dict", op_as_dict, 1, 1)
define("records_in", op_records_in, 1, 1)
define("sort_key", op_sort_key, 1, 1)
define("comparable", op_comparable, 1, 1)
define("has_match", op_has_match, 2, 2)
define("records_matching", op_joined_records, 2, 2)
define("extended", op_extended, 4, 4)
