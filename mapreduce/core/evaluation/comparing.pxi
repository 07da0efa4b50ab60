# Equality, order and hashes of values, and the operations that compare.

from libc.math cimport fabs, floor
from libc.stdint cimport int64_t, uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport compare, equal, hash_of
from mapreduce.core.inline.python cimport PyObject_RichCompareBool, Py_EQ
from mapreduce.core.inline.times cimport DAY_US
from mapreduce.core.leaves.evaluator cimport (
    DECIMAL, DICT, FLOAT, INT, LIST, NONE, OBJECT, SET, TIMEDELTA, Value,
)
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport adopt_time, are_of_one_clock, is_time  # in calendar.pxi
from mapreduce.core.leaves.evaluator cimport (  # in decimals.pxi
    align_decimals, are_decimals, set_float_of_decimal,
)
from mapreduce.core.leaves.evaluator cimport is_any_tuple  # in instances.pxi
from mapreduce.core.leaves.evaluator cimport FOR_A_CALL, is_counter, object_of  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_DEPTH, Arena, count_in, give_up, is_number, is_text, is_true, items_in, set_bool, span_in,
)

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal


cdef enum Order:
    BEFORE, TIED, AFTER
    UNORDERED  # Only CPython can tell.


cdef inline bint fits_a_float(Value* number) noexcept:
    """Return whether a number is a float, or becomes one exactly."""
    return number.tag == FLOAT or -(1LL << 53) <= number.to.integer <= 1LL << 53


cdef inline double real_in(Value* number) noexcept:
    return number.to.real if number.tag == FLOAT else <double>number.to.integer


cdef inline Order order_of_integers(int64_t one, int64_t other) noexcept:
    return <Order>(TIED + (one > other) - (one < other))


cdef inline bint are_like_sequences(Value* one, Value* other) noexcept:
    """Return whether two values are compared item by item."""
    return other.tag == LIST if one.tag == LIST else is_any_tuple(one) and is_any_tuple(other)


cdef inline Order order_of(Value* one, Value* other, int depth) noexcept:
    """Return how two values are ordered. A NaN is UNORDERED."""
    if one.tag == INT and other.tag == INT:
        return order_of_integers(one.to.integer, other.to.integer)
    return other_order_of(one, other, depth)


cdef Order other_order_of(Value* one, Value* other, int depth) noexcept:
    cdef int sign
    cdef int64_t first = 0, second = 0
    cdef size_t index
    cdef Order order
    if is_text(one) and is_text(other):  # UTF-8 sorts as its characters do.
        sign = compare(span_in(one), span_in(other))
        return <Order>(TIED + (sign > 0) - (sign < 0))
    if is_number(one) and is_number(other) and fits_a_float(one) and fits_a_float(other):
        if real_in(one) == real_in(other):
            return TIED
        if real_in(one) < real_in(other):
            return BEFORE
        return AFTER if real_in(one) > real_in(other) else UNORDERED
    if are_of_one_clock(one, other):
        return order_of_integers(one.to.integer, other.to.integer)
    if are_decimals(one, other):
        return order_of_integers(first, second) if align_decimals(one, other, &first, &second) else UNORDERED
    if depth and one.tag == NONE and other.tag == NONE:  # Sequences pass over items that are equal.
        return TIED
    if not are_like_sequences(one, other) or depth == MAX_DEPTH:
        return UNORDERED
    if items_in(one) == items_in(other) and count_in(one) == count_in(other):  # Each item is itself.
        return TIED
    for index in range(min(count_in(one), count_in(other))):
        order = order_of(&items_in(one)[index], &items_in(other)[index], depth + 1)
        if order != TIED:
            return order
    return <Order>(TIED + (count_in(one) > count_in(other)) - (count_in(one) < count_in(other)))


cdef inline int are_alike(Arena arena, Value* one, Value* other, int depth) except -1:
    """Return whether a container would take two items for equal."""
    if is_text(one) and is_text(other):
        return equal(span_in(one), span_in(other))
    return are_others_alike(arena, one, other, depth)


cdef int are_others_alike(Arena arena, Value* one, Value* other, int depth) except -1:
    cdef size_t index
    cdef Order order
    if (is_number(one) and is_number(other)) or are_decimals(one, other):
        order = order_of(one, other, 0)
        if order != UNORDERED:
            return order == TIED
    elif are_of_one_clock(one, other):
        return one.to.integer == other.to.integer
    elif NONE <= one.tag <= TIMEDELTA and NONE <= other.tag <= TIMEDELTA:
        return one.tag == NONE and other.tag == NONE
    elif are_like_sequences(one, other) and depth < MAX_DEPTH:
        if count_in(one) != count_in(other):
            return False
        arena.spend(count_in(one) if depth > 1 else 0)  # Shared parts could make the work exponential.
        for index in range(count_in(one)):
            if not are_alike(arena, &items_in(one)[index], &items_in(other)[index], depth + 1):
                return False
        return True
    first, second = object_of(arena, one, FOR_A_CALL, 0), object_of(arena, other, FOR_A_CALL, 0)
    return PyObject_RichCompareBool(first, second, Py_EQ)


