# The type of a column that is being built, which columns.pyx shares with cells.pxi and json.pxi.

from mapreduce.core.native cimport Buffer, Span


cdef enum Kind:
    TEXT, INTEGER, REAL, BOOLEAN, DATE


cdef struct Column:
    Kind kind
    Py_ssize_t position  # among a CSV row's cells, or -1
    Span name
    Span absent  # the text that stands for a cell that the row lacks
    size_t rows
    size_t nulls
    Buffer valid  # a bit for each row, from the first null on
    Buffer data  # as Arrow has it, but with a whole byte for each bool
    Buffer offsets  # where each text begins and ends in `data`
