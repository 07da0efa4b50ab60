# The methods of patterns and of their matches.
#
# A MATCH has `size` items, which are its groups from 0 on: each a part of the text, or None. Before them lie
# the whole text and the matcher.

from libc.stdint cimport INT64_MAX, int64_t, uint32_t

from mapreduce.core.inline.buffers cimport equal, filled, find_byte, put, take_if
from mapreduce.core.inline.python cimport PyObject
from mapreduce.core.leaves.evaluator cimport DICT, INT, LIST, MATCH, NONE, OBJECT, TEXT, Box, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport length_of, part_of  # in characters.pxi
from mapreduce.core.leaves.evaluator cimport NOWHERE, Matcher, Search, matcher_of  # in matcher.pxi
from mapreduce.core.leaves.evaluator cimport ANY, count_of, define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, count_in, give_up, int_value, is_text, items_in, set_int, set_none, set_value, span_in, text_value,
    tuple_value,
)

from re import Pattern


cdef enum:
    WHOLE_TEXT = -1  # among a match's items
    ITS_MATCHER = -2


cdef enum Extent:  # of the text that a match must cover
    ANY_PART, A_PREFIX, THE_WHOLE


cdef inline Matcher matcher_for(Value* pattern, Value* text):
    """Return a pattern's matcher, or None if it has none or the operands are not a pattern and a text."""
    if not (pattern.tag == OBJECT and is_text(text) and type(<object>pattern.to.object) is Pattern):
        return None
    cdef Matcher matcher = <Matcher>matcher_of(<object>pattern.to.object)
    return matcher if matcher.steps.size() else None


cdef inline Value group_in(Search* search, Value* text, size_t group, int tag_if_absent) noexcept:
    """Return a group of the last match. One that took no part is None, or an empty text."""
    if group and search.marks[2 * group] == NOWHERE:
        return int_value(0, NONE) if tag_if_absent == NONE else part_of(text, 0, 0)
    return part_of(text, search.marks[2 * group], search.marks[2 * group + 1])


cdef int set_match(Arena arena, Matcher matcher, Search* search, Value* text, Value* out) except -1:
    cdef size_t group, count = matcher.names.size()
    cdef Value* items = arena.new_items(count + 2) + 2
    items[ITS_MATCHER].to.object, items[WHOLE_TEXT] = <PyObject*>matcher, text[0]
    for group in range(count):
        items[group] = group_in(search, text, group, NONE)
    out.tag, out.size, out.to.items = MATCH, count, items
    return 1


cdef int find_one(Arena arena, Value** args, Extent extent, Value* out) except -1:
    cdef Matcher matcher = matcher_for(args[0], args[1])
    cdef Search search
    if matcher is None:
        return 0
    matcher.begin(&search, args[1])
    search.least_end = args[1].size if extent == THE_WHOLE else 0
    if matcher.find_next(&search) if extent == ANY_PART else matcher.match_at(&search, 0):
        return set_match(arena, matcher, &search, args[1], out)
    return search.work_left >= 0 and set_none(out)


cdef int op_search(Arena arena, Value** args, Value* out) except -1:
    return find_one(arena, args, ANY_PART, out)


cdef int op_match(Arena arena, Value** args, Value* out) except -1:
    return find_one(arena, args, A_PREFIX, out)


cdef int op_fullmatch(Arena arena, Value** args, Value* out) except -1:
    return find_one(arena, args, THE_WHOLE, out)


cdef inline int find_all(Arena arena, Value** args, bint as_matches, Value* out) except -1:
    cdef Matcher matcher = matcher_for(args[0], args[1])
    cdef Search search
    cdef Value found, item
    if matcher is None:
        return 0
    matcher.begin(&search, args[1])
    cdef Box* box = arena.new_box(LIST, 16, &found)
    cdef size_t group, groups = matcher.names.size() - 1
    while matcher.find_next(&search):
        if as_matches:
            set_match(arena, matcher, &search, args[1], &item)
        elif groups < 2:
            item = group_in(&search, args[1], groups, TEXT)
        else:
            item = tuple_value(arena.new_items(groups), groups)
            for group in range(groups):
                item.to.items[group] = group_in(&search, args[1], group + 1, TEXT)
        arena.append(box, item)
    return search.work_left >= 0 and set_value(out, found)


cdef int op_findall(Arena arena, Value** args, Value* out) except -1:
    return find_all(arena, args, False, out)


cdef int op_matches(Arena arena, Value** args, Value* out) except -1:
    """Give a list of what `finditer` would."""
    return find_all(arena, args, True, out)


cdef inline int64_t most_matches(Value* limit) noexcept:
    """Return how many matches a `count` or `maxsplit` allows, or a negative number for one that is odd."""
    if limit and limit.tag != INT:
        return -1
    return limit.to.integer if limit and limit.to.integer else INT64_MAX


