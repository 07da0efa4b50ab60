# The operations on numbers. An integer that needs more than 64 bits is left to CPython.

from libc.math cimport (
    M_PI, ceil, copysign, cos, exp, fabs, floor, fma, fmod, isfinite, isnan, isnormal, log, log10, log2,
    nearbyint, pow, sin, sqrt,
)
from libc.stdint cimport INT64_MIN, int64_t

from mapreduce.core.inline.cells cimport POWERS_OF_TEN, parse_integer, parse_real
from mapreduce.core.inline.python cimport (
    PY_VERSION_HEX, difference_overflows, product_overflows, sum_overflows,
)
from mapreduce.core.leaves.evaluator cimport DATE, DECIMAL, FLOAT, INT, Value
from mapreduce.core.leaves.evaluator cimport floor_quotient  # in calendar.pxi
from mapreduce.core.leaves.evaluator cimport fits_a_float, real_in  # in comparing.pxi
from mapreduce.core.leaves.evaluator cimport op_add_decimals  # in decimals.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport op_add_times  # in times.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, count_in, int_value, is_integer, is_number, is_sequence, is_text, items_in, set_bool, set_float,
    set_int, set_value, span_in, tuple_value,
)


cdef extern from *:
    """
    #ifdef __GLIBC__
    #define HAS_CLOSE_POW 1
    #else
    #define HAS_CLOSE_POW 0
    #endif
    """
    const bint HAS_CLOSE_POW  # The error of `pow` is below 0.55 of the last place.


cdef inline bint are_integers(Value** args) noexcept:
    return is_integer(args[0]) and is_integer(args[1])


cdef inline bint are_numbers(Value** args) noexcept:
    return is_number(args[0]) and is_number(args[1])


cdef inline int add_numbers(Value** args, Value* out) noexcept:
    cdef int64_t result = 0
    if are_integers(args):
        return not sum_overflows(args[0].to.integer, args[1].to.integer, &result) and set_int(out, result)
    return set_float(out, real_in(args[0]) + real_in(args[1]))


cdef int op_sub(Arena arena, Value** args, Value* out) except -1:
    cdef int64_t result = 0
    if not are_integers(args):
        return are_numbers(args) and set_float(out, real_in(args[0]) - real_in(args[1]))
    return not difference_overflows(args[0].to.integer, args[1].to.integer, &result) and set_int(out, result)


cdef int op_mul(Arena arena, Value** args, Value* out) except -1:
    cdef int64_t result = 0
    if not are_integers(args):
        return are_numbers(args) and set_float(out, real_in(args[0]) * real_in(args[1]))
    return not product_overflows(args[0].to.integer, args[1].to.integer, &result) and set_int(out, result)


cdef int op_truediv(Arena arena, Value** args, Value* out) except -1:
    if not (are_numbers(args) and fits_a_float(args[0]) and fits_a_float(args[1])) or real_in(args[1]) == 0:
        return 0
    return set_float(out, real_in(args[0]) / real_in(args[1]))


cdef inline bint can_divide_floats(Value** args) noexcept:
    """Return whether two numbers are finite, and the second is positive."""
    return are_numbers(args) and isfinite(real_in(args[0]) + real_in(args[1])) and real_in(args[1]) > 0


cdef int set_floor_quotient(Value* out, double dividend, double divisor) noexcept:
    """Do `//` for floats, in the steps that CPython takes."""
    cdef double remainder = fmod(dividend, divisor)
    cdef double quotient = (dividend - remainder) / divisor - (remainder < 0)
    if quotient == 0:
        return set_float(out, copysign(0, dividend))
    return isfinite(quotient) and set_float(out, floor(quotient) + (quotient - floor(quotient) > 0.5))


cdef int op_floordiv(Arena arena, Value** args, Value* out) except -1:
    if not are_integers(args):
        return can_divide_floats(args) and set_floor_quotient(out, real_in(args[0]), real_in(args[1]))
    if args[1].to.integer <= 0:
        return 0
    return set_int(out, floor_quotient(args[0].to.integer, args[1].to.integer))


cdef int op_mod(Arena arena, Value** args, Value* out) except -1:
    cdef double real
    if not are_integers(args):
        if not can_divide_floats(args):
            return 0
        real = fmod(real_in(args[0]), real_in(args[1]))
        return set_float(out, real + real_in(args[1]) if real < 0 else fabs(real))
    if args[1].to.integer <= 0:
        return 0
    cdef int64_t remainder = args[0].to.integer % args[1].to.integer  # In C it has the dividend's sign.
    return set_int(out, remainder + args[1].to.integer if remainder < 0 else remainder)


