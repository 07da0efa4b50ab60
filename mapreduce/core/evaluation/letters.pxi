# The operations that change a string's letters, or test their kinds. Where the rules of Unicode depend on a
# letter's neighbours, only ASCII is known.

from libc.stdint cimport uint64_t, uint8_t
from libc.string cimport memcpy, memset

from mapreduce.core.inline.buffers cimport word_at
from mapreduce.core.leaves.evaluator cimport ASCII, DICT, INT, NONE, TEXT, Box, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport character_at, is_ascii  # in characters.pxi
from mapreduce.core.leaves.evaluator cimport CaseChange, CharacterClass  # in classes.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport ABSENT, position_of  # in tables.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, int_value, is_text, set_bool, set_value, span_in, text_value,
)


cdef CaseChange LOWER_CASE = CaseChange(str.lower)
cdef CaseChange UPPER_CASE = CaseChange(str.upper)
cdef CaseChange FOLDED_CASE = CaseChange(str.casefold)
cdef CharacterClass LETTERS = CharacterClass(str.isalpha)
cdef CharacterClass DIGITS = CharacterClass(str.isdigit)
cdef CharacterClass DECIMAL_DIGITS = CharacterClass(str.isdecimal)
cdef CharacterClass NUMERALS = CharacterClass(str.isnumeric)
cdef CharacterClass LETTERS_AND_NUMERALS = CharacterClass(str.isalnum)
cdef CharacterClass SPACES = CharacterClass(str.isspace)


cdef inline bint is_letter(uint8_t byte) noexcept:
    return c"a" <= byte | 0x20 <= c"z"


cdef inline int change_case(Arena arena, Value* text, uint8_t first, CaseChange others, Value* out) except -1:
    """Change the case of the 26 letters from `first` on, and of those that are not ASCII."""
    if not is_text(text):
        return 0
    cdef Span source = span_in(text)
    cdef uint8_t* changed = <uint8_t*>arena.allocate(source.size)  # It is rounded up to whole words.
    cdef uint64_t word, low, letters, bits = 0
    cdef size_t at = 0
    while at < source.size:
        word = word_at(source, at)
        low, bits = word & 0x7F7F7F7F7F7F7F7FULL, bits | word
        # Each sum has a byte's top bit set if the byte has reached a bound.
        letters = low + 0x0101010101010101ULL * (0x80 - first)
        letters ^= low + 0x0101010101010101ULL * (0x80 - first - 26)
        word ^= (letters & ~word & 0x8080808080808080ULL) >> 2
        memcpy(changed + at, &word, 8)
        at += 8
    if not bits & 0x8080808080808080ULL:
        return set_value(out, text_value(Span(changed, source.size), ASCII))
    return others.apply(source, changed) and set_value(out, text_value(Span(changed, source.size), TEXT))


cdef int op_lower(Arena arena, Value** args, Value* out) except -1:
    return change_case(arena, args[0], c"A", LOWER_CASE, out)


cdef int op_upper(Arena arena, Value** args, Value* out) except -1:
    return change_case(arena, args[0], c"a", UPPER_CASE, out)


cdef int op_casefold(Arena arena, Value** args, Value* out) except -1:
    return change_case(arena, args[0], c"A", FOLDED_CASE, out)


cdef int capitalize(Arena arena, Value* text, bint each_word, Value* out) except -1:
    """Give a text in lower case, but for its first character, or the first letter of each word."""
    if not (is_text(text) and is_ascii(text)):
        return 0
    cdef uint8_t* changed = <uint8_t*>arena.allocate(text.size)
    cdef bint is_first = True
    cdef size_t at
    for at in range(text.size):
        changed[at] = text.to.text[at]
        if is_letter(changed[at]):
            changed[at] = changed[at] & 0xDF if is_first else changed[at] | 0x20
        is_first = each_word and not is_letter(changed[at])
    return set_value(out, text_value(Span(changed, text.size), ASCII))


cdef int op_capitalize(Arena arena, Value** args, Value* out) except -1:
    return capitalize(arena, args[0], False, out)


cdef int op_title(Arena arena, Value** args, Value* out) except -1:
    return capitalize(arena, args[0], True, out)


