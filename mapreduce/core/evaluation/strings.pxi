# The operations that join, strip, search and replace strings.
#
# The tags are in such an order that the larger of two is that of the texts joined.

from libc.stdint cimport uint32_t, uint8_t

from mapreduce.core.inline.buffers cimport equal, filled, find_byte, put
from mapreduce.core.leaves.evaluator cimport ASCII, INT, TUPLE, Value
from mapreduce.core.native cimport Buffer, Span
from mapreduce.core.leaves.evaluator cimport (  # in characters.pxi
    after_character, before_character, find_last_part, find_part, is_ascii, is_space_at, length_of, part_of,
)
from mapreduce.core.leaves.evaluator cimport ANY, count_of, define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, count_in, give_up, is_sequence, is_text, items_in, set_bool, set_int, set_value, span_in,
    text_value,
)


cdef enum Side:
    LEFT = 1
    RIGHT = 2


cdef inline bint are_texts(Value** args) noexcept:
    return is_text(args[0]) and is_text(args[1])


cdef int op_concat(Arena arena, Value** args, Value* out) except -1:
    """Join any number of texts."""
    cdef size_t index, size = 0, count = count_of(args)
    cdef uint32_t tag = ASCII
    for index in range(count):
        if not is_text(args[index]):
            return 0
        size, tag = size + args[index].size, max(tag, args[index].tag)
    cdef Buffer joined = Buffer(<uint8_t*>arena.allocate(size), 0, size)
    for index in range(count):
        put(&joined, span_in(args[index]))
    return set_value(out, text_value(filled(&joined), tag))


cdef int op_join(Arena arena, Value** args, Value* out) except -1:
    if not (is_text(args[0]) and is_sequence(args[1])):
        return 0
    cdef Value* items = items_in(args[1])
    cdef size_t index, size = 0, count = count_in(args[1])
    cdef uint32_t tag = args[0].tag
    for index in range(count):
        if not is_text(&items[index]):
            return 0
        size, tag = size + args[0].size + items[index].size, max(tag, items[index].tag)
    cdef Buffer joined = Buffer(<uint8_t*>arena.allocate(size), 0, size)
    for index in range(count):
        if index:
            put(&joined, span_in(args[0]))
        put(&joined, span_in(&items[index]))
    return set_value(out, text_value(filled(&joined), tag))


cdef inline bint is_stripped(Span text, size_t at, Value* characters) noexcept:
    """Return whether the character at this byte is among those given, or with none is a space."""
    if not characters:
        return is_space_at(text, at)
    if text.data[at] < 0x80:
        return find_byte(span_in(characters), text.data[at]) >= 0
    return find_part(span_in(characters), Span(text.data + at, after_character(text, at) - at), 0) >= 0


cdef inline int strip(Value** args, int sides, Value* out) noexcept:
    if not is_text(args[0]) or (args[1] and not is_text(args[1])):
        return 0
    cdef Span text = span_in(args[0])
    cdef size_t start = 0, stop = text.size
    while sides & LEFT and start < stop and is_stripped(text, start, args[1]):
        start = after_character(text, start)
    while sides & RIGHT and start < stop and is_stripped(text, before_character(text, stop), args[1]):
        stop = before_character(text, stop)
    return set_value(out, part_of(args[0], start, max(start, stop)))


cdef int op_strip(Arena arena, Value** args, Value* out) except -1:
    return strip(args, LEFT | RIGHT, out)


cdef int op_lstrip(Arena arena, Value** args, Value* out) except -1:
    return strip(args, LEFT, out)


cdef int op_rstrip(Arena arena, Value** args, Value* out) except -1:
    return strip(args, RIGHT, out)


cdef inline bint has_at_side(Value* text, Value* part, Side side) noexcept:
    if part.size > text.size:
        return False
    cdef size_t start = text.size - part.size if side == RIGHT else 0
    return equal(Span(text.to.text + start, part.size), span_in(part))


cdef inline int set_if_at_side(Value** args, Side side, Value* out) noexcept:
    """Do `startswith` or `endswith`, with a text or a tuple of them."""
    cdef Value* parts = args[1].to.items if args[1].tag == TUPLE else args[1]
    cdef size_t index
    if not is_text(args[0]):
        return 0
    for index in range(args[1].size if args[1].tag == TUPLE else 1):
        if not is_text(&parts[index]):
            return 0
        if has_at_side(args[0], &parts[index], side):
            return set_bool(out, True)
    return set_bool(out, False)


