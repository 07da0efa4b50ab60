# Records whose values are rows with the same columns: those of CSV text, or of Arrow's arrays.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport filled, take, word_at
from mapreduce.core.inline.cells cimport parse_boolean, parse_integer, parse_real
from mapreduce.core.inline.python cimport (
    PyDict_Copy, PyDict_SetItem, PyObject, PyTuple_GET_ITEM, PyUnicode_DATA, PyUnicode_IS_ASCII,
    PyUnicode_KIND, Py_REFCNT,
)
from mapreduce.core.leaves.csv cimport CsvCell, CsvRows, put_cell_text
from mapreduce.core.leaves.evaluator cimport ASCII, DICT, LIST, NONE, TEXT, Box, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport is_ascii_span  # in characters.pxi
from mapreduce.core.leaves.evaluator cimport FOR_OUTPUT, adopt_items, borrow, object_of  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport ListedRecords  # in records.pxi
from mapreduce.core.leaves.evaluator cimport parse_iso_date  # in stamps.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, int_value, set_bool, set_float, set_int, set_none, set_value, span_in, text_value,
)


cdef extern from "Python.h":
    Py_buffer* PyMemoryView_GET_BUFFER(object view)


@cython.final
cdef class RowRecords(ListedRecords):
    """So many dicts that have these names, each with the same key. The caller fills every column.

    With None for the names, each row is a list of `width` cells.
    """

    cdef object key
    cdef tuple names
    cdef dict template
    cdef public bint is_only_read  # Nothing changes a row, so one that nothing holds can be filled again.
    cdef tuple last  # the record that was made last
    cdef Value key_value, name_values
    cdef size_t width
    cdef vector[Value] cells  # row after row

    def __init__(self, str key not None, tuple names, size_t width, size_t count):
        if self.count or (names is not None and len(set(names)) != width):
            raise ValueError("rows are made once, with a name for each column")
        self.key, self.names, self.width, self.count = key, names, width, count
        self.template = dict.fromkeys(names or ())
        borrow(self.arena, key, &self.key_value)
        self.arena.own(names)
        adopt_items(self.arena, names or (), &self.name_values, 0)
        self.cells.resize(max(width * count, <size_t>1), int_value(0, NONE))

    cdef int view(self, Arena arena, Value* key, Value* value) except -1:
        cdef Box* box = arena.new_box(LIST if self.names is None else DICT, 0, value)
        cdef Value* row = self.cells.data() + (self.taken - 1) * self.width
        if self.names is None:
            box.items = row
        else:
            box.items, box.values = self.name_values.to.items, row
        key[0], box.size = self.key_value, self.width
        return 0

    cdef tuple objects(self):
        cdef Value* row = self.cells.data() + (self.taken - 1) * self.width
        cdef size_t column
        if self.names is None:
            cells = [object_of(self.arena, &row[column], FOR_OUTPUT, 0) for column in range(self.width)]
            return self.key, cells
        if not (self.is_only_read and self.last is not None and is_unshared(<PyObject*>self.last)):
            self.last = self.key, PyDict_Copy(self.template)  # Its keys are then in their places already.
        made = self.last[1]
        for column in range(self.width):
            PyDict_SetItem(made, self.names[column], object_of(self.arena, &row[column], FOR_OUTPUT, 0))
        return self.last

    cdef inline Value* first_cell(self, size_t column) except NULL:
        if column >= self.width:
            raise IndexError("the rows have no such column")
        return self.cells.data() + column

    def fill_with(self, size_t column, list objects not None):
        """Fill a column with an object for each row."""
        cdef Value* cells = self.first_cell(column)
        cdef Py_ssize_t row
        for row in range(self.count):
            borrow(self.arena, objects[row], &cells[row * self.width])

    def fill_from_csv(self, column, CsvRows rows not None, size_t position, kind):
        """Fill a column with the cells at a position, as one of the types that `types=` allows.

        Return the index of each row whose cell has an unusual spelling. With None for the column, the cells
        are only checked.
        """
        cdef Value unused, text
        cdef Value* cells = &unused if column is None else self.first_cell(column)
        cdef size_t row, stride = 0 if column is None else self.width
        if position >= rows.width or rows.cells.size() != self.count * rows.width:
            raise IndexError("the rows have no such cells")
        cdef list unusual = []
        self.arena.own(rows.text)
        for row in range(self.count):
            if not text_of_cell(self.arena, rows.text, rows.cells[row * rows.width + position], &text):
                unusual.append(row)
            elif kind is str:
                cells[row * stride] = text
            elif not parse_cell(&text, kind, &cells[row * stride]):
                unusual.append(row)
        return unusual

    def part(self, size_t start, size_t stop):
        """Return the records from one index up to another."""
        if not start <= stop <= self.count:
            raise IndexError("there are no such records")
        cdef RowRecords part = RowRecords(self.key, self.names, self.width, stop - start)
        part.arena.own(self)
        part.is_only_read = self.is_only_read
        cdef Value* first = self.cells.data() + start * self.width
        memcpy(part.cells.data(), first, part.count * self.width * sizeof(Value))
        return part

    def fill_from_arrow(self, size_t column, str layout not None, size_t offset, valid, data, ends=None):
        """Fill a column from the buffers of a valid Arrow array, given its format in the C interface."""
        cdef Value* cell = self.first_cell(column)
        cdef Span bits = self.hold(valid), values = self.hold(data), offsets = self.hold(ends)
        cdef Py_UCS4 code = layout[0]
        cdef size_t row
        for row in range(offset, offset + self.count):
            if valid is None or word_at(bits, row >> 3) >> (row & 7) & 1:
                read_arrow_cell(code, values, offsets, row, cell)
            cell += self.width

    cdef Span hold(self, buffer) except *:
        """Return the bytes of a buffer, or none for None. They last as long as these records."""
        if buffer is None:
            return Span(NULL, 0)
        view = memoryview(buffer)
        self.arena.own(view)
        return Span(<const uint8_t*>PyMemoryView_GET_BUFFER(view).buf, PyMemoryView_GET_BUFFER(view).len)


