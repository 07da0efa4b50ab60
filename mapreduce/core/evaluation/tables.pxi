# Dicts and sets. Their keys lie in the order of their coming, and get a hash table only if that will pay.

from libc.stdint cimport INT64_MAX, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from mapreduce.core.inline.buffers cimport equal
from mapreduce.core.inline.python cimport PyObject, sum_overflows
from mapreduce.core.leaves.evaluator cimport DICT, INT, OBJECT, SET, TUPLE, Box, Value
from mapreduce.core.leaves.evaluator cimport TYPES, are_alike, hash_value  # in comparing.pxi
from mapreduce.core.leaves.evaluator cimport set_decimal  # in decimals.pxi
from mapreduce.core.leaves.evaluator cimport adopt_dict, is_counter  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport ANY, count_of, define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, count_in, freeze, give_up, int_value, is_sequence, is_text, items_in, set_float, set_int, set_none,
    set_value, span_in,
)

from collections import Counter
from decimal import Decimal


cdef enum:
    FEW_KEYS = 12  # So few are always searched one by one.
    FEW_SEARCHES = 8
    MAX_SHIFTED_KEYS = 64  # Removing a key moves all the later ones, which would be slow for many.
    ABSENT = -2


cdef inline bint are_same_texts(Value* one, Value* other) noexcept:
    """Return whether both are texts, and equal. A row's names are often the very texts that a program has."""
    if not (is_text(one) and is_text(other)) or one.size != other.size:
        return False
    return one.to.text == other.to.text or equal(span_in(one), span_in(other))


cdef inline Py_ssize_t position_of(Arena arena, Box* box, Value* key) except -1:
    """Return the position of a key among a dict's or set's, or ABSENT."""
    cdef size_t position
    if box.size > FEW_KEYS or not is_text(key):
        return search(arena, box, key)
    for position in range(box.size):
        if are_same_texts(&box.items[position], key):
            return position
    return ABSENT


cdef Py_ssize_t search(Arena arena, Box* box, Value* key) except -1:
    """Do the rest of `position_of`."""
    cdef uint64_t digest = 0
    cdef size_t position, place
    hash_value(arena, key, &digest, 0)
    box.searches += 1
    if not box.index and box.size > FEW_KEYS and box.searches > FEW_SEARCHES:
        build_index(arena, box)
    if not box.index:
        for position in range(box.size):
            if are_alike(arena, &box.items[position], key, 0):
                return position
        return ABSENT
    place = digest & box.mask
    while box.index[place]:
        if are_alike(arena, &box.items[box.index[place] - 1], key, 0):
            return box.index[place] - 1
        place = (place + 1) & box.mask
    return ABSENT


cdef int build_index(Arena arena, Box* box) except -1:
    """Give a dict or set a hash table with room to grow."""
    cdef size_t position, places = 32
    while places < 4 * <size_t>box.size:
        places *= 2
    box.index, box.mask = <uint32_t*>(<Arena>box.arena).allocate(4 * places), places - 1
    memset(box.index, 0, 4 * places)
    for position in range(box.size):
        add_to_index(arena, box, position)
    return 0


cdef int add_to_index(Arena arena, Box* box, size_t position) except -1:
    cdef uint64_t digest = 0
    hash_value(arena, &box.items[position], &digest, 0)
    while box.index[digest & box.mask]:
        digest += 1
    box.index[digest & box.mask] = position + 1
    return 0


cdef Py_ssize_t add_key(Arena arena, Box* box, Value* key, Value value) except -1:
    """Add a key that is absent, and return its position. A set ignores the value."""
    arena.append(box, key[0])
    box.changes += 1
    if box.values:
        box.values[box.size - 1] = value
    if box.index and 2 * box.size > box.mask:
        build_index(arena, box)
    elif box.index:
        add_to_index(arena, box, box.size - 1)
    return box.size - 1


cdef inline int put_item(Arena arena, Box* box, Value* key, Value value) except -1:
    """Set a dict's item, or add a set's member."""
    cdef Py_ssize_t position = position_of(arena, box, key)
    if position == ABSENT:
        return add_key(arena, box, key, value)
    arena.make_room(box, 0)
    if box.values:
        box.values[position] = value
    return 0


cdef int remove_key(Arena arena, Box* box, size_t position) except -1:
    cdef size_t later_bytes = (box.size - position - 1) * sizeof(Value)
    if box.size > MAX_SHIFTED_KEYS:
        give_up()
    arena.make_room(box, 0)
    memmove(&box.items[position], &box.items[position + 1], later_bytes)
    memmove(&box.values[position], &box.values[position + 1], later_bytes)
    box.size -= 1
    box.changes += 1
    box.index = NULL
    return 0