cdef int op_split_at_pattern(Arena arena, Value** args, Value* out) except -1:
    cdef Matcher matcher = matcher_for(args[0], args[1])
    cdef int64_t cuts_left = most_matches(args[2])
    cdef Search search
    cdef Value parts
    cdef size_t group, start = 0
    if matcher is None or cuts_left < 0:
        return 0
    matcher.begin(&search, args[1])
    cdef Box* box = arena.new_box(LIST, 16, &parts)
    while cuts_left and matcher.find_next(&search):
        arena.append(box, part_of(args[1], start, search.marks[0]))
        for group in range(1, matcher.names.size()):
            arena.append(box, group_in(&search, args[1], group, NONE))
        start, cuts_left = search.marks[1], cuts_left - 1
    arena.append(box, part_of(args[1], start, args[1].size))
    return search.work_left >= 0 and set_value(out, parts)


cdef inline Py_ssize_t group_named(Matcher matcher, Span name) noexcept:
    """Return the number of the group that has this name, or -1."""
    cdef size_t group
    for group in range(1, matcher.names.size() if name.size else 0):
        if equal(matcher.names[group], name):
            return group
    return -1


cdef Py_ssize_t take_reference(Matcher matcher, Span* rest) noexcept:
    """Take what follows a backslash in a template, and return the group that it stands for, or -1."""
    cdef Span name = Span(rest.data, min(rest.size, <size_t>1))
    cdef Py_ssize_t group, size = name.size
    if take_if(rest, c"g"):
        size = find_byte(rest[0], c">") if take_if(rest, c"<") else -1
        if size < 0:
            return -1
        name, size = Span(rest.data, size), size + 1
    elif rest.size and (rest.data[0] == c"0" or (rest.size > 1 and c"0" <= rest.data[1] <= c"9")):
        return -1  # It may be an octal escape.
    rest[0] = Span(rest.data + size, rest.size - size)
    if name.size == 1 and c"0" <= name.data[0] <= c"9":
        group = name.data[0] - c"0"
        return group if group < <Py_ssize_t>matcher.names.size() else -1
    return group_named(matcher, name) if size > 1 else -1


cdef int read_template(Arena arena, Matcher matcher, Span rest, Box* pieces) except -1:
    """List a template's texts and numbers of groups. Return False if it has any other escape."""
    cdef Py_ssize_t group, at = find_byte(rest, c"\\")
    while at >= 0:
        arena.append(pieces, text_value(Span(rest.data, at), TEXT))
        rest = Span(rest.data + at + 1, rest.size - at - 1)
        group = take_reference(matcher, &rest)
        if group < 0:
            return False
        arena.append(pieces, int_value(group, INT))
        at = find_byte(rest, c"\\")
    arena.append(pieces, text_value(rest, TEXT))
    return True


cdef int substitute(Arena arena, Value** args, Value* replaced, Value* count) except -1:
    """Set the two results of `subn`, and return 1. Return 0 if the case is not known."""
    cdef Value* text = args[2]
    cdef Matcher matcher = matcher_for(args[0], text)
    cdef int64_t found = 0, most = most_matches(args[3])
    cdef Search search
    cdef Value template, piece
    cdef size_t index, start = 0
    if matcher is None or most < 0 or not is_text(args[1]):
        return 0
    cdef Box* pieces = arena.new_box(LIST, 1, &template)
    if not read_template(arena, matcher, span_in(args[1]), pieces):
        return 0
    matcher.begin(&search, text)
    arena.scratch.size = 0
    while found < most and matcher.find_next(&search):
        put(&arena.scratch, Span(text.to.text + start, search.marks[0] - start))
        for index in range(pieces.size):
            piece = pieces.items[index]
            if piece.tag == INT:
                piece = group_in(&search, text, piece.to.integer, TEXT)
            put(&arena.scratch, span_in(&piece))
            if arena.scratch.size > arena.most_bytes:
                give_up()
        start, found = search.marks[1], found + 1
    if search.work_left < 0:
        return 0
    set_int(count, found)
    if not found:
        return set_value(replaced, text[0])
    put(&arena.scratch, Span(text.to.text + start, text.size - start))
    return arena.copy_text(filled(&arena.scratch), max(args[1].tag, text.tag), replaced)


cdef int op_substitute(Arena arena, Value** args, Value* out) except -1:
    cdef Value count
    return substitute(arena, args, out, &count)


cdef int op_subn(Arena arena, Value** args, Value* out) except -1:
    cdef Value* pair = arena.new_items(2)
    return substitute(arena, args, &pair[0], &pair[1]) and set_value(out, tuple_value(pair, 2))


