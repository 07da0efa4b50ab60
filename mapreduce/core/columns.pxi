# Text to Arrow's columns. Only cells in their usual form are taken here: a piece of text with any other is
# left whole to the row reader, which alone decides what is a bad record.

cdef extern from "Python.h":
    Py_UCS4 PyUnicode_READ(int kind, void* data, Py_ssize_t index)
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL
    double PyOS_string_to_double(const char* text, char** end, PyObject* overflow) except? -1.0


cdef enum Kind:
    TEXT, INTEGER, REAL, BOOLEAN, DATE


cdef struct Column:
    Kind kind
    Py_ssize_t position  # among a CSV row's cells, or -1
    Span name
    Span absent  # stands for a cell that the row lacks
    size_t rows
    size_t nulls
    Buffer valid  # a bit for each row, from the first null on
    Buffer data  # a byte for each bool
    Buffer offsets


cdef double[16] POWERS_OF_TEN = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15
]
cdef int[13] DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]


cdef inline int end_cell(Column* column) except -1:
    cdef uint32_t end = column.data.size
    if column.kind == TEXT:
        put(&column.offsets, Span(<const uint8_t*>&end, 4))
    column.rows += 1
    return 1


cdef int put_null(Column* column) except -1:
    cdef uint64_t zero = 0
    while column.valid.size <= column.rows >> 3:
        put_byte(&column.valid, 0xFF)
    column.valid.data[column.rows >> 3] &= ~(1 << (column.rows & 7))
    column.nulls += 1
    put(&column.data, Span(<const uint8_t*>&zero, width_of(column.kind)))
    return end_cell(column)


cdef inline size_t width_of(Kind kind) noexcept:
    return 0 if kind == TEXT else 1 if kind == BOOLEAN else 4 if kind == DATE else 8


cdef inline size_t take_digits(Span* rest, uint64_t* number) noexcept:
    """Returns how many there were. With more than 19, the number means nothing."""
    cdef size_t count = 0
    while count < rest.size and <uint8_t>(rest.data[count] - 48) < 10:
        number[0] = number[0] * 10 + rest.data[count] - 48
        count += 1
    rest.data += count
    rest.size -= count
    return count


cdef inline int put_parsed(Column* column, Span text) except -1:
    """Returns whether the text has a usual form for the column's kind."""
    if column.kind == TEXT:
        put(&column.data, text)
        return end_cell(column)
    if not text.size:
        return put_null(column)
    if column.kind == INTEGER:
        return put_integer_cell(column, text)
    if column.kind == REAL:
        return put_real_cell(column, text)
    return put_date_cell(column, text) if column.kind == DATE else put_boolean_cell(column, text)


cdef inline int put_integer_cell(Column* column, Span rest) except -1:
    cdef uint64_t number = 0
    cdef bint negative = take_if(&rest, c"-")
    if not 0 < take_digits(&rest, &number) <= 19 or rest.size or number >> 63:
        return 0
    number = 0 - number if negative else number
    put(&column.data, Span(<const uint8_t*>&number, 8))
    return end_cell(column)


cdef int put_real_cell(Column* column, Span text) except -1:
    cdef Span rest = text
    cdef uint64_t digits = 0, exponent = 0
    cdef bint negative = take_if(&rest, c"-")
    cdef size_t whole = take_digits(&rest, &digits)
    cdef size_t places = take_digits(&rest, &digits) if take_if(&rest, c".") else 0
    cdef double number
    cdef char[64] ended
    if not whole or text.size >= 64:
        return 0
    if not rest.size and whole + places <= 15:  # Both terms are exact, so the quotient is rounded once.
        number = (-<double>digits if negative else <double>digits) / POWERS_OF_TEN[places]
    else:
        if take_if(&rest, c"e") or take_if(&rest, c"E"):
            if not take_if(&rest, c"-"):
                take_if(&rest, c"+")
            if not take_digits(&rest, &exponent):
                return 0
        if rest.size:
            return 0
        memcpy(&ended[0], text.data, text.size)
        ended[text.size] = 0
        number = PyOS_string_to_double(&ended[0], NULL, NULL)
        if not isfinite(number):
            return 0
    put(&column.data, Span(<const uint8_t*>&number, 8))
    return end_cell(column)


