# Streams give records one at a time, with those of one key together: from frames, or merged from sorted runs.
#
# A record's `form` is its key as bytes that sort as the keys do. docs/reference/encoding.md has the format.

cimport cython
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport bytes_of, compare, equal, filled, put, release, span_of
from mapreduce.core.inline.python cimport PyList_GET_ITEM
from mapreduce.core.inline.records cimport put_record, take_record
from mapreduce.core.native cimport Buffer, Decoder, Span, key_of


cdef class Stream:
    """Gives records one at a time. While it `is_open`, `record` is the present one.

    `is_new_key` says that its key is not that of the record before.
    """

    cdef int advance(self) except -1:
        """Move to the next record, or clear `is_open` at the end."""
        raise NotImplementedError

    def frames(self, size_t frame_bytes):
        """Yield the remaining records as frames of about `frame_bytes`."""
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
    """Gives the records of some frames, in their order."""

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
    """Gives the records of several sorted runs, each an iterable of frames, in one order.

    That is key order. If `rank` is given, it is the order of `rank(key)`, and key order breaks ties. A key's
    values from an earlier run come first.
    """

    cdef list streams
    cdef list ranks  # what `rank` gave for each stream's present key
    cdef object rank
    cdef vector[Py_ssize_t] heap  # the indices of the open streams, with the one that comes first on top
    cdef Buffer form  # a copy of the present key's form, to notice a new key
    cdef Decoder decoder

    def __cinit__(self, runs, rank=None):
        self.streams = [FrameStream(frames) for frames in runs]
        self.ranks = [None] * len(self.streams)
        self.rank, self.decoder = rank, Decoder()
        cdef Py_ssize_t index
        for index in range(len(self.streams)):
            if self.stream(index).is_open:
                self.rerank(index)
                self.heap.push_back(index)
        for index in reversed(range(self.heap.size())):
            self.sift_down(index)
        self.take_least()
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
        if least.is_open and not least.is_new_key:  # With the same key, this run still comes first.
            self.record = least.record
            self.is_open, self.is_new_key = True, False
            return 0
        if least.is_open:
            self.rerank(index)
        else:
            self.heap[0] = self.heap.back()
            self.heap.pop_back()
        self.sift_down(0)
        return self.take_least()

    cdef int take_least(self) except -1:
        """Make the record of the stream on top of the heap the present one."""
        if not self.heap.empty():
            self.record = self.stream(self.heap[0]).record
            self.is_new_key = not equal(filled(&self.form), self.record.form)
            self.form.size = 0
            put(&self.form, self.record.form)
            self.is_open = True
        return 0

    cdef inline int rerank(self, Py_ssize_t index) except -1:
        """Work out the rank of a stream's present key."""
        if self.rank is not None:
            self.ranks[index] = self.rank(key_of(&self.stream(index).record, self.decoder))
        return 0

    cdef inline int precedes(self, Py_ssize_t one, Py_ssize_t other) except -1:
        """Return whether the first stream's present record comes before the other's."""
        cdef int order = compare(self.stream(one).record.form, self.stream(other).record.form)
        if order and self.rank is not None and self.ranks[one] != self.ranks[other]:
            return self.ranks[one] < self.ranks[other]
        return order < 0 if order else one < other

    cdef int sift_down(self, size_t place) except -1:
        """Move a stream down the heap until it comes before both of its children."""
        cdef size_t child = 2 * place + 1
        while child < self.heap.size():
            if child + 1 < self.heap.size() and self.precedes(self.heap[child + 1], self.heap[child]):
                child += 1
            if not self.precedes(self.heap[child], self.heap[place]):
                break
            self.heap[place], self.heap[child] = self.heap[child], self.heap[place]
            place, child = child, 2 * child + 1
        return 0
