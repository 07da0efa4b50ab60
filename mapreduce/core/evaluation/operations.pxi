# The table of operations, by the names that the translator gives them. A method's begins with a dot.
#
# An operation takes the arena, its arguments and a place for its result, which may be an argument's place.
# An argument that was not given is NULL. It returns 1 if it has set the result, and 0, having changed
# nothing, if it does not know the case. Each file ends by defining its own. Several may share a name, as the
# ways to add numbers and to add times do. They are tried in any order, and CPython is asked if none knows.

from mapreduce.core.leaves.evaluator cimport Value
from mapreduce.core.leaves.evaluator cimport Arena  # in values.pxi


ctypedef int (*Operation)(Arena arena, Value** args, Value* out) except -1


cdef enum:
    ANY = 1 << 30  # as a number of arguments
    MAX_OVERLOADS = 5


cdef dict OPERATIONS = {}  # for each name: each operation's address, and how many arguments that takes


cdef int define(str name, Operation operation, int least, int most) except -1:
    OPERATIONS.setdefault(name, []).append((<size_t>operation, range(least, most + 1)))
    if len(OPERATIONS[name]) > MAX_OVERLOADS:
        raise ValueError(f"too many operations are named {name}")
    return 0


cdef int find_operations(str name, size_t arguments, Operation* found) except -1:
    """Write the operations of this name that take so many arguments into `found`."""
    cdef int count = 0
    for address, counts in OPERATIONS.get(name, ()):
        if arguments in counts:
            found[count] = <Operation><size_t>address
            count += 1
    return 0


cdef inline size_t count_of(Value** args) noexcept:
    """Return how many arguments an operation has."""
    cdef size_t count = 0
    while args[count]:
        count += 1
    return count
