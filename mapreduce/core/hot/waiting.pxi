# Rows that wait to be folded while their keys' cells are fetched from memory.
#
# A row is a short tuple of finite numbers and Nones, of which each fold takes one position. No fold can fail
# on such a value, so no error needs to know which record it came from.

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport take_if
from mapreduce.core.inline.python cimport PyTuple_GET_SIZE
from mapreduce.core.inline.values cimport VALUE_FLOAT, VALUE_INT, VALUE_NONE, VALUE_TUPLE, take_count
from mapreduce.core.native cimport Span
from mapreduce.core.native cimport CountFold, Fold, Item, read_item, take_value  # in folds.pxi


cdef enum:
    WAITING_ITEMS = 32
    MAX_ROW_ITEMS = 12
    MAX_ROW_BYTES = 2 + 11 * MAX_ROW_ITEMS


cdef struct Row:
    Item items[MAX_ROW_ITEMS + 1]  # The last is the whole tuple. They all point into `encoded`.
    uint8_t encoded[MAX_ROW_BYTES]


@cython.final
cdef class WaitingRows:
    """Holds a row for each place in a queue."""

    cdef vector[Row] held
    cdef vector[size_t] positions  # the index among a row's `items` of what each fold takes
    cdef size_t least_items

    cdef inline int hold(self, size_t place, Span value) except -1:
        """Keep a value in this place. Return False unless it is a row that has what all the folds take."""
        cdef Row* row = &self.held[place]
        cdef Item* item
        cdef Span part, rest = Span(&row.encoded[0], value.size)
        cdef size_t index
        if value.size > MAX_ROW_BYTES:
            return False
        memcpy(row.encoded, value.data, value.size)
        read_item(rest, &row.items[MAX_ROW_ITEMS])
        if not take_if(&rest, VALUE_TUPLE):
            return False
        cdef size_t count = take_count(&rest)
        if not self.least_items <= count <= MAX_ROW_ITEMS:
            return False
        for index in range(count):
            item = &row.items[index]
            take_value(&rest, &part, 1)
            read_item(part, item)
            if item.tag != VALUE_INT and item.tag != VALUE_NONE:
                if item.tag != VALUE_FLOAT or not isfinite(item.real):
                    return False
        return True

    cdef inline Item* field(self, size_t place, size_t fold) noexcept:
        return &self.held[place].items[self.positions[fold]]

    cdef inline Item* whole(self, size_t place) noexcept:
        return &self.held[place].items[MAX_ROW_ITEMS]


cdef WaitingRows waiting_rows_for(list folds):
    """Return room for the rows of these folds, or None unless they take positions, or only count."""
    cdef WaitingRows rows = WaitingRows()
    cdef Fold fold
    for fold in folds:
        if type(fold.field) is int and 0 <= fold.field < MAX_ROW_ITEMS:
            rows.positions.push_back(fold.field)
            rows.least_items = max(rows.least_items, <size_t>fold.field + 1)
        elif fold.field is None and type(fold) is CountFold:
            rows.positions.push_back(MAX_ROW_ITEMS)
        else:
            return None
    rows.held.resize(WAITING_ITEMS)
    return rows if rows.least_items else None


cdef bint is_short_row(value) noexcept:
    """Return whether an object is a tuple that may well be a row, and that can certainly be encoded."""
    if type(value) is not tuple or PyTuple_GET_SIZE(value) > MAX_ROW_ITEMS:
        return False
    for item in <tuple>value:
        if not (type(item) is int or type(item) is float or type(item) is bool or item is None):
            return False
    return True
