# Records, with those of one key together: from frames, or merged from several such streams.

cimport cython
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport bytes_of, compare, equal, filled, put, release, span_of
from mapreduce.core.inline.python cimport PyList_GET_ITEM
from mapreduce.core.inline.records cimport put_record, take_record
from mapreduce.core.native cimport Buffer, Decoder, Span, key_of


cdef class Stream:
    """`record` is the present one while the stream `is_open`, and lasts until the next `advance`."""

    cdef int advance(self) except -1:
        raise NotImplementedError

    def frames(self, size_t frame_bytes):
        cdef Buffer frame = Buffer(NULL, 0, 0)
        try:
            while self.is_open:
                put_record(&frame, &self.record)
                self.advance()
                if frame.size >= frame_bytes or not self.is_open:
                    yield bytes_of(filled(&frame))
                    frame.size = 0
        finally:
            release(&frame)


@cython.final
cdef class FrameStream(Stream):
    def __cinit__(self, frames):
        self.remaining = iter(frames)
        self.advance()
        self.is_new_key = True

    cdef int advance(self) except -1:
        cdef Span form = self.record.form
        last_frame = self.frame  # no-cython-lint: `form` points into it.
        self.is_open = False
        self.record.form = Span(NULL, 0)
        while not self.rest.size:
            self.frame = next(self.remaining, None)
            if self.frame is None:
                return 0
            self.rest = span_of(self.frame)
        take_record(&self.rest, &self.record)
        self.is_open, self.is_new_key = True, not equal(form, self.record.form)
        return 0


@cython.final
cdef class Merge(Stream):
    """Of streams in key order, or first in that of `rank(key)`. Earlier streams' values come first."""

    cdef list streams, ranks
    cdef object rank
    cdef vector[Py_ssize_t] heap
    cdef Buffer form
    cdef Decoder decoder

    def __cinit__(self, runs, rank=None):
        self.streams = [FrameStream(frames) for frames in runs]
        self.ranks, self.rank, self.decoder = [None] * len(self.streams), rank, Decoder()
        cdef Py_ssize_t index
        for index in range(len(self.streams)):
            if self.stream(index).is_open:
                self.rerank(index)
                self.heap.push_back(index)
        for index in reversed(range(self.heap.size())):
            self.sink(index)
        self.show_least()
        self.is_new_key = True

    def __dealloc__(self):
        release(&self.form)

    cdef inline FrameStream stream(self, Py_ssize_t index):
        return <FrameStream>PyList_GET_ITEM(self.streams, index)

    cdef int advance(self) except -1:
        cdef Py_ssize_t index = self.heap[0]
        cdef FrameStream least = self.stream(index)
        self.is_open = False
        least.advance()
        if least.is_open and not least.is_new_key:
            self.record, self.is_open, self.is_new_key = least.record, True, False
            return 0
        if least.is_open:
            self.rerank(index)
        else:
            self.heap[0] = self.heap.back()
            self.heap.pop_back()
        self.sink(0)
        return self.show_least()

    cdef int show_least(self) except -1:
        if not self.heap.empty():
            self.record = self.stream(self.heap[0]).record
            self.is_new_key = not equal(filled(&self.form), self.record.form)
            self.form.size = 0
            put(&self.form, self.record.form)
            self.is_open = True
        return 0

    cdef inline int rerank(self, Py_ssize_t index) except -1:
        if self.rank is not None:
            self.ranks[index] = self.rank(key_of(&self.stream(index).record, self.decoder))
        return 0

    cdef inline int precedes(self, Py_ssize_t one, Py_ssize_t other) except -1:
        cdef int order = compare(self.stream(one).record.form, self.stream(other).record.form)
        if order and self.rank is not None and self.ranks[one] != self.ranks[other]:
            return self.ranks[one] < self.ranks[other]
        return order < 0 if order else one < other

    cdef int sink(self, size_t place) except -1:
        cdef size_t child = 2 * place + 1
        while child < self.heap.size():
            if child + 1 < self.heap.size() and self.precedes(self.heap[child + 1], self.heap[child]):
                child += 1
            if not self.precedes(self.heap[child], self.heap[place]):
                break
            self.heap[place], self.heap[child] = self.heap[child], self.heap[place]
            place, child = child, 2 * child + 1
        return 0
