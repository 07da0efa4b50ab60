# What columns.pyx reads of a piece of CSV text that has been cut into cells.

cimport cython
from libcpp.vector cimport vector


cdef struct CsvCell:  # a range of the text's characters, without the quotes around it
    Py_ssize_t start
    Py_ssize_t stop
    bint has_doubled_quote


@cython.final
cdef class CsvRows:
    cdef str text
    cdef object key
    cdef tuple names
    cdef dict template
    cdef vector[CsvCell] cells  # row after row, with `width` in each
    cdef size_t width, next_cell

    cdef object text_in(self, CsvCell cell)
