# The operations that show a value as a string: `str`, `format`, `%` and the methods that pad.

from libc.math cimport fabs, floor, nearbyint
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from mapreduce.core.inline.buffers cimport filled, find_byte, put, put_byte, take_if
from mapreduce.core.inline.cells cimport POWERS_OF_TEN, take_digits
from mapreduce.core.leaves.evaluator cimport ASCII, FLOAT, INT, TEXT, TUPLE, Value
from mapreduce.core.native cimport Buffer, Span
from mapreduce.core.leaves.evaluator cimport byte_of, length_of  # in characters.pxi
from mapreduce.core.leaves.evaluator cimport fits_a_float, real_in  # in comparing.pxi
from mapreduce.core.leaves.evaluator cimport NUMERAL_BYTES, magnitude_of, numeral_of  # in decimals.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, give_up, is_text, set_value, span_in, text_value,
)


cdef extern from "<math.h>":
    bint signbit(double number)


cdef enum:
    MAX_PLACES = 15  # after the point
    MAX_PADDED_WIDTH = 1000
    MAX_AMOUNT_DIGITS = 4  # of a width or a precision in a spec


cdef struct Spec:  # how to show a value. A part that was not given is 0, or for the precision -1.
    uint8_t fill, align, sign, kind
    bint has_commas
    int width, precision


cdef int show_float(Arena arena, double number, Value* out) except -1:
    """Do as `str` does for a float that needs no exponent and at most 15 digits.

    No two numerals that short stand for the same float, so the first that gives it back is Python's.
    """
    cdef uint8_t[NUMERAL_BYTES] room
    cdef double digits, size = fabs(number), scale = 10
    cdef int places = 1
    while (size >= 1e-4 or size == 0) and size * scale < 1e15:
        digits = nearbyint(size * scale)
        if digits / scale == size:
            return arena.copy_text(
                numeral_of(<uint64_t>digits, places, False, c"-" if signbit(number) else 0, room), ASCII, out
            )
        scale, places = scale * 10, places + 1
    return 0


cdef int op_str(Arena arena, Value** args, Value* out) except -1:
    cdef uint8_t[NUMERAL_BYTES] room
    if is_text(args[0]):
        return set_value(out, args[0][0])
    if args[0].tag != INT:
        return args[0].tag == FLOAT and show_float(arena, args[0].to.real, out)
    cdef int64_t number = args[0].to.integer
    cdef Span numeral = numeral_of(magnitude_of(number), 0, False, c"-" if number < 0 else 0, room)
    return arena.copy_text(numeral, ASCII, out)


cdef int pad(Arena arena, Value text, Spec* spec, Value* out) except -1:
    """Give a text at the spec's width. The alignment `=` puts the fill after any sign."""
    cdef Py_ssize_t missing = spec.width - <Py_ssize_t>length_of(&text)
    if missing <= 0:
        return set_value(out, text)
    cdef uint8_t first = text.to.text[0] if text.size else 0
    cdef size_t sign = spec.align == c"=" and (first == c"-" or first == c"+")  # its number of bytes
    cdef size_t before = missing
    if spec.align == c"<" or spec.align == c"^":
        before = missing // 2 if spec.align == c"^" else 0
    cdef uint8_t* padded = <uint8_t*>arena.allocate(text.size + missing)
    memset(padded, spec.fill, text.size + missing)
    if text.size:
        memcpy(padded, text.to.text, sign)
        memcpy(padded + sign + before, text.to.text + sign, text.size - sign)
    return set_value(out, text_value(Span(padded, text.size + missing), text.tag))


cdef int show_number(Arena arena, Value* number, Spec* spec, Value* out) except -1:
    """Show an integer as it is, or any number with a fixed number of places. Do not pad it."""
    cdef uint8_t[NUMERAL_BYTES] room
    cdef uint64_t digits
    cdef int places = 0
    cdef bint is_negative
    cdef double scaled
    if spec.kind == c"f" or spec.kind == c"%":
        places = 6 if spec.precision < 0 else spec.precision
        if places > MAX_PLACES or not fits_a_float(number):
            return 0
        scaled = fabs(real_in(number)) * 100 if spec.kind == c"%" else fabs(real_in(number))
        scaled *= POWERS_OF_TEN[places]
        # Rounding the product cannot carry it past a half, but may land on one, which hides its side.
        if not scaled < 1e15 or scaled == floor(scaled) + 0.5:
            return 0
        digits, is_negative = <uint64_t>nearbyint(scaled), signbit(real_in(number))
    elif number.tag == INT and (spec.kind == c"d" or not spec.kind) and spec.precision < 0:
        digits, is_negative = magnitude_of(number.to.integer), number.to.integer < 0
    else:
        return 0
    cdef Span numeral = numeral_of(digits, places, spec.has_commas, c"-" if is_negative else spec.sign, room)
    cdef Buffer shown = Buffer(<uint8_t*>arena.allocate(numeral.size + 1), 0, numeral.size + 1)
    put(&shown, numeral)
    if spec.kind == c"%":
        put_byte(&shown, c"%")
    return set_value(out, text_value(filled(&shown), ASCII))