cdef inline bint is_unshared(PyObject* record) noexcept:
    """Return whether a record and its row have one holder each. An argument that is an object adds one."""
    return Py_REFCNT(<object>record) == 1 and Py_REFCNT(<object>PyTuple_GET_ITEM(<object>record, 1)) == 1


cdef inline int read_arrow_cell(Py_UCS4 code, Span values, Span offsets, size_t row, Value* out) except -1:
    cdef uint64_t word
    cdef double real = 0
    cdef Span text, skipped
    if code == "l":
        return set_int(out, word_at(values, 8 * row))
    if code == "i":
        return set_int(out, <int32_t>word_at(values, 4 * row))
    if code == "b":
        return set_bool(out, word_at(values, row >> 3) >> (row & 7) & 1)
    if code == "g":
        word = word_at(values, 8 * row)
        memcpy(&real, &word, 8)
        return set_float(out, real)
    if code != "u":
        raise ValueError("no such layout")
    word = word_at(offsets, 4 * row)  # It has where the text begins, and where it ends.
    take(&values, <uint32_t>word, &skipped)
    take(&values, (word >> 32) - <uint32_t>word, &text)
    return set_value(out, text_value(text, TEXT))


cdef inline int text_of_cell(Arena arena, str text, CsvCell cell, Value* out) except -1:
    cdef Span inside = Span(<const uint8_t*>PyUnicode_DATA(text) + cell.start, cell.stop - cell.start)
    if PyUnicode_KIND(text) == 1 and not cell.has_doubled_quote:
        if PyUnicode_IS_ASCII(text) or is_ascii_span(inside):
            return set_value(out, text_value(inside, ASCII))
    if not put_cell_text(&arena.scratch, text, cell):
        return 0
    cdef Span copy = filled(&arena.scratch)
    return arena.copy_text(copy, ASCII if is_ascii_span(copy) else TEXT, out)


cdef inline int parse_cell(Value* text, kind, Value* out) except -1:
    cdef int64_t number = 0
    cdef double real = 0
    cdef bint is_set = False
    if not text.size:
        return set_none(out)
    if kind is int:
        return parse_integer(span_in(text), &number) and set_int(out, number)
    if kind is float:
        return parse_real(span_in(text), &real) and set_float(out, real)
    if kind is bool:
        return parse_boolean(span_in(text), &is_set) and set_bool(out, is_set)
    return parse_iso_date(span_in(text), out)
