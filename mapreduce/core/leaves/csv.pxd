# What other leaves read of a piece of CSV text that has been cut into cells.

cimport cython
from libc.stdint cimport uint32_t
from libcpp.vector cimport vector

from mapreduce.core.inline.python cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ
from mapreduce.core.inline.strings cimport put_utf8
from mapreduce.core.native cimport Buffer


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

    cdef object row_from(self, size_t first)
    cdef object text_in(self, CsvCell cell)


cdef inline int put_cell_text(Buffer* out, str text, CsvCell cell) except -1:
    """Set `out` to a cell as UTF-8, with its quotes undoubled. Return whether it could."""
    cdef uint32_t code
    cdef Py_ssize_t at = cell.start
    out.size = 0
    while at < cell.stop:
        code = PyUnicode_READ(PyUnicode_KIND(text), PyUnicode_DATA(text), at)
        if not put_utf8(out, code):
            return 0
        at += 2 if code == c'"' and cell.has_doubled_quote else 1
    return 1