cdef int put_boolean_cell(Column* column, Span text) except -1:
    cdef bint is_true = is_word(text, b"true") or is_word(text, b"True") or is_word(text, b"TRUE")
    if not (is_true or is_word(text, b"false") or is_word(text, b"False") or is_word(text, b"FALSE")):
        if not (is_word(text, b"0") or is_word(text, b"1")):
            return 0
        is_true = is_word(text, b"1")
    put_byte(&column.data, is_true)
    return end_cell(column)


cdef inline bint is_word(Span text, bytes word) noexcept:
    return equal(text, span_of(word))


cdef int put_date_cell(Column* column, Span rest) except -1:
    cdef uint64_t year = 0, month = 0, day = 0
    if take_digits(&rest, &year) != 4 or not take_if(&rest, c"-") or take_digits(&rest, &month) != 2:
        return 0
    if not take_if(&rest, c"-") or take_digits(&rest, &day) != 2 or rest.size:
        return 0
    if not (year and day and 0 < month <= 12):
        return 0
    cdef bint leaps = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if <int>day > DAYS_BEFORE_MONTH[month] - DAYS_BEFORE_MONTH[month - 1] + (leaps and month == 2):
        return 0
    year -= 1
    cdef uint32_t days = year * 365 + year // 4 - year // 100 + year // 400 + DAYS_BEFORE_MONTH[month - 1]
    days += day + (leaps and month > 2) - 719163  # the ordinal of 1970-01-01
    put(&column.data, Span(<const uint8_t*>&days, 4))
    return end_cell(column)


cdef int put_utf8(Buffer* out, uint32_t code) except -1:
    """Returns 0 for half of a surrogate pair, which Arrow cannot hold."""
    cdef int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    if 0xD800 <= code < 0xE000:
        return 0
    put_byte(out, (0xFF80 >> more) & 0xFF | code >> (6 * more) if more else code)
    while more:
        more -= 1
        put_byte(out, 0x80 | (code >> (6 * more)) & 0x3F)
    return 1


cdef int utf8_span(str text, Span* span) except -1:
    """Returns whether the text has such a form. It lasts as long as the text."""
    cdef Py_ssize_t size = 0
    try:
        span.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &size)
    except UnicodeEncodeError:
        return 0
    span.size = size
    return 1


