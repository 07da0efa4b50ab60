# The table of operations, by the names that the translator gives them. A method's begins with a dot.

from mapreduce.core.leaves.evaluator cimport Value
from mapreduce.core.leaves.evaluator cimport op_find_runs, op_replace_runs  # in characters.pxi
from mapreduce.core.leaves.evaluator cimport (  # in comparing.pxi
    op_bool, op_eq, op_ge, op_gt, op_is, op_isinstance, op_le, op_lt, op_ne, op_not,
)
from mapreduce.core.leaves.evaluator cimport op_loads  # in json.pxi
from mapreduce.core.leaves.evaluator cimport (  # in numbers.pxi
    op_abs, op_and, op_ceil, op_float, op_floor, op_floordiv, op_int, op_isfinite, op_isnan, op_lshift,
    op_mod, op_mul, op_neg, op_or, op_pow, op_round, op_rshift, op_sqrt, op_sub, op_sum, op_truediv, op_xor,
)
from mapreduce.core.leaves.evaluator cimport (  # in sequences.pxi
    op_add, op_append, op_contains, op_copy, op_count, op_extend, op_freeze, op_getitem, op_iadd,
    op_immutable, op_iterable, op_len, op_list, op_list_of, op_pop, op_sequence, op_setitem, op_slice,
    op_tuple, op_tuple_of,
)
from mapreduce.core.leaves.evaluator cimport (  # in sorting.pxi
    op_most_common, op_picked, op_position_of_max, op_position_of_min, op_ranking, op_take_over,
)
from mapreduce.core.leaves.evaluator cimport (  # in splitting.pxi
    op_partition, op_rpartition, op_rsplit, op_split,
)
from mapreduce.core.leaves.evaluator cimport (  # in strings.pxi
    op_concat, op_endswith, op_find, op_index, op_isalnum, op_isalpha, op_isascii, op_isdigit, op_join,
    op_lower, op_lstrip, op_removeprefix, op_removesuffix, op_replace, op_rstrip, op_startswith, op_str,
    op_strip, op_upper,
)
from mapreduce.core.leaves.evaluator cimport (  # in tables.pxi
    op_add_member, op_counter, op_defaultdict, op_dict, op_dict_of, op_get, op_mapping, op_set, op_setdefault,
    op_update, op_value_at,
)
from mapreduce.core.leaves.evaluator cimport Arena  # in values.pxi


ctypedef int (*Operation)(Arena arena, Value** args, Value* out) except -1


cdef enum:
    ANY = 1 << 30


cdef dict OPERATIONS = {}  # for each name: the operation's address, and how many arguments it takes


cdef int define(str name, Operation operation, int least, int most) except -1:
    OPERATIONS[name] = <size_t>operation, range(least, most + 1)
    return 0


cdef Operation operation_named(str name, size_t arguments) except? NULL:
    """Return the operation of this name if it takes so many arguments, and otherwise NULL."""
    address, counts = OPERATIONS.get(name, (0, ()))
    return <Operation><size_t>address if arguments in counts else NULL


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

define("add", op_add, 2, 2)
define("iadd", op_iadd, 2, 2)
define("sub", op_sub, 2, 2)
define("mul", op_mul, 2, 2)
define("truediv", op_truediv, 2, 2)
define("floordiv", op_floordiv, 2, 2)
define("mod", op_mod, 2, 2)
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
define("isnan", op_isnan, 1, 1)
define("isfinite", op_isfinite, 1, 1)
define("sum", op_sum, 1, 1)

define("str", op_str, 1, 1)
define("concat", op_concat, 0, ANY)
define("find_runs", op_find_runs, 2, 2)
define("replace_runs", op_replace_runs, 3, 3)
define("loads", op_loads, 1, 1)
define(".join", op_join, 2, 2)
define(".lower", op_lower, 1, 1)
define(".upper", op_upper, 1, 1)
define(".isalpha", op_isalpha, 1, 1)
define(".isdigit", op_isdigit, 1, 1)
define(".isalnum", op_isalnum, 1, 1)
define(".isascii", op_isascii, 1, 1)
define(".strip", op_strip, 1, 2)
define(".lstrip", op_lstrip, 1, 2)
define(".rstrip", op_rstrip, 1, 2)
define(".startswith", op_startswith, 2, 2)
define(".endswith", op_endswith, 2, 2)
define(".removeprefix", op_removeprefix, 2, 2)
define(".removesuffix", op_removesuffix, 2, 2)
define(".find", op_find, 2, 3)
define(".index", op_index, 2, 3)
define(".replace", op_replace, 3, 3)
define(".split", op_split, 1, 3)
define(".rsplit", op_rsplit, 3, 3)
define(".partition", op_partition, 2, 2)
define(".rpartition", op_rpartition, 2, 2)

define("tuple_of", op_tuple_of, 0, ANY)
define("list_of", op_list_of, 0, ANY)
define("tuple", op_tuple, 1, 1)
define("list", op_list, 0, 1)
define("iterable", op_iterable, 1, 1)
define("sequence", op_sequence, 1, 1)
define("freeze", op_freeze, 1, 1)
define("immutable", op_immutable, 1, 1)
define("len", op_len, 1, 1)
define("getitem", op_getitem, 2, 2)
define("slice", op_slice, 3, 3)
define("setitem", op_setitem, 3, 3)
define("contains", op_contains, 2, 2)
define(".copy", op_copy, 1, 1)
define(".pop", op_pop, 1, 3)
define(".append", op_append, 2, 2)
define(".extend", op_extend, 2, 2)
define(".count", op_count, 2, 2)

define("ranking", op_ranking, 2, 2)
define("picked", op_picked, 2, 2)
define("take_over", op_take_over, 2, 2)
define("position_of_min", op_position_of_min, 1, 1)
define("position_of_max", op_position_of_max, 1, 1)
define(".most_common", op_most_common, 1, 2)

define("dict", op_dict, 0, 1)
define("set", op_set, 0, 1)
define("Counter", op_counter, 0, 1)
define("defaultdict", op_defaultdict, 1, 1)
define("dict_of", op_dict_of, 0, ANY)
define("mapping", op_mapping, 1, 1)
define("value_at", op_value_at, 2, 2)
define(".update", op_update, 2, 2)
define(".add", op_add_member, 2, 2)
define(".get", op_get, 2, 3)
define(".setdefault", op_setdefault, 3, 3)
