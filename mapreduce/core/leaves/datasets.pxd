# What the evaluator uses of a join's table.

cimport cython
from libc.stdint cimport uint32_t
from libcpp.vector cimport vector

from mapreduce.core.native cimport Buffer, Decoder, Span


cdef struct Match:  # a record of the other side, which comes `count` times in a row
    Span form
    Span value
    uint32_t count
    uint32_t next  # the number of its key's next match, from 1, or 0 after the last


cdef struct Bucket:  # a place in the hash table
    uint32_t digest
    uint32_t first  # the number of its key's first match, from 1, or 0 while it is free


@cython.final
cdef class KeyCheck:
    cdef object known, refuse
    cdef Buffer kinds, last_known

    cdef int may_match(self, Span form) except -1


@cython.final
cdef class JoinTable:
    cdef KeyCheck check
    cdef Decoder decoder
    cdef list frames
    cdef size_t frame_bytes
    cdef vector[Match] records
    cdef vector[Bucket] buckets

    cdef Py_ssize_t first_match(self, Span form) except -1
    cdef Bucket* bucket_for(self, Span form, uint32_t digest) noexcept