cdef inline int get_from_dict(Arena arena, Box* box, Value* key, Value* out) except -1:
    """Do `mapping[key]`, for a dict, a Counter or a defaultdict."""
    cdef Py_ssize_t position = position_of(arena, box, key)
    if position == ABSENT:
        return get_default(arena, box, key, out)
    return set_value(out, box.values[position])


cdef int get_default(Arena arena, Box* box, Value* key, Value* out) except -1:
    cdef Value made
    if not box.default:
        give_up()
    factory = <object>box.default
    if factory is Counter:
        return set_int(out, 0)
    if factory is int:
        set_int(&made, 0)
    elif factory is float:
        set_float(&made, 0)
    elif factory is Decimal:
        set_decimal(&made, 0, 0, False)
    elif factory is list or factory is set or factory is dict:
        arena.new_box(TYPES.index(factory), 0, &made)
    else:
        give_up()
    add_key(arena, box, key, made)
    return set_value(out, made)


cdef int count_items(Arena arena, Box* counts, Value* sequence) except -1:
    """Add one to a Counter for each item of a sequence."""
    cdef size_t index
    cdef Py_ssize_t position
    arena.make_room(counts, 0)
    for index in range(count_in(sequence)):
        position = position_of(arena, counts, &items_in(sequence)[index])
        if position == ABSENT:
            add_key(arena, counts, &items_in(sequence)[index], int_value(1, INT))
        elif counts.values[position].tag == INT and counts.values[position].to.integer < INT64_MAX:
            counts.values[position].to.integer += 1
        else:
            give_up()
    return 0


cdef int add_counts(Arena arena, Box* counts, Box* more) except -1:
    """Add the integers of a dict to a Counter's, and return 1, for success."""
    cdef size_t index
    cdef Value total
    for index in range(more.size):
        get_from_dict(arena, counts, &more.items[index], &total)
        if total.tag != INT or more.values[index].tag != INT:
            give_up()
        if sum_overflows(total.to.integer, more.values[index].to.integer, &total.to.integer):
            give_up()
        put_item(arena, counts, &more.items[index], total)
    return 1


cdef int update(Arena arena, Value* target, Value* source) except -1:
    """Do `target.update(source)` for a dict, a Counter or a set. Return 0 if it cannot begin."""
    cdef Box* box = target.to.box
    cdef size_t index
    cdef Value* item
    if source.tag == DICT and target.tag == DICT and not is_counter(target):
        for index in range(source.to.box.size):
            put_item(arena, box, &source.to.box.items[index], source.to.box.values[index])
        return 1
    if is_counter(target) and source.tag == DICT:
        return add_counts(arena, box, source.to.box)
    # Python sizes a set ahead for a dict or another set, which would change the order of its members.
    if not is_sequence(source):
        return 0
    if is_counter(target):
        return not count_items(arena, box, source)
    for index in range(count_in(source)):
        item = &items_in(source)[index]
        if target.tag == SET:
            put_item(arena, box, item, item[0])
        elif is_sequence(item) and count_in(item) == 2:
            put_item(arena, box, &items_in(item)[0], items_in(item)[1])
        else:
            give_up()
    return 1


cdef inline int make_table(Arena arena, int tag, PyObject* default, Value* source, Value* out) except -1:
    """Set `out` to a new dict or set that is updated from `source`, if there is one."""
    cdef Value made
    arena.new_box(tag, 4, &made).default = default
    return (source == NULL or update(arena, &made, source)) and set_value(out, made)


cdef int op_dict(Arena arena, Value** args, Value* out) except -1:
    return make_table(arena, DICT, NULL, args[0], out)


cdef int op_set(Arena arena, Value** args, Value* out) except -1:
    return make_table(arena, SET, NULL, args[0], out)


cdef int op_counter(Arena arena, Value** args, Value* out) except -1:
    return make_table(arena, DICT, <PyObject*>Counter, args[0], out)


