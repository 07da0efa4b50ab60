# Parses JSON into values. Each function returns 0 for anything that is not plainly right, as the scanner does.

from libc.stdint cimport int64_t, uint8_t

from mapreduce.core.inline.buffers cimport filled, find_byte, take_if, word_at
from mapreduce.core.inline.cells cimport parse_integer, parse_real
from mapreduce.core.inline.json cimport (
    skip_json, take_json_number, take_json_text, take_mark, take_word, unescape,
)
from mapreduce.core.leaves.evaluator cimport DICT, LIST, TEXT, Box, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport ABSENT, position_of, put_item  # in tables.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_DEPTH, Arena, is_text, set_bool, set_float, set_int, set_none, set_value, span_in, text_value,
)


cdef inline int take_json_string(Arena arena, Span* rest, int tag, Value* out) except -1:
    """Take a string whose opening quote is taken. `tag` is that of the text around it."""
    cdef Span text
    cdef bint has_escape = False
    if not take_json_text(rest, &text, &has_escape):
        return 0
    if has_escape:
        return unescape(text, &arena.scratch) and arena.copy_text(filled(&arena.scratch), TEXT, out)
    return set_value(out, text_value(text, tag))


cdef inline int take_json(Arena arena, Span* rest, int tag, Box* fields, Value* out, int depth) except -1:
    """Take one value. If it is an object and `fields` is given, it gets only the keys that are among those."""
    cdef Span text
    cdef int64_t number = 0
    cdef double real = 0
    if take_mark(rest, c'"'):
        return take_json_string(arena, rest, tag, out)
    if take_if(rest, c"{"):
        return depth < MAX_DEPTH // 2 and take_json_object(arena, rest, tag, fields, out, depth)
    if take_if(rest, c"["):
        return depth < MAX_DEPTH // 2 and take_json_array(arena, rest, tag, out, depth)
    if <uint8_t>word_at(rest[0], 0) > c"9":
        if take_word(rest, b"null"):
            return set_none(out)
        return set_bool(out, True) if take_word(rest, b"true") else take_word(rest, b"false") and set_bool(out, False)
    if not take_json_number(rest, &text):
        return 0
    if parse_integer(text, &number):
        return set_int(out, number)
    cdef bint is_real = max(find_byte(text, c"."), find_byte(text, c"e"), find_byte(text, c"E")) >= 0
    return is_real and parse_real(text, &real) and set_float(out, real)


cdef int take_json_object(Arena arena, Span* rest, int tag, Box* fields, Value* out, int depth) except -1:
    cdef Box* box = arena.new_box(DICT, fields.size if fields else 8, out)
    cdef Value name, item
    cdef bint goes_on = not take_mark(rest, c"}")
    while goes_on:
        if not (take_mark(rest, c'"') and take_json_string(arena, rest, tag, &name) and take_mark(rest, c":")):
            return 0
        if fields and position_of(arena, fields, &name) == ABSENT:
            if not skip_json(rest, 0):
                return 0
        elif take_json(arena, rest, tag, NULL, &item, depth + 1):
            put_item(arena, box, &name, item)
        else:
            return 0
        goes_on = take_mark(rest, c",")
        if not (goes_on or take_mark(rest, c"}")):
            return 0
    return 1


cdef int take_json_array(Arena arena, Span* rest, int tag, Value* out, int depth) except -1:
    cdef Box* box = arena.new_box(LIST, 4, out)
    cdef Value item
    cdef bint goes_on = not take_mark(rest, c"]")
    while goes_on:
        if not take_json(arena, rest, tag, NULL, &item, depth + 1):
            return 0
        arena.append(box, item)
        goes_on = take_mark(rest, c",")
        if not (goes_on or take_mark(rest, c"]")):
            return 0
    return 1


cdef int op_loads(Arena arena, Value** args, Value* out) except -1:
    cdef Value parsed
    if not is_text(args[0]):
        return 0
    cdef Span rest = span_in(args[0])
    if not take_json(arena, &rest, args[0].tag, NULL, &parsed, 0):
        return 0
    return not rest.size and set_value(out, parsed)
