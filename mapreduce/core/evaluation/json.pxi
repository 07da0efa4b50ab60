# Parses JSON into values. As in the scanner, 0 is returned for anything that is not plainly right.

cimport cython
from libc.stdint cimport int64_t, uint64_t, uint8_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport equal, filled, find_byte, skip_blanks, take_if, word_at
from mapreduce.core.inline.cells cimport parse_integer, parse_real, take_digits
from mapreduce.core.inline.json cimport (
    skip_json, take_json_number, take_json_text, take_mark, take_word, unescape,
)
from mapreduce.core.leaves.evaluator cimport DICT, LIST, TEXT, UNSET, Box, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport borrow, text_object  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport ABSENT, add_key, position_of, put_item  # in tables.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_DEPTH, Arena, is_text, set_bool, set_float, set_int, set_none, set_value, span_in, text_value,
)

from sys import intern


cdef inline int take_json_string(Arena arena, Span* rest, int tag, Value* out) except -1:
    """Take a string whose opening quote is taken. `tag` is that of the text around it."""
    cdef Span text
    cdef bint has_escape = False
    if not take_json_text(rest, &text, &has_escape):
        return 0
    if has_escape:
        return unescape(text, &arena.scratch) and arena.copy_text(filled(&arena.scratch), TEXT, out)
    return set_value(out, text_value(text, tag))


cdef inline bint take_short_integer(Span* rest, int64_t* number) noexcept:
    """Take the commonest number in one pass: a positive integer that a comma or a brace ends."""
    cdef Span ahead = rest[0]
    cdef uint64_t digits = 0
    if not (0 < take_digits(&ahead, &digits) < 19 and rest.data[0] != c"0" and ahead.size):
        return False
    if ahead.data[0] != c"," and ahead.data[0] != c"}":
        return False
    rest[0], number[0] = ahead, digits
    return True


cdef inline int take_json(Arena arena, Span* rest, int tag, Value* out, int depth) except -1:
    """Take one value."""
    cdef Span text
    cdef int64_t number = 0
    cdef double real = 0
    if take_mark(rest, c'"'):
        return take_json_string(arena, rest, tag, out)
    if take_if(rest, c"{"):
        return depth < MAX_DEPTH // 2 and take_json_object(arena, rest, tag, out, depth)
    if take_if(rest, c"["):
        return depth < MAX_DEPTH // 2 and take_json_array(arena, rest, tag, out, depth)
    if <uint8_t>word_at(rest[0], 0) > c"9":
        if take_word(rest, b"null"):
            return set_none(out)
        if take_word(rest, b"true"):
            return set_bool(out, True)
        return take_word(rest, b"false") and set_bool(out, False)
    if take_short_integer(rest, &number):
        return set_int(out, number)
    if not take_json_number(rest, &text):
        return 0
    if parse_integer(text, &number):
        return set_int(out, number)
    cdef bint is_real = max(find_byte(text, c"."), find_byte(text, c"e"), find_byte(text, c"E")) >= 0
    return is_real and parse_real(text, &real) and set_float(out, real)


cdef int take_json_object(Arena arena, Span* rest, int tag, Value* out, int depth) except -1:
    cdef Box* box = arena.new_box(DICT, 8, out)
    cdef Value name, item
    cdef bint goes_on = not take_mark(rest, c"}")
    while goes_on:
        if not (take_mark(rest, c'"') and take_json_string(arena, rest, tag, &name)):
            return 0
        if not (take_mark(rest, c":") and take_json(arena, rest, tag, &item, depth + 1)):
            return 0
        put_item(arena, box, &name, item)
        goes_on = take_mark(rest, c",")
        if not (goes_on or take_mark(rest, c"}")):
            return 0
    return 1


cdef int take_json_array(Arena arena, Span* rest, int tag, Value* out, int depth) except -1:
    cdef Box* box = arena.new_box(LIST, 4, out)
    cdef Value item
    cdef bint goes_on = not take_mark(rest, c"]")
    while goes_on:
        if not take_json(arena, rest, tag, &item, depth + 1):
            return 0
        arena.append(box, item)
        goes_on = take_mark(rest, c",")
        if not (goes_on or take_mark(rest, c"]")):
            return 0
    return 1


