# Built-in reducers in a reduce task: merges the states that map tasks sent for each key into its result.
#
# A Cell holds one fold's state while it is merged. A record's value has a state for each fold, end to end.

cimport cython
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from mapreduce.core.inline.python cimport PyList_GET_ITEM
from mapreduce.core.native cimport DamagedFrame, Decoder, Span, Stream, key_of
from mapreduce.core.native cimport Cell, Fold, checked_folds, empty_cell, refusal  # in folds.pxi

from mapreduce.core.errors import BadValue


@cython.final
cdef class Results:
    """Yields each key of a stream of states with its result, which is a dict if the folds have `names`."""

    cdef Stream stream
    cdef list folds
    cdef tuple names
    cdef vector[Cell] cells  # the present key's, one for each fold
    cdef Decoder decoder
    cdef readonly uint64_t keys  # given out so far

    def __cinit__(self, Stream stream not None, folds, tuple names):
        self.stream, self.folds, self.names = stream, checked_folds(folds), names
        self.decoder = Decoder()
        self.cells.resize(len(self.folds))

    def __iter__(self):
        return self

    def __next__(self):
        cdef Stream stream = self.stream
        cdef Fold fold = None
        cdef Span rest
        cdef size_t index
        if not stream.is_open:
            raise StopIteration
        key = key_of(&stream.record, self.decoder)
        self.keys += 1
        result = None if self.names is None else {}
        try:
            while True:
                for _ in range(stream.record.count):
                    rest = stream.record.value
                    for index in range(self.cells.size()):
                        fold = <Fold>PyList_GET_ITEM(self.folds, index)
                        fold.merge(&self.cells[index], &rest)
                    if rest.size:
                        raise DamagedFrame()
                stream.advance()
                if not stream.is_open or stream.is_new_key:
                    break
            for index in range(self.cells.size()):
                fold = <Fold>PyList_GET_ITEM(self.folds, index)
                if self.names is None:
                    result = fold.result(&self.cells[index])
                else:
                    result[self.names[index]] = fold.result(&self.cells[index])
                if self.cells[index].extra:  # The fold has a buffer for this key, which must be freed.
                    fold.clear()
                self.cells[index] = empty_cell()
        except (BadValue, OverflowError) as error:
            raise refusal(fold, key, error)
        return key, result