cdef int op_divmod(Arena arena, Value** args, Value* out) except -1:
    cdef Value* pair = arena.new_items(2)
    if not (op_floordiv(arena, args, &pair[0]) and op_mod(arena, args, &pair[1])):
        return 0
    return set_value(out, tuple_value(pair, 2))


cdef inline int set_square(Value* out, double real) noexcept:
    """Set what `pow` gives for a square. Return 0 if that is so near a tie that `pow` may round otherwise."""
    cdef double square = real * real
    if not (HAS_CLOSE_POW and 1e-200 < square < 1e200):
        return 0
    return square + fma(real, real, -square) * 1.125 == square and set_float(out, square)


cdef int op_pow(Arena arena, Value** args, Value* out) except -1:
    cdef int64_t result = 1
    cdef double real
    if args[0].tag == FLOAT and args[1].tag == INT and args[1].to.integer == 2:
        if set_square(out, args[0].to.real):
            return 1
    if are_integers(args):
        if not 0 <= args[1].to.integer < 64:
            return 0
        for _ in range(args[1].to.integer):
            if product_overflows(result, args[0].to.integer, &result):
                return 0
        return set_int(out, result)
    if not are_numbers(args) or real_in(args[0]) == 0:
        return 0
    real = pow(real_in(args[0]), real_in(args[1]))  # CPython calls the same function, but for its corners.
    return isnormal(real) and isfinite(real_in(args[0]) + real_in(args[1])) and set_float(out, real)


cdef inline bint are_ints(Value** args) noexcept:
    """Return whether both are integers and not bools, of which a bitwise operation would give a bool."""
    return args[0].tag == INT and args[1].tag == INT


cdef int op_and(Arena arena, Value** args, Value* out) except -1:
    return are_ints(args) and set_int(out, args[0].to.integer & args[1].to.integer)


cdef int op_or(Arena arena, Value** args, Value* out) except -1:
    return are_ints(args) and set_int(out, args[0].to.integer | args[1].to.integer)


cdef int op_xor(Arena arena, Value** args, Value* out) except -1:
    return are_ints(args) and set_int(out, args[0].to.integer ^ args[1].to.integer)


cdef int op_lshift(Arena arena, Value** args, Value* out) except -1:
    cdef int64_t result = 0
    if not (are_ints(args) and 0 <= args[1].to.integer < 63):
        return 0
    cdef int64_t factor = 1LL << args[1].to.integer
    return not product_overflows(args[0].to.integer, factor, &result) and set_int(out, result)


cdef int op_rshift(Arena arena, Value** args, Value* out) except -1:
    if not (are_ints(args) and 0 <= args[1].to.integer < 64):
        return 0
    return set_int(out, args[0].to.integer >> args[1].to.integer)