cdef struct Member:  # of the objects that have one layout
    Span lead  # all that comes between the value before and its own, such as `, "name": `
    bint is_wanted


@cython.final
cdef class LineParser:
    """Parses lines of JSON. With `fields`, an object gets no others.

    Most lines have the layout of the one before: the same names, in the same order and spelling. Such a
    line's names are only compared with those bytes, and its dict shares their values.
    """

    cdef Arena arena
    cdef dict fields  # each name by itself, or None
    cdef vector[Member] members
    cdef Value names  # a dict that has the wanted names of the layout, unless there is no layout

    def __cinit__(self, Arena arena not None, fields):
        self.arena, self.fields = arena, None if fields is None else {name: intern(name) for name in fields}

    cdef int parse(self, Value* line, Value* out) except -1:
        cdef Span rest = span_in(line)
        if self.names.tag == DICT and self.parse_by_layout(line, out):
            return 1
        if self.learn_layout(line):
            return self.parse_by_layout(line, out)
        if not take_json(self.arena, &rest, line.tag, out, 0):
            return 0
        skip_blanks(&rest)
        return not rest.size

    cdef inline int parse_by_layout(self, Value* line, Value* out) except -1:
        cdef Span rest = span_in(line)
        cdef Member member
        cdef Box* box = self.arena.new_box(DICT, 0, out)
        box.items, box.values = self.names.to.box.items, self.arena.new_items(self.names.to.box.size)
        for member in self.members:
            if rest.size < member.lead.size or not equal(Span(rest.data, member.lead.size), member.lead):
                return 0
            rest = Span(rest.data + member.lead.size, rest.size - member.lead.size)
            if not member.is_wanted:
                if not skip_json(&rest, 0):
                    return 0
            elif take_json(self.arena, &rest, line.tag, &box.values[box.size], 1):
                box.size += 1
            else:
                return 0
        return ends_object(rest)

    cdef int learn_layout(self, Value* line) except -1:
        """Take a line's layout for the next. Return False unless it is an object with no name twice."""
        cdef Span lead, rest = span_in(line)
        cdef Value name, names
        cdef Box* box = self.arena.new_box(DICT, 8, &names)
        cdef bint is_wanted
        self.members.clear()
        self.names.tag = UNSET
        while not (self.members.size() and ends_object(rest)):
            lead = rest
            if not (take_mark(&rest, c"," if self.members.size() else c"{") and take_mark(&rest, c'"')):
                return False
            if not (take_json_string(self.arena, &rest, line.tag, &name) and take_mark(&rest, c":")):
                return False
            skip_blanks(&rest)
            is_wanted = self.is_wanted(&name)
            self.members.push_back(Member(Span(lead.data, lead.size - rest.size), is_wanted))
            if not skip_json(&rest, 0) or (is_wanted and position_of(self.arena, box, &name) != ABSENT):
                return False
            if is_wanted:
                add_key(self.arena, box, &name, name)
        self.names = names
        return True

    cdef int is_wanted(self, Value* name) except -1:
        """Return whether a field is wanted, and if so put the text that programs have in its name's place."""
        if self.fields is None:
            return True
        known = self.fields.get(text_object(name))
        if known is not None:
            borrow(self.arena, known, name)
        return known is not None


cdef inline bint ends_object(Span rest) noexcept:
    if not take_mark(&rest, c"}"):
        return False
    skip_blanks(&rest)
    return not rest.size


cdef int op_loads(Arena arena, Value** args, Value* out) except -1:
    cdef Value parsed
    if not is_text(args[0]):
        return 0
    cdef Span rest = span_in(args[0])
    if not take_json(arena, &rest, args[0].tag, &parsed, 0):
        return 0
    return not rest.size and set_value(out, parsed)


define("loads", op_loads, 1, 1)
