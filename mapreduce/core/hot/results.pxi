# Built-in reducers in a reduce task: merges the states that map tasks sent for each key into its result.
#
# A Cell holds one fold's state while it is merged. A record's value has a state for each fold, end to end.

cimport cython
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport filled, find_byte, put_byte, put_sized, take, take_byte, take_if
from mapreduce.core.inline.keys cimport KEY_END, KEY_STR, KEY_TUPLE, KEY_ZERO
from mapreduce.core.inline.python cimport PyList_GET_ITEM
from mapreduce.core.inline.values cimport VALUE_STR, VALUE_TUPLE, put_int_value
from mapreduce.core.native cimport (
    KEYS_AS_VALUES, Buffer, Collector, DamagedFrame, Decoder, Loop, Span, Stream, key_of,
)
from mapreduce.core.native cimport Cell, Fold, checked_folds, empty_cell, refusal  # in folds.pxi
from mapreduce.core.native cimport take_big_endian  # in keys.pxi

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
        if not self.stream.is_open:
            raise StopIteration
        key = key_of(&self.stream.record, self.decoder)
        return key, self.take_result(key, NULL)

    cdef int add_next(self, Collector out) except -1:
        """Add the next key and its result to a collector, with no object for the key if that can be done."""
        out.key.size = out.value.size = 0
        cdef bint can_encode = out.key_encoding == KEYS_AS_VALUES and not self.stream.record.original.size
        if not (can_encode and put_key_as_value(&out.key, self.stream.record.form)):
            return out.add_pair(next(self))
        out.encoder.put(&out.value, self.take_result(None, &out.key))
        out.add_encoded()
        out.pairs += 1
        out.room -= 1
        return 0

    cdef object take_result(self, key, Buffer* encoded_key):
        """Merge the present key's states into its result. An error names `encoded_key`, or else `key`."""
        cdef Stream stream = self.stream
        cdef Fold fold = None
        cdef Span rest
        cdef size_t index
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
            raise refusal(fold, self.decoder.whole(filled(encoded_key)) if encoded_key else key, error)
        return result


@cython.final
cdef class ResultLoop(Loop):
    """A loop that is given Results to `emit`, and adds them with few objects."""

    cdef int drain(self) except -1:
        cdef Results results = <Results?>self.pending
        while not self.out.is_full():
            if not results.stream.is_open:
                self.pending = None
                return False
            results.add_next(self.out)
        return True


cdef int put_key_as_value(Buffer* out, Span form) except -1:
    """Write the key of this form as a value. Return False unless it is simple, or a tuple of a few such."""
    cdef size_t start = out.size
    cdef int count = 0
    if take_if(&form, KEY_STR):
        put_byte(out, VALUE_STR)
        put_sized(out, form)
        return True
    if not take_if(&form, KEY_TUPLE):
        return put_part_as_value(out, &form) and not form.size
    put_byte(out, VALUE_TUPLE)
    put_byte(out, 0)  # the count, which is not known yet
    while not take_if(&form, KEY_END):
        if count == 0x7F or not put_part_as_value(out, &form):
            return False
        count += 1
    out.data[start + 1] = count
    return not form.size


cdef inline int put_part_as_value(Buffer* out, Span* rest) except -1:
    """Take a part of a key, and write it if it is a string or a small natural number. Return whether so."""
    cdef Span text
    cdef int tag = take_byte(rest)
    if tag == KEY_STR:
        take(rest, <uint64_t>find_byte(rest[0], 0), &text)
        take_byte(rest)  # A zero inside a string is followed by KEY_MORE, which then begins no part.
        put_byte(out, VALUE_STR)
        put_sized(out, text)
        return True
    if not KEY_ZERO <= tag < KEY_ZERO + 8:
        return False
    put_int_value(out, take_big_endian(rest, tag - KEY_ZERO, False))
    return True