cdef int op_neg(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == FLOAT:
        return set_float(out, -args[0].to.real)
    return is_integer(args[0]) and args[0].to.integer != INT64_MIN and set_int(out, -args[0].to.integer)


cdef int op_abs(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == FLOAT:
        return set_float(out, fabs(args[0].to.real))
    if not is_integer(args[0]):
        return 0
    return op_neg(arena, args, out) if args[0].to.integer < 0 else set_int(out, args[0].to.integer)


cdef inline int set_whole(Value* number, double real, Value* out) noexcept:
    """Set `out` to an integer as it is, or for a float to `real`, which is that float rounded."""
    if number.tag == FLOAT:
        return fabs(real) < 1LL << 62 and set_int(out, <int64_t>real)
    return is_integer(number) and set_int(out, number.to.integer)


cdef int op_int(Arena arena, Value** args, Value* out) except -1:
    cdef int64_t number = 0
    if is_text(args[0]):
        return parse_integer(span_in(args[0]), &number) and set_int(out, number)
    return set_whole(args[0], args[0].to.real, out)


cdef int op_floor(Arena arena, Value** args, Value* out) except -1:
    return set_whole(args[0], floor(args[0].to.real), out)


cdef int op_ceil(Arena arena, Value** args, Value* out) except -1:
    return set_whole(args[0], ceil(args[0].to.real), out)


cdef int op_round(Arena arena, Value** args, Value* out) except -1:
    if not args[1]:
        return set_whole(args[0], nearbyint(args[0].to.real), out)  # It too rounds a half to even.
    if args[0].tag != FLOAT or args[1].tag != INT or not 0 <= args[1].to.integer <= 15:
        return 0
    cdef double scale = POWERS_OF_TEN[args[1].to.integer], scaled = args[0].to.real * scale
    # Python rounds the exact product. This one is within 2**-12 of that, so only near a half could it differ.
    if not (fabs(scaled) < 1LL << 40 and fabs(scaled - nearbyint(scaled)) < 0.499):
        return 0
    return set_float(out, nearbyint(scaled) / scale)


cdef int op_float(Arena arena, Value** args, Value* out) except -1:
    cdef double real = 0
    if is_text(args[0]):
        return parse_real(span_in(args[0]), &real) and set_float(out, real)
    return is_number(args[0]) and set_float(out, real_in(args[0]))


cdef int op_sqrt(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and real_in(args[0]) >= 0 and set_float(out, sqrt(real_in(args[0])))


cdef inline int set_if_finite(Value* out, Value* argument, double result) noexcept:
    """Set the result of one of C's functions. `math` calls the same, and differs only in its corners."""
    return isfinite(real_in(argument)) and isfinite(result) and set_float(out, result)


cdef int op_log(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_if_finite(out, args[0], log(real_in(args[0])))


cdef int op_log2(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_if_finite(out, args[0], log2(real_in(args[0])))


cdef int op_log10(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_if_finite(out, args[0], log10(real_in(args[0])))


cdef int op_exp(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_if_finite(out, args[0], exp(real_in(args[0])))


cdef int op_sin(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_if_finite(out, args[0], sin(real_in(args[0])))


cdef int op_cos(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_if_finite(out, args[0], cos(real_in(args[0])))


cdef int op_radians(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_if_finite(out, args[0], real_in(args[0]) * (M_PI / 180))


cdef int op_isnan(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_bool(out, isnan(real_in(args[0])))


cdef int op_isfinite(Arena arena, Value** args, Value* out) except -1:
    return is_number(args[0]) and set_bool(out, isfinite(real_in(args[0])))


cdef int op_sum(Arena arena, Value** args, Value* out) except -1:
    """Add up integers, or floats. How Python mixes the two depends on its version."""
    cdef int64_t total = 0
    cdef size_t index
    if not is_sequence(args[0]):
        return 0
    cdef Value* items = items_in(args[0])
    if count_in(args[0]) and items[0].tag == FLOAT:
        return sum_floats(items, count_in(args[0]), out)
    for index in range(count_in(args[0])):
        if not is_integer(&items[index]) or sum_overflows(total, items[index].to.integer, &total):
            return 0
    return set_int(out, total)


cdef int sum_floats(Value* items, size_t count, Value* out) noexcept:
    """Add floats as `sum` does: in order, and from Python 3.12 on with Neumaier's compensation."""
    cdef double term, rounded, total = 0, lost = 0
    cdef size_t index
    for index in range(count):
        if items[index].tag != FLOAT:
            return 0
        term = items[index].to.real
        rounded = total + term
        if PY_VERSION_HEX >= 0x030C0000:
            lost += (total - rounded) + term if fabs(total) >= fabs(term) else (term - rounded) + total
        total = rounded
    return set_float(out, total + lost if lost != 0 and isfinite(lost) else total)


cdef int op_sum_of_others(Arena arena, Value** args, Value* out) except -1:
    """Add up decimals, with any integers among them, or timedeltas."""
    if not is_sequence(args[0]):
        return 0
    cdef Value total = args[1][0] if args[1] else int_value(0, INT)
    cdef Value** terms = [&total, NULL]
    cdef size_t index
    for index in range(count_in(args[0])):
        terms[1] = &items_in(args[0])[index]
        if are_ints(terms):
            if not add_numbers(terms, &total):
                return 0
        elif not (op_add_decimals(arena, terms, &total) or op_add_times(arena, terms, &total)):
            return 0
    return (total.tag == INT or DATE <= total.tag <= DECIMAL) and set_value(out, total)


define("sub", op_sub, 2, 2)
define("mul", op_mul, 2, 2)
define("truediv", op_truediv, 2, 2)
define("floordiv", op_floordiv, 2, 2)
define("mod", op_mod, 2, 2)
define("divmod", op_divmod, 2, 2)
define("pow", op_pow, 2, 2)
define("and_", op_and, 2, 2)
define("or_", op_or, 2, 2)
define("xor", op_xor, 2, 2)
define("lshift", op_lshift, 2, 2)
define("rshift", op_rshift, 2, 2)
define("neg", op_neg, 1, 1)
define("abs", op_abs, 1, 1)
define("int", op_int, 1, 1)
define("float", op_float, 1, 1)
define("round", op_round, 1, 2)
define("floor", op_floor, 1, 1)
define("ceil", op_ceil, 1, 1)
define("sqrt", op_sqrt, 1, 1)
define("log", op_log, 1, 1)
define("log2", op_log2, 1, 1)
define("log10", op_log10, 1, 1)
define("exp", op_exp, 1, 1)
define("sin", op_sin, 1, 1)
define("cos", op_cos, 1, 1)
define("radians", op_radians, 1, 1)
define("isnan", op_isnan, 1, 1)
define("isfinite", op_isfinite, 1, 1)
define("sum", op_sum, 1, 1)
define("sum", op_sum_of_others, 1, 2)
