# The operations of regular expressions.

cimport cython
from libc.stdint cimport uint32_t, uint8_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport filled, find_byte, put
from mapreduce.core.leaves.evaluator cimport FOREIGN, LIST, Box, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport after_character, character_at, part_of  # in characters.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport Arena, give_up, is_text, set_value, span_in  # in values.pxi


@cython.final
cdef class CharacterClass:
    """Knows which characters a pattern matches, by asking it once about each."""

    cdef object matches
    cdef uint8_t[128] ascii
    cdef vector[uint8_t] others  # for each code: 0 until it is known, and then 1 more than whether it matches

    def __cinit__(self, matches):
        self.matches = matches
        for code in range(128):
            self.ascii[code] = bool(matches(chr(code)))

    cdef inline Py_ssize_t skip(self, Span text, size_t at, bint members) except -1:
        """Pass over members of the class, or over other characters, and return the byte that follows."""
        while at < text.size:
            if text.data[at] < 0x80:
                if self.ascii[text.data[at]] != members:
                    break
                at += 1
            elif self.has(character_at(text, at)) == members:
                at = after_character(text, at)
            else:
                break
        return at

    cdef int has(self, uint32_t code) except -1:
        if code >= self.others.size():
            self.others.resize(code + 1)
        if not self.others[code]:
            self.others[code] = 1 + <bint>bool(self.matches(chr(code)))
        return self.others[code] - 1


cdef int op_find_runs(Arena arena, Value** args, Value* out) except -1:
    """Give each longest run of a class's characters in a text, as `findall` would."""
    if not is_text(args[1]):
        return 0
    cdef CharacterClass members = class_in(args[0])
    cdef Span text = span_in(args[1])
    cdef Value runs
    cdef Box* box = arena.new_box(LIST, 16, &runs)
    cdef size_t stop, start = members.skip(text, 0, False)
    while start < text.size:
        stop = members.skip(text, start, True)
        arena.append(box, part_of(args[1], start, stop))
        start = members.skip(text, stop, False)
    return set_value(out, runs)


cdef int op_replace_runs(Arena arena, Value** args, Value* out) except -1:
    """Replace each longest run of a class's characters with a text that has no escapes, as `sub` would."""
    if not (is_text(args[1]) and is_text(args[2])) or find_byte(span_in(args[1]), c"\\") >= 0:
        return 0
    cdef CharacterClass members = class_in(args[0])
    cdef Span text = span_in(args[2])
    cdef size_t stop, start = 0
    arena.scratch.size = 0
    while True:
        stop = members.skip(text, start, False)
        put(&arena.scratch, Span(text.data + start, stop - start))
        if stop == text.size:
            return arena.copy_text(filled(&arena.scratch), max(args[1].tag, args[2].tag), out)
        put(&arena.scratch, span_in(args[1]))
        start = members.skip(text, stop, True)


cdef inline CharacterClass class_in(Value* value):
    if value.tag != FOREIGN:
        give_up()
    return <CharacterClass?>value.to.object


define("find_runs", op_find_runs, 2, 2)
define("replace_runs", op_replace_runs, 3, 3)
