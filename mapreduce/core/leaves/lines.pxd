# The base of every codec of lines, so that streaming.pyx can have one too.

from mapreduce.core.native cimport Record, Span


cdef class Codec:
    cdef int find_key(self, Record* record, Span* key) except -1
    cdef bytes key_text(self, Record* record)
