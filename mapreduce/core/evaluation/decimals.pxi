# Decimals as values, and the operations on them.
#
# A DECIMAL has a coefficient of up to 18 digits, and is one that `str` writes with no exponent. Its size is
# twice its places, plus one if it has a minus sign, which a zero may. So an integer reads as a decimal too.
#
# Sums, products and quotients are known only where they are exact, and so set none of the context's flags.
# `quantize` sets the real context's flags at once. If the record falls back, Python sets them too.

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport take_if
from mapreduce.core.inline.cells cimport POWERS_OF_TEN, is_word, take_digits
from mapreduce.core.inline.python cimport product_overflows, sum_overflows
from mapreduce.core.inline.strings cimport ascii_span, ascii_text
from mapreduce.core.leaves.evaluator cimport ASCII, DECIMAL, INT, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, is_text, set_float, set_int, set_value, span_in,
)

from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal, Inexact, Rounded, getcontext


cdef enum:
    COEFFICIENT_DIGITS = 18
    DECIMAL_PLACES = 15
    NUMERAL_BYTES = 48  # enough for any number that `numeral_of` is given


cdef enum Rounding:
    HALF_EVEN = 1  # An arena has 0 until it has looked at the context.
    HALF_UP, TOWARDS_ZERO, AWAY_FROM_ZERO, ODD_ROUNDING


cdef inline int places_in(Value* number) noexcept:
    return number.size >> 1


cdef inline bint has_minus(Value* number) noexcept:
    return number.to.integer < 0 or number.size & 1


cdef inline int64_t ten_to(int power) noexcept:
    return <int64_t>POWERS_OF_TEN[power]


cdef inline bint are_decimals(Value* one, Value* other) noexcept:
    """Return whether one is a decimal, and the other is a decimal or an integer."""
    if one.tag == DECIMAL:
        return other.tag == DECIMAL or other.tag == INT
    return one.tag == INT and other.tag == DECIMAL


cdef inline int set_decimal(Value* out, int64_t coefficient, int places, bint is_zero_negative) noexcept:
    """Set `out` to a decimal and return 1, or return 0 if no value can hold it."""
    cdef int64_t limit = 1000 * ten_to(COEFFICIENT_DIGITS - 3)
    if not (0 <= places <= DECIMAL_PLACES and -limit < coefficient < limit):
        return 0
    if places > 6 and -ten_to(places - 6) < coefficient < ten_to(places - 6):  # It has an exponent as text.
        return 0
    out.tag, out.to.integer = DECIMAL, coefficient
    out.size = 2 * places + (coefficient < 0 or (coefficient == 0 and is_zero_negative))
    return 1


cdef inline bint align_decimals(Value* one, Value* other, int64_t* first, int64_t* second) noexcept:
    """Set the coefficients that two decimals have at the places of the longer. Return False on overflow."""
    cdef int places = max(places_in(one), places_in(other))
    if product_overflows(one.to.integer, ten_to(places - places_in(one)), first):
        return False
    return not product_overflows(other.to.integer, ten_to(places - places_in(other)), second)


cdef int parse_decimal(Span rest, Value* out) noexcept:
    cdef uint64_t digits = 0
    cdef bint is_negative = take_if(&rest, c"-")
    cdef size_t whole = take_digits(&rest, &digits)
    cdef size_t places = take_digits(&rest, &digits) if take_if(&rest, c".") else 0
    if rest.size or not 0 < whole + places <= COEFFICIENT_DIGITS:
        return 0
    return set_decimal(out, -<int64_t>digits if is_negative else <int64_t>digits, places, is_negative)


cdef inline Span numeral_of(
    uint64_t digits, int places, bint has_commas, uint8_t sign, uint8_t* room
) noexcept:
    """Write a number at the end of some room, with a point before its last `places` digits."""
    cdef size_t start = NUMERAL_BYTES
    cdef int place = -places  # It is 0 for the units.
    while digits or place <= 0:
        if (place == 0 and places) or (has_commas and place > 0 and place % 3 == 0):
            start -= 1
            room[start] = c"," if place else c"."
        start -= 1
        room[start], digits, place = c"0" + digits % 10, digits // 10, place + 1
    if sign:
        start -= 1
        room[start] = sign
    return Span(room + start, NUMERAL_BYTES - start)


cdef inline uint64_t magnitude_of(int64_t number) noexcept:
    return 0 - <uint64_t>number if number < 0 else number


cdef struct DecimalText:
    uint8_t bytes[NUMERAL_BYTES]


