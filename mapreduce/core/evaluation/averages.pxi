# The functions of `statistics` that work with exact sums. core/averages.py finishes them.

from libc.math cimport fabs, ilogb, ldexp
from libc.stdint cimport int64_t, uint64_t

from mapreduce.core.leaves.evaluator cimport FLOAT, INT, Value
from mapreduce.core.leaves.evaluator cimport fits_a_float, real_in  # in comparing.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, count_in, is_sequence, items_in, set_float, set_int,
)

from mapreduce.core.averages import statistic_of


cdef extern from *:
    ctypedef long long WideInteger "__int128"


cdef enum:
    HALF_BITS = 48  # A number is summed as two halves, whose products leave room for a sequence's count.
    MAX_SHIFT_BITS = 200


cdef object int_of_wide(WideInteger number):
    return (<object><int64_t>(number >> 64) << 64) + <object><uint64_t>number


cdef int set_statistic(str name, Value* sequence, Value* out) except -1:
    """Set a statistic of some numbers, if one power of two makes each an integer of two halves."""
    if not (is_sequence(sequence) and count_in(sequence) > 1):
        return 0
    cdef Value* items = items_in(sequence)
    cdef size_t index, count = count_in(sequence)
    cdef double real, least = 1LL << 52
    cdef bint are_all_ints = True
    for index in range(count):
        if not (INT <= items[index].tag <= FLOAT and fits_a_float(&items[index])):
            return 0
        if items[index].tag == FLOAT:
            are_all_ints = False
            least = min(least, fabs(items[index].to.real)) if fabs(items[index].to.real) > 0 else least
    cdef int bits = 52 - ilogb(least)
    if bits > MAX_SHIFT_BITS:
        return 0
    cdef double scale = ldexp(1, bits), half = ldexp(1, HALF_BITS)
    cdef int64_t high, low
    cdef WideInteger total = 0, highs = 0, mixed = 0, lows = 0  # The last three are the parts of the squares.
    for index in range(count):
        real = real_in(&items[index]) * scale
        if not fabs(real) < half * half:
            return 0
        high = <int64_t>(real / half)
        low = <int64_t>(real - high * half)
        total += <WideInteger>high * (1LL << HALF_BITS) + low
        highs += <WideInteger>high * high
        mixed += <WideInteger>high * low
        lows += <WideInteger>low * low
    squares = (((int_of_wide(highs) << HALF_BITS) + int_of_wide(2 * mixed)) << HALF_BITS) + int_of_wide(lows)
    result = statistic_of(name, count, int_of_wide(total), squares, bits, are_all_ints)
    if type(result) is float:
        return set_float(out, result)
    return result.bit_length() < 64 and set_int(out, result)


cdef int op_mean(Arena arena, Value** args, Value* out) except -1:
    return set_statistic("mean", args[0], out)


cdef int op_stdev(Arena arena, Value** args, Value* out) except -1:
    return set_statistic("stdev", args[0], out)


cdef int op_pstdev(Arena arena, Value** args, Value* out) except -1:
    return set_statistic("pstdev", args[0], out)


cdef int op_variance(Arena arena, Value** args, Value* out) except -1:
    return set_statistic("variance", args[0], out)


cdef int op_pvariance(Arena arena, Value** args, Value* out) except -1:
    return set_statistic("pvariance", args[0], out)


define("statistics.mean", op_mean, 1, 1)
define("statistics.stdev", op_stdev, 1, 1)
define("statistics.pstdev", op_pstdev, 1, 1)
define("statistics.variance", op_variance, 1, 1)
define("statistics.pvariance", op_pvariance, 1, 1)
