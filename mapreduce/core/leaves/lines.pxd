# The base of every codec of lines, so that streaming.pyx can have one too.

from mapreduce.core.native cimport Buffer, Record, Span, Stream


cdef class Codec:
    cdef size_t copies_of(self, Stream stream) noexcept
    cdef int put_line(self, Buffer* out, Record* record) except -1
    cdef int find_key(self, Record* record, Span* key) except -1
    cdef bytes key_text(self, Record* record)