cdef int show(Arena arena, Value* value, Spec* spec, Value* out) except -1:
    """Show a text or a number as `format` would, and return 1. Return 0 if the case is not known."""
    cdef Value shown = value[0]
    if is_text(value):
        if spec.sign or spec.has_commas or spec.align == c"=" or (spec.kind and spec.kind != c"s"):
            return 0
        if spec.precision >= 0:
            shown.size = min(byte_of(value, spec.precision), <size_t>value.size)
    elif value.tag != INT and value.tag != FLOAT:
        return 0
    elif (spec.has_commas and spec.align == c"=") or not show_number(arena, value, spec, &shown):
        return 0
    if not spec.align:
        spec.align = c"<" if is_text(value) else c">"
    return pad(arena, shown, spec, out)


cdef bint take_spec(Span* rest, Spec* spec) noexcept:
    """Take what `format` and `%` have in common: all from the sign on.

    Return False if it is malformed, or if its width or precision is huge.
    """
    cdef uint64_t width = 0, precision = 0
    spec.sign = c"+" if take_if(rest, c"+") else 0
    if take_if(rest, c"0"):
        if spec.align:
            return False
        spec.fill, spec.align = c"0", c"="
    if take_digits(rest, &width) > MAX_AMOUNT_DIGITS:
        return False
    spec.width, spec.precision, spec.kind = width, -1, 0
    spec.has_commas = take_if(rest, c",")
    if take_if(rest, c"."):
        if not 0 < take_digits(rest, &precision) <= MAX_AMOUNT_DIGITS:
            return False
        spec.precision = precision
    if rest.size and rest.data[0]:
        spec.kind, rest[0] = rest.data[0], Span(rest.data + 1, rest.size - 1)
    return True


cdef inline bint is_alignment(uint8_t byte) noexcept:
    return byte == c"<" or byte == c">" or byte == c"^" or byte == c"="


cdef int op_format(Arena arena, Value** args, Value* out) except -1:
    if not is_text(args[1]):
        return 0
    if not args[1].size:
        return op_str(arena, args, out)
    cdef Span rest = span_in(args[1])
    cdef Spec spec
    spec.fill, spec.align = c" ", 0
    if rest.size > 1 and is_alignment(rest.data[1]):
        spec.fill, rest = rest.data[0], Span(rest.data + 1, rest.size - 1)
    if is_alignment(rest.data[0]):
        spec.align, rest = rest.data[0], Span(rest.data + 1, rest.size - 1)
    return take_spec(&rest, &spec) and not rest.size and show(arena, args[0], &spec, out)


cdef int show_by_percent(Arena arena, Span* rest, Value* value, Value* out) except -1:
    """Take what follows a `%`, and show a value in that way. Return 0 if the case is not known."""
    cdef Spec spec
    cdef Value shown = value[0]
    spec.fill, spec.align = c" ", c"<" if take_if(rest, c"-") else 0
    if not take_spec(rest, &spec) or spec.has_commas or spec.kind not in (c"s", c"d", c"f"):
        return 0
    if spec.kind == c"s" and not op_str(arena, &value, &shown):
        return 0
    if not spec.align:
        spec.align = c">"
    return show(arena, &shown, &spec, out)


cdef int op_interpolate(Arena arena, Value** args, Value* out) except -1:
    """Do `%` on a text, with one value or a tuple of them."""
    if not is_text(args[0]) or (args[1].tag > TEXT and args[1].tag != TUPLE):
        return 0
    cdef Value* values = args[1].to.items if args[1].tag == TUPLE else args[1]
    cdef size_t used = 0, count = args[1].size if args[1].tag == TUPLE else 1
    cdef Span rest = span_in(args[0])
    cdef uint32_t tag = args[0].tag
    cdef Value shown
    cdef Py_ssize_t at = find_byte(rest, c"%")
    arena.scratch.size = 0
    while at >= 0:
        put(&arena.scratch, Span(rest.data, at))
        rest = Span(rest.data + at + 1, rest.size - at - 1)
        if take_if(&rest, c"%"):
            put_byte(&arena.scratch, c"%")
        elif used < count and show_by_percent(arena, &rest, &values[used], &shown):
            put(&arena.scratch, span_in(&shown))
            used, tag = used + 1, max(tag, shown.tag)
        else:
            return 0
        if arena.scratch.size > arena.most_bytes:
            give_up()
        at = find_byte(rest, c"%")
    put(&arena.scratch, rest)
    return used == count and arena.copy_text(filled(&arena.scratch), tag, out)


cdef int justify(Arena arena, Value** args, uint8_t align, uint8_t fill, Value* out) except -1:
    cdef Spec spec
    if not (is_text(args[0]) and args[1].tag == INT and 0 <= args[1].to.integer < MAX_PADDED_WIDTH):
        return 0
    if args[2] and not (is_text(args[2]) and args[2].size == 1):
        return 0
    spec.align, spec.fill, spec.width = align, args[2].to.text[0] if args[2] else fill, args[1].to.integer
    return pad(arena, args[0][0], &spec, out)


cdef int op_ljust(Arena arena, Value** args, Value* out) except -1:
    return justify(arena, args, c"<", c" ", out)


cdef int op_rjust(Arena arena, Value** args, Value* out) except -1:
    return justify(arena, args, c">", c" ", out)


cdef int op_zfill(Arena arena, Value** args, Value* out) except -1:
    return justify(arena, args, c"=", c"0", out)


define("str", op_str, 1, 1)
define("format", op_format, 2, 2)
define("mod", op_interpolate, 2, 2)
define(".ljust", op_ljust, 2, 3)
define(".rjust", op_rjust, 2, 3)
define(".zfill", op_zfill, 2, 2)