cdef int op_translate(Arena arena, Value** args, Value* out) except -1:
    """Translate a text by a small dict that removes characters, or replaces them with ASCII ones."""
    if not (is_text(args[0]) and args[1].tag == DICT and not args[1].to.box.default):
        return 0
    cdef Box* table = args[1].to.box
    cdef short[128] changes  # for ASCII: 0 for none, or what `change_in` gives
    cdef bint changes_others = False
    cdef size_t index
    if table.size > 256:
        return 0
    memset(changes, 0, sizeof(changes))
    for index in range(table.size):
        if table.items[index].tag != INT or not change_in(&table.values[index]):
            return 0
        if 0 <= table.items[index].to.integer < 0x80:
            changes[table.items[index].to.integer] = change_in(&table.values[index])
        else:
            changes_others = True
    cdef Span text = span_in(args[0])
    cdef uint8_t* made = <uint8_t*>arena.allocate(text.size)
    cdef size_t size = 0
    cdef int change = 0
    cdef Py_ssize_t position
    cdef Value code
    for index in range(text.size):
        if text.data[index] < 0x80:
            change = changes[text.data[index]]
        elif text.data[index] < 0xC0:  # The rest of a character stays only if its first byte has.
            change = -1 if change else 0
        else:
            code = int_value(character_at(text, index), INT)
            position = position_of(arena, table, &code) if changes_others else ABSENT
            change = 0 if position == ABSENT else change_in(&table.values[position])
        made[size] = change if change else text.data[index]
        size += change >= 0
    return set_value(out, text_value(Span(made, size), args[0].tag))


cdef inline int change_in(Value* replacement) noexcept:
    """Return the ASCII character for a value in a translation table, -1 for removal, or 0 for any other."""
    if replacement.tag == INT:
        return replacement.to.integer if 0 < replacement.to.integer < 0x80 else 0
    if is_text(replacement) and replacement.size < 2:
        return replacement.to.text[0] if replacement.size else -1
    return -1 if replacement.tag == NONE else 0


cdef int set_if_all(Value* text, CharacterClass members, Value* out) except -1:
    """Set whether a text has characters, and all are members of a class."""
    if not is_text(text):
        return 0
    return set_bool(out, text.size and members.skip(span_in(text), 0, text.size) == text.size)


cdef int op_isalpha(Arena arena, Value** args, Value* out) except -1:
    return set_if_all(args[0], LETTERS, out)


cdef int op_isdigit(Arena arena, Value** args, Value* out) except -1:
    return set_if_all(args[0], DIGITS, out)


cdef int op_isdecimal(Arena arena, Value** args, Value* out) except -1:
    return set_if_all(args[0], DECIMAL_DIGITS, out)


cdef int op_isnumeric(Arena arena, Value** args, Value* out) except -1:
    return set_if_all(args[0], NUMERALS, out)


cdef int op_isalnum(Arena arena, Value** args, Value* out) except -1:
    return set_if_all(args[0], LETTERS_AND_NUMERALS, out)


cdef int op_isspace(Arena arena, Value** args, Value* out) except -1:
    return set_if_all(args[0], SPACES, out)


cdef int op_isascii(Arena arena, Value** args, Value* out) except -1:
    return is_text(args[0]) and set_bool(out, is_ascii(args[0]))


cdef int set_if_in_case(Value* text, bint is_lower, Value* out) noexcept:
    """Set whether a text has letters, and all are in one case."""
    cdef bint has_letters = False
    cdef size_t at
    if not (is_text(text) and is_ascii(text)):
        return 0
    for at in range(text.size):
        if is_letter(text.to.text[at]):
            if (text.to.text[at] >= c"a") != is_lower:
                return set_bool(out, False)
            has_letters = True
    return set_bool(out, has_letters)


cdef int op_islower(Arena arena, Value** args, Value* out) except -1:
    return set_if_in_case(args[0], True, out)


cdef int op_isupper(Arena arena, Value** args, Value* out) except -1:
    return set_if_in_case(args[0], False, out)


define(".lower", op_lower, 1, 1)
define(".upper", op_upper, 1, 1)
define(".casefold", op_casefold, 1, 1)
define(".capitalize", op_capitalize, 1, 1)
define(".title", op_title, 1, 1)
define(".translate", op_translate, 2, 2)
define(".isalpha", op_isalpha, 1, 1)
define(".isdigit", op_isdigit, 1, 1)
define(".isdecimal", op_isdecimal, 1, 1)
define(".isnumeric", op_isnumeric, 1, 1)
define(".isalnum", op_isalnum, 1, 1)
define(".isspace", op_isspace, 1, 1)
define(".isascii", op_isascii, 1, 1)
define(".islower", op_islower, 1, 1)
define(".isupper", op_isupper, 1, 1)
