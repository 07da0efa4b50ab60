# Cutting CSV text into rows, if all are regular. Anything else is left to `csv.reader`, which explains it.

ctypedef fused Char:
    uint8_t
    uint16_t
    uint32_t


cdef struct CsvCell:
    Py_ssize_t start
    Py_ssize_t stop
    bint has_doubled_quote


cdef struct Dialect:
    uint32_t delimiter
    bint quoted
    bint doubted  # Quoted cells that hold both a delimiter and a line end may be rows.
    Py_ssize_t width
    Py_ssize_t padding  # empty cells that may follow


cdef extern from "Python.h":
    bint Py_UNICODE_ISSPACE(Py_UCS4 char)


cdef int cut_cells(const Char* text, Py_ssize_t size, Dialect dialect, vector[CsvCell]& cells) except -1:
    """Returns whether every row is whole, has something in it, and has as many cells as it should."""
    cdef Py_ssize_t at = 0, column = 0
    cdef bint is_filled = False, holds_delimiter = False, holds_line_end = False
    cdef CsvCell cell
    # The scan of a cell needs no test for the end, since the text ends in a character that stops it.
    if not size or (text[size - 1] != 10 and text[size - 1] != 13):
        return False
    while at < size:
        cell.has_doubled_quote = False
        if text[at] == 34 and dialect.quoted:
            at = cell.start = at + 1
            while at < size - 1 and (text[at] != 34 or text[at + 1] == 34):
                holds_delimiter |= text[at] == dialect.delimiter
                holds_line_end |= text[at] == 10 or text[at] == 13
                cell.has_doubled_quote |= text[at] == 34
                at = next_mark(text, size, at + 1 + (text[at] == 34), dialect.delimiter)
            if at >= size - 1:
                return False
            cell.stop = at
            at += 1
        else:
            cell.start = at
            at = next_mark(text, size, at, dialect.delimiter)
            while text[at] != dialect.delimiter and text[at] != 10 and text[at] != 13:
                at = next_mark(text, size, at + 1, dialect.delimiter)
            cell.stop = at
        if column < dialect.width:
            cells.push_back(cell)
            is_filled = is_filled or not is_blank(text, cell)
        elif cell.stop > cell.start or column >= dialect.width + dialect.padding:
            return False
        column += 1
        if text[at] == 10 or text[at] == 13:
            if column < dialect.width or not is_filled:
                return False
            at += text[at] == 13 and at + 1 < size and text[at + 1] == 10
            column, is_filled = 0, False
        elif text[at] != dialect.delimiter:
            return False
        at += 1
    return not (dialect.doubted and holds_delimiter and holds_line_end)


cdef inline Py_ssize_t next_mark(
    const Char* text, Py_ssize_t size, Py_ssize_t at, uint8_t delimiter
) noexcept:
    """Passes over some characters that are no delimiter, quote or line end, eight at a time."""
    cdef uint64_t word = 0, marks
    while sizeof(Char) == 1 and at + 8 < size:
        memcpy(&word, text + at, 8)
        marks = bytes_below(word, 14) | bytes_below(word ^ 0x2222222222222222ULL, 1)
        marks |= bytes_below(word ^ 0x0101010101010101ULL * delimiter, 1)
        if marks:
            return at + (lowest_bit(marks) >> 3)
        at += 8
    return at


cdef inline bint is_blank(const Char* text, CsvCell cell) noexcept:
    while cell.start < cell.stop and Py_UNICODE_ISSPACE(text[cell.start]):
        cell.start += 1
    return cell.start == cell.stop


@cython.final
cdef class CsvRows:
    """Yields (key, row) for each row: a copy of `template` with the cells under `names`, or else a list."""

    cdef str text
    cdef object key
    cdef tuple names
    cdef dict template
    cdef vector[CsvCell] cells
    cdef size_t width, next_cell

    def __iter__(self):
        return self

    def __next__(self):
        cdef size_t column, first = self.next_cell
        if first >= self.cells.size():
            raise StopIteration
        self.next_cell += self.width
        if not self.names:
            return self.key, [self.text_in(self.cells[first + column]) for column in range(self.width)]
        row = PyDict_Copy(self.template)
        for column in range(self.width):
            PyDict_SetItem(row, self.names[column], self.text_in(self.cells[first + column]))
        return self.key, row

    cdef inline object text_in(self, CsvCell cell):
        if PyUnicode_IS_ASCII(self.text):
            text = ascii_text(Span(ascii_span(self.text).data + cell.start, cell.stop - cell.start))
        else:
            text = PyUnicode_Substring(self.text, cell.start, cell.stop)
        return text.replace('""', '"') if cell.has_doubled_quote else text


def csv_rows(
    str text not None, key, tuple names not None, dict constants not None, *,
    Py_UCS4 delimiter, bint quoted, bint doubted, Py_ssize_t width, Py_ssize_t padding,
):
    """None unless all the rows are regular. `constants` are further columns, the same in every row."""
    cdef CsvRows rows = CsvRows()
    cdef Dialect dialect = Dialect(delimiter, quoted, doubted, width, padding)
    cdef void* data = PyUnicode_DATA(text)
    cdef bint is_regular
    if width < 1 or len(names) not in (0, width) or delimiter in "\r\n":
        return None
    rows.cells.reserve(len(text) // 4)
    if PyUnicode_KIND(text) == 1:
        is_regular = cut_cells(<const uint8_t*>data, len(text), dialect, rows.cells)
    elif PyUnicode_KIND(text) == 2:
        is_regular = cut_cells(<const uint16_t*>data, len(text), dialect, rows.cells)
    else:
        is_regular = cut_cells(<const uint32_t*>data, len(text), dialect, rows.cells)
    rows.text, rows.key, rows.names, rows.width = text, key, names, width
    rows.template = dict.fromkeys(names) | constants
    return rows if is_regular else None