cdef Span decimal_span(Value* number, DecimalText* room) noexcept:
    """Write a decimal as `str` does, at the end of `room`, and return that text."""
    cdef uint8_t sign = c"-" if has_minus(number) else 0
    return numeral_of(magnitude_of(number.to.integer), places_in(number), False, sign, room.bytes)


cdef object decimal_object(Value* number):
    cdef DecimalText room
    return Decimal(ascii_text(decimal_span(number, &room)))


cdef int adopt_decimal(given, Value* out) except -1:
    """Set `out` to a Decimal. Return False for any other object."""
    if type(given) is not Decimal:
        return False
    text = str(given)
    return parse_decimal(ascii_span(text), out)


cdef inline int has_usual_context(Arena arena) except -1:
    """Return whether the context has room for any value, traps no rounding, and rounds to the nearest."""
    if not arena.rounding:
        look_at_context(arena)
    return arena.rounding != ODD_ROUNDING


cdef int look_at_context(Arena arena) except -1:
    context = getcontext()
    is_wide = context.prec >= COEFFICIENT_DIGITS and context.Emin < -99 and context.Emax > 99
    arena.rounding, arena.has_set_rounded, arena.has_set_inexact = ODD_ROUNDING, False, False
    if is_wide and not (context.clamp or context.traps[Inexact] or context.traps[Rounded]):
        if context.rounding == ROUND_HALF_EVEN:
            arena.rounding = HALF_EVEN
        elif context.rounding == ROUND_HALF_UP:
            arena.rounding = HALF_UP
    return 0


cdef int op_new_decimal(Arena arena, Value** args, Value* out) except -1:
    if is_text(args[0]):
        return parse_decimal(span_in(args[0]), out)
    if args[0].tag == INT:
        return set_decimal(out, args[0].to.integer, 0, False)
    return args[0].tag == DECIMAL and set_value(out, args[0][0])


cdef inline int add_decimals(Arena arena, Value* one, Value* other, int sign, Value* out) except -1:
    cdef int64_t first = 0, second = 0
    if not (are_decimals(one, other) and has_usual_context(arena)):
        return 0
    if not align_decimals(one, other, &first, &second):
        return 0
    if product_overflows(second, sign, &second) or sum_overflows(first, second, &first):
        return 0
    cdef bint is_second_negative = has_minus(other) != (sign < 0)
    cdef bint is_zero_negative = has_minus(one) and is_second_negative
    return set_decimal(out, first, max(places_in(one), places_in(other)), is_zero_negative)


cdef int op_add_decimals(Arena arena, Value** args, Value* out) except -1:
    return add_decimals(arena, args[0], args[1], 1, out)


cdef int op_subtract_decimals(Arena arena, Value** args, Value* out) except -1:
    return add_decimals(arena, args[0], args[1], -1, out)


cdef int op_multiply_decimals(Arena arena, Value** args, Value* out) except -1:
    cdef int64_t product = 0
    if not (are_decimals(args[0], args[1]) and has_usual_context(arena)):
        return 0
    if product_overflows(args[0].to.integer, args[1].to.integer, &product):
        return 0
    cdef int places = places_in(args[0]) + places_in(args[1])
    return set_decimal(out, product, places, has_minus(args[0]) != has_minus(args[1]))