cdef inline int hash_value(Arena arena, Value* key, uint64_t* digest, int depth) except -1:
    """Set a hash that equal keys share. Give up on a key that Python would refuse, or that has a NaN."""
    if not is_text(key):
        return hash_other(arena, key, digest, depth)
    digest[0] = hash_of(span_in(key))
    return 0


cdef int hash_other(Arena arena, Value* key, uint64_t* digest, int depth) except -1:
    cdef uint64_t part = 0, state = 0
    cdef size_t index
    cdef double real
    cdef Value equal_key
    if NONE <= key.tag <= INT or is_time(key):
        state = key.to.integer
    elif key.tag == FLOAT and fabs(key.to.real) < 1LL << 62:
        real = key.to.real
        state = <int64_t>real if real == floor(real) else key.to.integer
    elif key.tag == DECIMAL and set_float_of_decimal(&equal_key, key):
        return hash_other(arena, &equal_key, digest, depth)  # Any number that equals it is that float.
    elif is_any_tuple(key) and depth < MAX_DEPTH:
        arena.spend(key.size if depth > 1 else 0)
        for index in range(key.size):
            hash_value(arena, &key.to.items[index], &part, depth + 1)
            state = (state ^ part) * 0x9E3779B97F4A7C15ULL + 1
    elif key.tag == OBJECT and type(<object>key.to.object) in (date, datetime, time, timedelta, bytes):
        state = state_of_object(<object>key.to.object)
    else:
        give_up()
    digest[0] = hash_of(Span(<const uint8_t*>&state, 8))
    return 0


cdef int64_t state_of_object(key) except? -1:
    """Return the number that `hash_other` has for any value that equals a time or some bytes."""
    cdef Value value
    if type(key) is datetime:
        key = key.replace(fold=0)  # Python's own hash ignores the fold too.
        if key.utcoffset() is None:
            key = key.replace(tzinfo=UTC)
        return (key - datetime.min.replace(tzinfo=UTC)) // timedelta.resolution + DAY_US
    return value.to.integer if adopt_time(key, &value) else hash(key)


cdef int op_eq(Arena arena, Value** args, Value* out) except -1:
    if args[0].tag == FLOAT and args[1].tag == FLOAT:
        return set_bool(out, args[0].to.real == args[1].to.real)
    if args[0].tag == OBJECT or args[1].tag == OBJECT:  # A NaN among decimals does not equal itself.
        return 0
    return set_bool(out, are_alike(arena, args[0], args[1], 0))


cdef int op_ne(Arena arena, Value** args, Value* out) except -1:
    return op_eq(arena, args, out) and set_bool(out, not out.to.integer)


cdef inline int set_if_in_order(Value** args, Value* out, Order first, Order last) noexcept:
    """Set whether the arguments' order is from `first` to `last`."""
    cdef Order order = order_of(args[0], args[1], 0)
    return order != UNORDERED and set_bool(out, first <= order <= last)


cdef int op_lt(Arena arena, Value** args, Value* out) except -1:
    return set_if_in_order(args, out, BEFORE, BEFORE)


cdef int op_le(Arena arena, Value** args, Value* out) except -1:
    return set_if_in_order(args, out, BEFORE, TIED)


cdef int op_gt(Arena arena, Value** args, Value* out) except -1:
    return set_if_in_order(args, out, AFTER, AFTER)


cdef int op_ge(Arena arena, Value** args, Value* out) except -1:
    return set_if_in_order(args, out, TIED, AFTER)


cdef int op_is(Arena arena, Value** args, Value* out) except -1:
    """Test identity with None, True or False, which is the second argument."""
    return set_bool(out, args[0].tag == args[1].tag and args[0].to.integer == args[1].to.integer)


cdef int op_not(Arena arena, Value** args, Value* out) except -1:
    return set_bool(out, not is_true(args[0]))


cdef int op_bool(Arena arena, Value** args, Value* out) except -1:
    return set_bool(out, is_true(args[0]))


# The class of the values of each tag, where that is one class.
cdef tuple TYPES = (
    None, type(None), bool, int, float, str, str, date, datetime, timedelta, Decimal,
    None, None, None, None, None, tuple, list, dict, set,
)


cdef int op_isinstance(Arena arena, Value** args, Value* out) except -1:
    kind = TYPES[args[0].tag]
    if kind is None or (args[0].tag == SET and args[0].to.box.original):  # That may be a frozenset.
        return 0
    if args[0].tag == DICT and args[0].to.box.default:
        kind = Counter if is_counter(args[0]) else defaultdict
    if args[1].tag == OBJECT and <object>args[1].to.object is kind:
        return set_bool(out, True)
    return set_bool(out, issubclass(kind, object_of(arena, args[1], FOR_A_CALL, 0)))


define("eq", op_eq, 2, 2)
define("ne", op_ne, 2, 2)
define("lt", op_lt, 2, 2)
define("le", op_le, 2, 2)
define("gt", op_gt, 2, 2)
define("ge", op_ge, 2, 2)
define("is_", op_is, 2, 2)
define("not_", op_not, 1, 1)
define("bool", op_bool, 1, 1)
define("isinstance", op_isinstance, 2, 2)