cdef int op_replace_matches(Arena arena, Value** args, Value* out) except -1:
    """Given a text, a list of its matches and a list of texts, put each of those in its match's place."""
    cdef Value* match
    cdef Value* replacement
    cdef size_t index, start = 0
    cdef uint32_t tag = args[0].tag
    if not (is_text(args[0]) and args[1].tag == args[2].tag == LIST):
        return 0
    if count_in(args[1]) != count_in(args[2]):
        return 0
    arena.scratch.size = 0
    for index in range(count_in(args[1])):
        match, replacement = &items_in(args[1])[index], &items_in(args[2])[index]
        if not (match.tag == MATCH and match.to.items[WHOLE_TEXT].to.text == args[0].to.text):
            return 0
        if not is_text(replacement) or arena.scratch.size > arena.most_bytes:
            return 0
        put(&arena.scratch, Span(args[0].to.text + start, start_of(match, 0) - start))
        put(&arena.scratch, span_in(replacement))
        start, tag = start_of(match, 0) + match.to.items[0].size, max(tag, replacement.tag)
    put(&arena.scratch, Span(args[0].to.text + start, args[0].size - start))
    return arena.copy_text(filled(&arena.scratch), tag, out)


cdef inline size_t start_of(Value* match, size_t group) noexcept:
    """Return the byte at which a group begins that took part in a match."""
    return match.to.items[group].to.text - match.to.items[WHOLE_TEXT].to.text


cdef Py_ssize_t group_of(Value* match, Value* group) noexcept:
    """Return the number of a match's group, which may be absent or given by name, or -1."""
    if match.tag != MATCH:
        return -1
    if not group:
        return 0
    if is_text(group):
        return group_named(<Matcher>match.to.items[ITS_MATCHER].to.object, span_in(group))
    return group.to.integer if group.tag == INT and 0 <= group.to.integer < match.size else -1


cdef int op_group(Arena arena, Value** args, Value* out) except -1:
    cdef Py_ssize_t group = group_of(args[0], args[1])
    return group >= 0 and set_value(out, args[0].to.items[group])


cdef int op_several_groups(Arena arena, Value** args, Value* out) except -1:
    cdef size_t index, count = count_of(args) - 1
    cdef Value* groups = arena.new_items(count)
    cdef Py_ssize_t group
    for index in range(count):
        group = group_of(args[0], args[index + 1])
        if group < 0:
            return 0
        groups[index] = args[0].to.items[group]
    return set_value(out, tuple_value(groups, count))


cdef inline Value group_or(Value* match, size_t group, Value* default) noexcept:
    return default[0] if default and match.to.items[group].tag == NONE else match.to.items[group]


cdef int op_groups(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag != MATCH:
        return 0
    cdef size_t index, count = args[0].size - 1
    cdef Value* groups = arena.new_items(count)
    for index in range(count):
        groups[index] = group_or(args[0], index + 1, args[1])
    return set_value(out, tuple_value(groups, count))


cdef int op_groupdict(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag != MATCH:
        return 0
    cdef Matcher matcher = <Matcher>args[0].to.items[ITS_MATCHER].to.object
    cdef Value named
    cdef Box* box = arena.new_box(DICT, args[0].size, &named)
    cdef size_t group
    for group in range(args[0].size):
        if matcher.names[group].size:
            box.items[box.size] = text_value(matcher.names[group], TEXT)
            box.values[box.size] = group_or(args[0], group, args[1])
            box.size += 1
    return set_value(out, named)


cdef int op_span(Arena arena, Value** args, Value* out) except -1:
    cdef Py_ssize_t group = group_of(args[0], args[1]), start = -1, end = -1
    cdef Value before
    if group < 0:
        return 0
    if args[0].to.items[group].tag != NONE:
        before = part_of(&args[0].to.items[WHOLE_TEXT], 0, start_of(args[0], group))
        if before.tag == TEXT:  # A loop over the matches in a long text would take quadratic time.
            arena.spend(before.size)
        start = length_of(&before)
        end = start + length_of(&args[0].to.items[group])
    cdef Value* span = arena.new_items(2)
    span[0], span[1] = int_value(start, INT), int_value(end, INT)
    return set_value(out, tuple_value(span, 2))


cdef int op_start(Arena arena, Value** args, Value* out) except -1:
    return op_span(arena, args, out) and set_value(out, out.to.items[0])


cdef int op_end(Arena arena, Value** args, Value* out) except -1:
    return op_span(arena, args, out) and set_value(out, out.to.items[1])


define(".search", op_search, 2, 2)
define(".match", op_match, 2, 2)
define(".fullmatch", op_fullmatch, 2, 2)
define(".findall", op_findall, 2, 2)
define("matches", op_matches, 2, 2)
define(".split", op_split_at_pattern, 2, 3)
define(".sub", op_substitute, 3, 4)
define(".subn", op_subn, 3, 4)
define("replace_matches", op_replace_matches, 3, 3)
define("getitem", op_group, 2, 2)
define(".group", op_group, 1, 2)
define(".group", op_several_groups, 3, ANY)
define(".groups", op_groups, 1, 2)
define(".groupdict", op_groupdict, 1, 2)
define(".span", op_span, 1, 2)
define(".start", op_start, 1, 2)
define(".end", op_end, 1, 2)