cdef int op_divide_decimals(Arena arena, Value** args, Value* out) except -1:
    """Divide by a positive number, with as few more places as make the quotient exact."""
    if not (are_decimals(args[0], args[1]) and args[1].to.integer > 0 and has_usual_context(arena)):
        return 0
    cdef int64_t dividend = args[0].to.integer, divisor = args[1].to.integer
    cdef int places = places_in(args[0]) - places_in(args[1])
    while dividend % divisor:
        if product_overflows(dividend, 10, &dividend):
            return 0
        places += 1
    return set_decimal(out, dividend // divisor, places, has_minus(args[0]))


cdef int op_negate_decimal(Arena arena, Value** args, Value* out) except -1:
    if not (args[0].tag == DECIMAL and has_usual_context(arena)):
        return 0
    return set_decimal(out, -args[0].to.integer, places_in(args[0]), False)


cdef int op_abs_of_decimal(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == DECIMAL and has_minus(args[0]):
        return op_negate_decimal(arena, args, out)
    return args[0].tag == DECIMAL and has_usual_context(arena) and set_value(out, args[0][0])


cdef int set_rounded(Value* out, Value* number, int places, int rounding) noexcept:
    cdef int64_t size = magnitude_of(number.to.integer)
    cdef int64_t unit = 1, dropped = 0
    if places < places_in(number):
        unit = ten_to(places_in(number) - places)
        size, dropped = size // unit, size % unit
    elif product_overflows(size, ten_to(places - places_in(number)), &size):
        return 0
    if rounding == HALF_EVEN:
        size += 2 * dropped > unit or (2 * dropped == unit and size % 2 == 1)
    elif rounding == HALF_UP:
        size += 2 * dropped >= unit
    elif rounding == AWAY_FROM_ZERO:
        size += dropped > 0
    elif rounding != TOWARDS_ZERO:
        return 0
    return set_decimal(out, -size if has_minus(number) else size, places, has_minus(number))


cdef int set_quantized(Arena arena, Value* number, int places, int rounding, Value* out) except -1:
    """Do as `set_rounded` does, and set the context's flags."""
    cdef Value rounded
    if not set_rounded(&rounded, number, places, rounding):
        return 0
    if number.to.integer and places < places_in(number):
        if not arena.has_set_rounded:
            getcontext().flags[Rounded] = arena.has_set_rounded = True
        if not arena.has_set_inexact and number.to.integer % ten_to(places_in(number) - places):
            getcontext().flags[Inexact] = arena.has_set_inexact = True
    return set_value(out, rounded)


cdef inline int rounding_named(Value* name) noexcept:
    if not is_text(name):
        return ODD_ROUNDING
    if is_word(span_in(name), b"ROUND_HALF_UP"):
        return HALF_UP
    if is_word(span_in(name), b"ROUND_HALF_EVEN"):
        return HALF_EVEN
    if is_word(span_in(name), b"ROUND_DOWN"):
        return TOWARDS_ZERO
    return AWAY_FROM_ZERO if is_word(span_in(name), b"ROUND_UP") else ODD_ROUNDING


cdef int op_quantize(Arena arena, Value** args, Value* out) except -1:
    if not (args[0].tag == DECIMAL and args[1].tag == DECIMAL and has_usual_context(arena)):
        return 0
    cdef int rounding = rounding_named(args[2]) if args[2] else arena.rounding
    return set_quantized(arena, args[0], places_in(args[1]), rounding, out)


cdef int op_round_decimal(Arena arena, Value** args, Value* out) except -1:
    if not (args[0].tag == DECIMAL and args[1].tag == INT and 0 <= args[1].to.integer <= DECIMAL_PLACES):
        return 0
    return has_usual_context(arena) and set_quantized(arena, args[0], args[1].to.integer, arena.rounding, out)


cdef int op_str_of_decimal(Arena arena, Value** args, Value* out) except -1:
    cdef DecimalText room
    return args[0].tag == DECIMAL and arena.copy_text(decimal_span(args[0], &room), ASCII, out)


cdef int op_format_decimal(Arena arena, Value** args, Value* out) except -1:
    """Format with a specification such as `.2f`, which sets no flags."""
    cdef Value rounded
    cdef DecimalText room
    cdef uint64_t places = 0
    if not (args[0].tag == DECIMAL and is_text(args[1]) and has_usual_context(arena)):
        return 0
    cdef Span rest = span_in(args[1])
    if not (take_if(&rest, c".") and take_digits(&rest, &places) == 1 and is_word(rest, b"f")):
        return 0
    if not set_rounded(&rounded, args[0], places, arena.rounding):
        return 0
    return arena.copy_text(decimal_span(&rounded, &room), ASCII, out)


cdef int op_int_of_decimal(Arena arena, Value** args, Value* out) except -1:
    return args[0].tag == DECIMAL and set_int(out, args[0].to.integer // ten_to(places_in(args[0])))


cdef int set_float_of_decimal(Value* out, Value* number) noexcept:
    """Set `out` to the nearest float, if both terms of the quotient are exact, so that it is rounded once."""
    cdef double size = fabs(<double>number.to.integer), real = size / POWERS_OF_TEN[places_in(number)]
    return size < 1LL << 53 and set_float(out, -real if has_minus(number) else real)


cdef int op_float_of_decimal(Arena arena, Value** args, Value* out) except -1:
    return args[0].tag == DECIMAL and set_float_of_decimal(out, args[0])


define("Decimal", op_new_decimal, 1, 1)
define("add", op_add_decimals, 2, 2)
define("iadd", op_add_decimals, 2, 2)
define("sub", op_subtract_decimals, 2, 2)
define("mul", op_multiply_decimals, 2, 2)
define("truediv", op_divide_decimals, 2, 2)
define("neg", op_negate_decimal, 1, 1)
define("abs", op_abs_of_decimal, 1, 1)
define("round", op_round_decimal, 2, 2)
define("str", op_str_of_decimal, 1, 1)
define("format", op_format_decimal, 2, 2)
define("int", op_int_of_decimal, 1, 1)
define("float", op_float_of_decimal, 1, 1)
define(".quantize", op_quantize, 2, 3)
