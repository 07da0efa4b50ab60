# The types that all the files of `evaluation/` share.

from libc.stdint cimport int64_t, uint32_t, uint8_t

from mapreduce.core.inline.python cimport PyObject


cdef enum Tag:  # The order matters, since tests of a range tell numbers, texts and containers.
    UNSET  # a variable that has no value yet
    NONE
    BOOL
    INT
    FLOAT
    ASCII  # a str that is known to be ASCII
    TEXT  # any str, as UTF-8
    DATE  # calendar.pxi describes these three.
    DATETIME
    TIMEDELTA
    DECIMAL  # It is the last that has no parts. decimals.pxi describes it.
    NAMED_TUPLE  # These two are instances of the user's classes, which instances.pxi describes.
    DATACLASS
    MATCH  # of a regular expression. It never becomes an object, and only patterns.pxi looks into it.
    OBJECT  # a Python object that CPython may be asked about. A list, dict or set among them is only read.
    FOREIGN  # any other Python object, which is only passed on
    TUPLE
    LIST
    DICT
    SET


cdef struct Box
cdef struct Value


cdef union Payload:
    int64_t integer  # of an INT, a BOOL, a time or a decimal
    double real
    const uint8_t* text
    PyObject* object  # An arena owns it.
    Value* items  # of a TUPLE or an instance
    Box* box  # of a LIST, DICT or SET


cdef struct Value:
    uint32_t tag
    uint32_t size  # a text's bytes, a tuple's items, a zone, or whether an object's class is the user's
    Payload to


cdef struct Box:  # a container that can change. Every Value that stands for it points here.
    Value* items  # a list's items, a set's members or a dict's keys, in the order of their coming
    Value* values  # a dict's
    uint32_t size
    uint32_t capacity  # If it is 0, the arrays are another's, and are copied before any change.
    uint32_t* index  # a hash table of positions from 1, or NULL while the keys are searched one by one
    uint32_t mask  # one less than the size of `index`
    uint32_t searches  # how often the keys were searched one by one
    uint32_t changes  # how many keys were added or removed, which a loop over them must notice
    uint32_t pair  # the number of the last pair in which it was emitted
    bint is_frozen  # A change would not reach another copy of it, so the evaluator gives up on one.
    bint is_copied  # Some object of CPython's may hold a copy of it.
    PyObject* arena  # the one that it lies in, and that its index must lie in too
    PyObject* default  # Counter, or a defaultdict's factory, or NULL for a plain dict
    PyObject* original  # the object that it is a frozen copy of, if any
