# The operations that cut a string into parts. Each part points into the string.

from libc.stdint cimport uint32_t, uint64_t

from mapreduce.core.inline.buffers cimport bytes_below, bytes_equal, word_at
from mapreduce.core.inline.python cimport lowest_bit
from mapreduce.core.leaves.evaluator cimport INT, LIST, NONE, Box, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport (  # in characters.pxi
    after_character, character_at, find_last_part, find_part, is_space_at, part_of,
)
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport are_texts  # in strings.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, is_text, set_int, set_value, span_in, tuple_value,
)


cdef extern from "Python.h":
    bint Py_UNICODE_ISLINEBREAK(Py_UCS4 char)


cdef inline size_t next_space(Span text, size_t at) noexcept:
    """Return the first byte from `at` on at which a space begins, or the text's size."""
    cdef uint64_t word, marks
    while at < text.size:
        word = word_at(text, at)
        marks = bytes_below(word, 0x21) | word & 0x8080808080808080ULL  # Only these can begin a space.
        if not marks:
            at += 8
            continue
        at += lowest_bit(marks) >> 3
        if at >= text.size or text.data[at] == c" " or is_space_at(text, at):
            break
        at = after_character(text, at)
    return min(at, text.size)


cdef inline size_t next_word(Span text, size_t at) noexcept:
    """Return the first byte from `at` on at which no space begins, or the text's size."""
    while at < text.size and not c" " < text.data[at] < 0x80:
        if text.data[at] == c" ":
            at += 1
        elif is_space_at(text, at):
            at = after_character(text, at)
        else:
            break
    return at


cdef int op_split(Arena arena, Value** args, Value* out) except -1:
    cdef Value* separator = args[1] if args[1] and args[1].tag != NONE else NULL
    cdef Value* limit = args[2] if args[1] else NULL
    if not is_text(args[0]) or (limit and limit.tag != INT):
        return 0
    if separator and not (is_text(separator) and separator.size):
        return 0
    cdef Value parts
    cdef Box* box = arena.new_box(LIST, min(args[0].size // 4 + 2, <uint32_t>4096), &parts)
    cdef uint64_t most_cuts = limit.to.integer if limit else -1  # A negative limit becomes a huge one.
    if separator:
        split_at(arena, args[0], span_in(separator), most_cuts, box)
    else:
        split_words(arena, args[0], most_cuts, box)
    return set_value(out, parts)


cdef inline int split_words(Arena arena, Value* whole, uint64_t most_cuts, Box* words) except -1:
    cdef Span text = span_in(whole)
    cdef size_t stop, start = next_word(text, 0)
    while start < text.size:
        stop = text.size if words.size == most_cuts else next_space(text, start)
        arena.append(words, part_of(whole, start, stop))
        start = next_word(text, stop)
    return 0


cdef inline int split_at(Arena arena, Value* whole, Span separator, uint64_t most_cuts, Box* parts) except -1:
    cdef Py_ssize_t stop, start = 0
    while parts.size != most_cuts:
        stop = find_part(span_in(whole), separator, start)
        if stop < 0:
            break
        arena.append(parts, part_of(whole, start, stop))
        start = stop + separator.size
    return arena.append(parts, part_of(whole, start, whole.size))


cdef int op_count_words(Arena arena, Value** args, Value* out) except -1:
    """Give `len(text.split())`."""
    if not is_text(args[0]):
        return 0
    cdef Span text = span_in(args[0])
    cdef size_t count = 0, at = 0
    cdef uint64_t word, spaces, starts
    cdef bint is_space, is_after_space = True
    while at < text.size:
        word = word_at(text, at)
        if bytes_below(word, 0x20) | word & 0x8080808080808080ULL:  # It may have another space, or the end.
            is_space = is_space_at(text, at)
            count += is_after_space and not is_space
            at, is_after_space = after_character(text, at), is_space
        else:
            spaces = bytes_equal(word, c" ") >> 7
            starts = (spaces << 8 | is_after_space) & ~spaces
            count += starts * 0x0101010101010101ULL >> 56  # The product adds up the bytes.
            at, is_after_space = at + 8, spaces >> 56
    return set_int(out, count)


cdef int op_rsplit(Arena arena, Value** args, Value* out) except -1:
    """Cut a text at its last separator. Any other limit is rare."""
    if not (are_texts(args) and args[1].size and args[2].tag == INT and args[2].to.integer == 1):
        return 0
    cdef Py_ssize_t at = find_last_part(span_in(args[0]), span_in(args[1]))
    cdef Value parts
    cdef Box* box = arena.new_box(LIST, 2, &parts)
    if at >= 0:
        arena.append(box, part_of(args[0], 0, at))
    arena.append(box, part_of(args[0], at + args[1].size if at >= 0 else 0, args[0].size))
    return set_value(out, parts)


cdef inline size_t next_line_break(Span text, size_t at) noexcept:
    """Return the first byte from `at` on at which a line break begins, or the text's size."""
    cdef uint64_t word, marks
    while at < text.size:
        word = word_at(text, at)
        marks = bytes_below(word, 0x20) | word & 0x8080808080808080ULL  # Only these can begin a break.
        if not marks:
            at += 8
            continue
        at += lowest_bit(marks) >> 3
        if at >= text.size or Py_UNICODE_ISLINEBREAK(character_at(text, at)):
            break
        at = after_character(text, at)
    return min(at, text.size)


cdef int op_splitlines(Arena arena, Value** args, Value* out) except -1:
    if not is_text(args[0]):
        return 0
    cdef Span text = span_in(args[0])
    cdef Value lines
    cdef Box* box = arena.new_box(LIST, 8, &lines)
    cdef size_t stop, start = 0
    while start < text.size:
        stop = next_line_break(text, start)
        arena.append(box, part_of(args[0], start, stop))
        start = after_character(text, stop)
        start += start < text.size and text.data[stop] == c"\r" and text.data[start] == c"\n"
    return set_value(out, lines)


cdef inline int cut_in_three(Arena arena, Value* text, size_t start, size_t stop, Value* out) except -1:
    cdef Value* parts = arena.new_items(3)
    parts[0] = part_of(text, 0, start)
    parts[1] = part_of(text, start, stop)
    parts[2] = part_of(text, stop, text.size)
    return set_value(out, tuple_value(parts, 3))


cdef int op_partition(Arena arena, Value** args, Value* out) except -1:
    if not (are_texts(args) and args[1].size):
        return 0
    cdef Py_ssize_t at = find_part(span_in(args[0]), span_in(args[1]), 0)
    if at < 0:
        return cut_in_three(arena, args[0], args[0].size, args[0].size, out)
    return cut_in_three(arena, args[0], at, at + args[1].size, out)


cdef int op_rpartition(Arena arena, Value** args, Value* out) except -1:
    if not (are_texts(args) and args[1].size):
        return 0
    cdef Py_ssize_t at = find_last_part(span_in(args[0]), span_in(args[1]))
    if at < 0:
        return cut_in_three(arena, args[0], 0, 0, out)
    return cut_in_three(arena, args[0], at, at + args[1].size, out)


define(".split", op_split, 1, 3)
define("count_words", op_count_words, 1, 1)
define(".rsplit", op_rsplit, 3, 3)
define(".splitlines", op_splitlines, 1, 1)
define(".partition", op_partition, 2, 2)
define(".rpartition", op_rpartition, 2, 2)