@cython.final
cdef class ColumnBuilder:
    """Each `add` takes all the rows of a piece and returns their number, or takes none and returns 0.

    A column is (its name, its type, its position in a CSV row or -1, the text for a cell that is absent).
    """

    cdef vector[Column] columns
    cdef list given
    cdef Buffer scratch
    cdef readonly size_t rows
    cdef size_t text_bytes  # of the pieces, which their owner keeps in order to quote a line

    def __cinit__(self, columns):
        cdef Column column
        cdef Buffer empty = Buffer(NULL, 0, 0)
        self.given = [tuple(each) for each in columns]
        for name, kind, position, absent in self.given:
            column = Column(TEXT, position, span_of(name), span_of(absent), 0, 0, empty, empty, empty)
            column.kind = <Kind><int>[str, int, float, bool, date].index(kind)
            self.columns.push_back(column)
        self.keep(0)

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.columns.size()):
            release(&self.columns[index].valid)
            release(&self.columns[index].data)
            release(&self.columns[index].offsets)
        release(&self.scratch)

    @property
    def size_bytes(self):
        cdef size_t index, size = self.text_bytes
        for index in range(self.columns.size()):
            size += self.columns[index].data.size + self.columns[index].offsets.size
        return size

    cdef int keep(self, size_t rows) except -1:
        """Drops the cells after so many rows."""
        cdef Column* column
        cdef size_t index, row
        cdef uint32_t zero = 0
        for index in range(self.columns.size()):
            column = &self.columns[index]
            for row in range(rows, min(column.rows, column.valid.size * 8)):
                column.nulls -= not column.valid.data[row >> 3] & (1 << (row & 7))
                column.valid.data[row >> 3] |= 1 << (row & 7)
            column.rows, column.data.size = rows, rows * width_of(column.kind)
            if column.kind == TEXT:
                if not column.offsets.size:
                    put(&column.offsets, Span(<const uint8_t*>&zero, 4))
                column.offsets.size = 4 * (rows + 1)
                column.data.size = word_at(filled(&column.offsets), 4 * rows)
        self.rows = rows
        return 0

    def add_csv(self, CsvRows rows not None):
        cdef size_t index, count = rows.cells.size() // rows.width
        for index in range(self.columns.size()):
            if not self.add_cells(&self.columns[index], rows, count):
                return self.keep(self.rows)
        self.rows += count
        self.text_bytes += len(rows.text) * PyUnicode_KIND(rows.text)
        return count

    cdef int add_cells(self, Column* column, CsvRows rows, size_t count) except -1:
        cdef size_t row
        cdef CsvCell cell
        cdef Span text = column.absent, whole = ascii_span(rows.text)
        cdef bint is_ascii = PyUnicode_IS_ASCII(rows.text)
        if column.position >= <Py_ssize_t>rows.width:
            raise IndexError("the rows have no such cell")
        for row in range(count):
            if column.position >= 0:
                cell = rows.cells[row * rows.width + column.position]
                if is_ascii and not cell.has_doubled_quote:
                    text = Span(whole.data + cell.start, cell.stop - cell.start)
                elif self.transcode(rows.text, cell):
                    text = filled(&self.scratch)
                else:
                    return 0
            if not put_parsed(column, text):
                return 0
        return 1

    cdef int transcode(self, str text, CsvCell cell) except -1:
        cdef uint32_t code
        cdef Py_ssize_t at = cell.start
        self.scratch.size = 0
        while at < cell.stop:
            code = PyUnicode_READ(PyUnicode_KIND(text), PyUnicode_DATA(text), at)
            if not put_utf8(&self.scratch, code):
                return 0
            at += 1 + (code == 34 and cell.has_doubled_quote)
        return 1

    def add_lines(self, str text not None):
        """Whole lines, into the only column."""
        cdef Span rest, line
        cdef Column* column = &self.columns.at(0)
        if column.kind != TEXT or self.columns.size() > 1 or not utf8_span(text, &rest):
            return 0
        while rest.size:
            take(&rest, <uint64_t>find_byte(rest, 10), &line)
            take_byte(&rest)
            put_parsed(column, line)
        self.text_bytes += len(text) * PyUnicode_KIND(text)
        count, self.rows = column.rows - self.rows, column.rows
        return count

    def add_json(self, str text not None, *, bint exhaustive):
        """Whole lines, each an object. If `exhaustive`, it may have no field but the columns."""
        cdef Span rest
        cdef size_t rows = self.rows
        if not utf8_span(text, &rest):
            return 0
        while rest.size:
            if not take_json_row(&rest, self.columns, rows, exhaustive, &self.scratch):
                return self.keep(self.rows)
            rows += 1
        self.text_bytes += len(text) * PyUnicode_KIND(text)
        count, self.rows = rows - self.rows, rows
        return count

    def take(self):
        """For each column, its number of nulls and Arrow's buffers."""
        cdef Column* column
        cdef size_t index
        taken = []
        for index in range(self.columns.size()):
            column = &self.columns[index]
            while column.nulls and column.valid.size * 8 < column.rows:
                put_byte(&column.valid, 0xFF)
            buffers = [bytes_of(filled(&column.valid)) if column.nulls else None]
            buffers += [bytes_of(filled(&column.offsets))] if column.kind == TEXT else []
            taken.append((column.nulls, [*buffers, bytes_of(filled(&column.data))]))
            column.valid.size = column.nulls = 0
        self.keep(0)
        self.text_bytes = 0
        return taken