cdef int op_startswith(Arena arena, Value** args, Value* out) except -1:
    return set_if_at_side(args, LEFT, out)


cdef int op_endswith(Arena arena, Value** args, Value* out) except -1:
    return set_if_at_side(args, RIGHT, out)


cdef int op_removeprefix(Arena arena, Value** args, Value* out) except -1:
    if not are_texts(args):
        return 0
    cdef size_t removed = args[1].size if has_at_side(args[0], args[1], LEFT) else 0
    return set_value(out, part_of(args[0], removed, args[0].size))


cdef int op_removesuffix(Arena arena, Value** args, Value* out) except -1:
    if not are_texts(args):
        return 0
    cdef size_t removed = args[1].size if has_at_side(args[0], args[1], RIGHT) else 0
    return set_value(out, part_of(args[0], 0, args[0].size - removed))


cdef inline int set_position(Value* text, Py_ssize_t at, Value* out) noexcept:
    """Set the number of the character that begins at a byte, or -1 for -1."""
    cdef Value before = part_of(text, 0, max(at, 0))
    return set_int(out, length_of(&before) if at >= 0 else -1)


cdef int op_find(Arena arena, Value** args, Value* out) except -1:
    if not (are_texts(args) and args[1].size):
        return 0
    cdef Value* start = args[2]
    if start and not (start.tag == INT and 0 <= start.to.integer <= args[0].size and is_ascii(args[0])):
        return 0
    cdef Py_ssize_t at = find_part(span_in(args[0]), span_in(args[1]), start.to.integer if start else 0)
    return set_position(args[0], at, out)


cdef int op_rfind(Arena arena, Value** args, Value* out) except -1:
    if not (are_texts(args) and args[1].size):
        return 0
    return set_position(args[0], find_last_part(span_in(args[0]), span_in(args[1])), out)


cdef int op_index(Arena arena, Value** args, Value* out) except -1:
    cdef Value found
    return op_find(arena, args, &found) and found.to.integer >= 0 and set_value(out, found)


cdef int op_rindex(Arena arena, Value** args, Value* out) except -1:
    cdef Value found
    return op_rfind(arena, args, &found) and found.to.integer >= 0 and set_value(out, found)


cdef int count_parts(Value** args, Value* out) noexcept:
    cdef Py_ssize_t at, count = 0
    if not (are_texts(args) and args[1].size):
        return 0
    at = find_part(span_in(args[0]), span_in(args[1]), 0)
    while at >= 0:
        at, count = find_part(span_in(args[0]), span_in(args[1]), at + args[1].size), count + 1
    return set_int(out, count)


cdef int op_replace(Arena arena, Value** args, Value* out) except -1:
    if not (are_texts(args) and args[1].size and is_text(args[2])):
        return 0
    cdef Span text = span_in(args[0]), old = span_in(args[1])
    cdef Py_ssize_t start = 0, at = find_part(text, old, 0)
    if at < 0:
        return set_value(out, args[0][0])
    arena.scratch.size = 0
    while at >= 0:
        put(&arena.scratch, Span(text.data + start, at - start))
        put(&arena.scratch, span_in(args[2]))
        if arena.scratch.size > arena.most_bytes:
            give_up()
        start = at + old.size
        at = find_part(text, old, start)
    put(&arena.scratch, Span(text.data + start, text.size - start))
    return arena.copy_text(filled(&arena.scratch), max(args[0].tag, args[2].tag), out)


cdef int op_unescape(Arena arena, Value** args, Value* out) except -1:
    """Do `html.unescape` on a text that has no reference."""
    return is_text(args[0]) and find_byte(span_in(args[0]), c"&") < 0 and set_value(out, args[0][0])


define("unescape", op_unescape, 1, 1)
define("concat", op_concat, 0, ANY)
define(".join", op_join, 2, 2)
define(".strip", op_strip, 1, 2)
define(".lstrip", op_lstrip, 1, 2)
define(".rstrip", op_rstrip, 1, 2)
define(".startswith", op_startswith, 2, 2)
define(".endswith", op_endswith, 2, 2)
define(".removeprefix", op_removeprefix, 2, 2)
define(".removesuffix", op_removesuffix, 2, 2)
define(".find", op_find, 2, 3)
define(".index", op_index, 2, 3)
define(".rfind", op_rfind, 2, 2)
define(".rindex", op_rindex, 2, 2)
define(".replace", op_replace, 3, 3)
