# What the evaluator uses of a join's table.

cimport cython
from libc.stdint cimport uint32_t
from libcpp.vector cimport vector

from mapreduce.core.native cimport Buffer, Decoder, Record, Span


cdef struct Match:  # a record of the other side. A key's first lies in the hash table itself.
    Span record  # its bytes, or none in a place that is free
    uint32_t digest  # of its key
    uint32_t next  # the number of its key's next match among the `later` ones, from 1, or 0 after the last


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
    cdef public object on_disk
    cdef size_t frame_bytes, count
    cdef vector[Match] firsts, later

    cdef int put_in(self, bytes frame) except -1
    cdef int fetch_ahead(self, uint32_t* digests, size_t count) except -1
    cdef int find(self, Span form, Match* match) except -1
    cdef Match* place_for(self, Span form, uint32_t digest) except NULL
    cdef int take_match(self, Match* match, Record* record) except -1