cdef int op_defaultdict(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag != OBJECT or <object>args[0].to.object not in (int, float, Decimal, list, set, dict):
        return 0
    return make_table(arena, DICT, args[0].to.object, NULL, out)


cdef int op_dict_of(Arena arena, Value** args, Value* out) except -1:
    """Make a dict of keys and values that come in turn. The keys are different strings."""
    cdef size_t index, count = count_of(args) // 2
    cdef Value made
    cdef Box* box = arena.new_box(DICT, count, &made)
    for index in range(count):
        box.items[index], box.values[index] = args[2 * index][0], args[2 * index + 1][0]
    box.size = count
    return set_value(out, made)


cdef int op_update(Arena arena, Value** args, Value* out) except -1:
    return args[0].tag >= DICT and update(arena, args[0], args[1]) and set_none(out)


cdef int op_union(Arena arena, Value** args, Value* out) except -1:
    cdef Value made
    if not (is_plain_dict(args[0]) and is_plain_dict(args[1])):
        return 0
    cdef Box* first = args[0].to.box
    cdef Box* box = arena.new_box(DICT, first.size + args[1].to.box.size, &made)
    memcpy(box.items, first.items, first.size * sizeof(Value))
    memcpy(box.values, first.values, first.size * sizeof(Value))
    box.size = first.size
    return update(arena, &made, args[1]) and set_value(out, made)


cdef inline bint is_plain_dict(Value* value) noexcept:
    return value.tag == DICT and not value.to.box.default


cdef int op_add_member(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag != SET:
        return 0
    put_item(arena, args[0].to.box, args[1], args[1][0])
    return set_none(out)


cdef int op_get(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag != DICT:
        return 0
    cdef Py_ssize_t position = position_of(arena, args[0].to.box, args[1])
    if position != ABSENT:
        return set_value(out, args[0].to.box.values[position])
    return set_value(out, args[2][0]) if args[2] else set_none(out)


cdef int op_setdefault(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag != DICT:
        return 0
    cdef Py_ssize_t position = position_of(arena, args[0].to.box, args[1])
    if position == ABSENT:
        position = add_key(arena, args[0].to.box, args[1], args[2][0])
    return set_value(out, args[0].to.box.values[position])


cdef int pop_from_dict(Arena arena, Box* box, Value* key, Value* default, Value* out) except -1:
    cdef Py_ssize_t position = position_of(arena, box, key)
    if position == ABSENT:
        return default != NULL and set_value(out, default[0])
    cdef Value popped = box.values[position]
    remove_key(arena, box, position)
    return set_value(out, popped)


cdef int op_mapping(Arena arena, Value** args, Value* out) except -1:
    """Give a dict as one whose keys a loop can go through, and give up on anything else."""
    cdef Value copy
    if args[0].tag == DICT:
        return set_value(out, args[0][0])
    if args[0].tag != OBJECT or type(<object>args[0].to.object) not in (dict, Counter):
        return 0
    items = dict(<object>args[0].to.object)  # It holds the texts, whatever becomes of the original.
    arena.own(items)
    adopt_dict(arena, items, &copy, 0)
    freeze(arena, &copy)
    return set_value(out, copy)


cdef int op_value_at(Arena arena, Value** args, Value* out) except -1:
    """Give the value of the key that a loop's cursor has just passed."""
    if args[0].tag != DICT or not 0 < args[1].to.integer <= args[0].to.box.size:
        return 0
    return set_value(out, args[0].to.box.values[args[1].to.integer - 1])


cdef int op_thawed(Arena arena, Value** args, Value* out) except -1:
    """Give a copy of a sealed value in which each list and dict can be changed."""
    out[0] = args[0][0]
    if out.tag >= TUPLE:
        thaw(arena, out)
    return 1


cdef int thaw(Arena arena, Value* container) except -1:
    """Put a copy in the place of a tuple, list or dict."""
    cdef Value given = container[0]
    cdef size_t index, count = count_in(&given)
    cdef Value* parts
    cdef Box* box
    if given.tag == TUPLE:
        parts = container.to.items = arena.copy_items(given.to.items, count, count)
    else:
        box = arena.new_box(given.tag, count, container)
        memcpy(box.items, given.to.box.items, count * sizeof(Value))
        box.size, parts = count, box.items
        if given.tag == DICT:
            parts = <Value*>memcpy(box.values, given.to.box.values, count * sizeof(Value))
    for index in range(count):
        if parts[index].tag >= TUPLE:
            thaw(arena, &parts[index])
    return 0


define("dict", op_dict, 0, 1)
define("set", op_set, 0, 1)
define("Counter", op_counter, 0, 1)
define("defaultdict", op_defaultdict, 1, 1)
define("dict_of", op_dict_of, 0, ANY)
define("thawed", op_thawed, 1, 1)
define("mapping", op_mapping, 1, 1)
define("value_at", op_value_at, 2, 2)
define(".update", op_update, 2, 2)
define("or_", op_union, 2, 2)
define(".add", op_add_member, 2, 2)
define(".get", op_get, 2, 3)
define(".setdefault", op_setdefault, 3, 3)
