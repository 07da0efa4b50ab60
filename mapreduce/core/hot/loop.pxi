# The loop that calls `map` or `reduce` for each record, and hands what it emits to a collector.
#
# A collector holds pairs until its owner takes them. A pause is a return from `run`, so that the owner can.

cimport cython

from mapreduce.core.inline.python cimport PyErr_CheckSignals, PyList_GET_ITEM, PyList_GET_SIZE
from mapreduce.core.native cimport RECORDS_AT_ONCE, Collector

from types import GeneratorType

from mapreduce.core.errors import iterate_pairs


cdef class LazyPairs:
    """The base of a compiled iterator of pairs, which the loop takes as it does a generator."""


cdef class Peekable:
    """The base of a compiled iterator of records that can show its first without giving it up."""

    def first(self):
        """Return the first record, or None if there is none."""
        raise NotImplementedError


cdef class Loop:
    """Calls `function(key, value)` for each record, and adds the pairs that it gives to `out`.

    An error comes out of `run`. The record that caused it is then over, and the loop can be run again.

    `watch` is told how many records are done, and answers after how many more it wants to hear again. Unlike
    a pause, that has no bearing on the output, so it may depend on the time.
    """

    def __init__(
        self, Collector out not None, function=None, *, bint is_reducer=False, bint lends_values=False,
        watch=None,
    ):
        self.out, self.function = out, function
        self.is_reducer, self.lends_values, self.watch = is_reducer, lends_values, watch
        self.records_at_once = RECORDS_AT_ONCE
        self.unwatched = -1 if watch is None else 0

    def call_on(self, records):
        """Set the records that `run` calls the function on."""
        self.records, self.index = iter(records), -1

    def emit(self, pairs):
        """Set some pairs that `run` adds as they are, before it goes on to any record."""
        self.pending = iter(pairs)

    def run(self):
        """Go on until a pause, when the collector may be full, and return True. Return False at the end."""
        cdef Collector out = self.out
        cdef int calls
        if out is None:
            raise TypeError("the loop has no collector")
        out.resume()
        PyErr_CheckSignals()
        self.is_reading = False
        if self.pending is not None and self.drain():
            return True
        if self.records is None:
            return False
        for calls in range(self.records_at_once):
            self.is_reading = True
            if self.unwatched == 0:
                self.unwatched = self.watch(self.index + 1)
            self.unwatched -= 1
            if not self.call_next():
                self.records = None
                break
            if (self.pending is not None and self.drain()) or out.is_full():
                return True
        self.is_reading = False
        return self.records is not None

    cdef int call_next(self) except -1:
        """Call the function on the next record. Return False if there is none."""
        record = next(self.records, None)
        if record is None:
            return False
        key, value = record
        self.begin_record()
        self.call(key, value)
        return True

    @cython.final
    cdef inline int call(self, key, value) except -1:
        """Call the function, and add what it returns or leave that in `pending` to be drained."""
        cdef Py_ssize_t index = 0
        self.key = key
        if self.lends_values:
            self.out.lent = value
        emitted = self.function(key, value)
        if emitted is None:
            return 0
        if type(emitted) is GeneratorType or isinstance(emitted, LazyPairs):
            self.pending = emitted
        elif self.is_reducer:
            self.out.add_pair((key, emitted))
        elif type(emitted) is list:
            while index < PyList_GET_SIZE(emitted):
                item = <object>PyList_GET_ITEM(emitted, index)
                self.out.add_pair(item)
                index += 1
                if self.out.is_full() and index < PyList_GET_SIZE(emitted):
                    self.pending = iter(emitted[index:])
                    break
        else:
            self.pending = iterate_pairs(emitted)
        return 0

    cdef int drain(self) except -1:
        """Add the pending pairs, and return whether it had to stop for a pause."""
        pending, self.pending = self.pending, None
        if not self.out.is_full():
            for item in pending:
                self.out.add_pair(item)
                if self.out.is_full():
                    break
            else:
                return False
        self.pending = pending
        return True
