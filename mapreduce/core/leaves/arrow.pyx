"""Turns Arrow's columns into records and into lines of text, with no Python object for a row.

A record is an encoded pair: its key's form, its value, and its `original`. That is the key encoded as a
value, and is empty if the key is plain, which means that its form gives it back.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from mapreduce.core.inline.buffers cimport (
    bytes_of, filled, put, put_byte, put_sized, put_varint, release, span_of, word_at,
)
from mapreduce.core.inline.keys cimport (
    KEY_BYTES, KEY_END, KEY_NONE, KEY_STR, KEY_TUPLE, put_small_integer, put_string,
)
from mapreduce.core.inline.python cimport PyErr_CheckSignals, PyList_GET_ITEM, PyList_GET_SIZE, leading_zeros
from mapreduce.core.inline.strings cimport text_of
from mapreduce.core.inline.values cimport (
    VALUE_BYTES, VALUE_DICT, VALUE_FALSE, VALUE_FLOAT, VALUE_INT, VALUE_NONE, VALUE_SMALL_INT, VALUE_STR,
    VALUE_TRUE, VALUE_TUPLE, put_int_value, zigzag,
)
from mapreduce.core.native cimport Buffer, Collector, Encoder, Record, Span, put_part, put_real

from mapreduce.core.errors import BadKey
from mapreduce.core.native import encode_value


cdef extern from "Python.h":
    char* PyOS_double_to_string(double number, char form, int precision, int flags, int* kind) except NULL
    Py_buffer* PyMemoryView_GET_BUFFER(object view)
    void PyMem_Free(void* memory)
    int Py_DTSF_ADD_DOT_0


cdef enum Layout:
    BITS, INT64, DOUBLE, STRING, BINARY, OBJECTS


@cython.final
cdef class ArrowColumn:
    """Reads the cells of an Arrow array from its buffers. Strings and bytes have offsets of 32 bits.

    A column of any other type is a list of `objects`, and its `data` are indices of 64 bits into that.
    """

    cdef Layout layout
    cdef size_t start  # the array's offset into its buffers, in rows
    cdef Span valid, offsets, data
    cdef list views  # They hold the buffers in place.
    cdef list objects
    cdef list forms, values, texts  # each of `objects`, encoded as a key, as a value and as text
    cdef bint is_plain  # A cell that is used as a key can be decoded from its form alone.

    def __cinit__(self, kind, size_t start, valid, offsets, data, list objects=None):
        self.layout = <Layout><int>[bool, int, float, str, bytes, object].index(kind)
        self.start, self.views, self.objects = start, [], objects or []
        self.valid, self.offsets, self.data = self.hold(valid), self.hold(offsets), self.hold(data)
        self.is_plain = kind in (int, str, bytes)

    cdef Span hold(self, buffer) except *:
        """Return a view of the buffer's bytes, which lasts as long as this column."""
        if buffer is None or not len(buffer):
            return Span(NULL, 0)
        self.views.append(memoryview(buffer).cast("B"))
        cdef Py_buffer* view = PyMemoryView_GET_BUFFER(self.views[-1])
        return Span(<const uint8_t*>view.buf, view.len)

    cdef inline int is_null(self, size_t row) except -1:
        return self.valid.size and not bit_at(self.valid, self.start + row)

    cdef inline int64_t number(self, size_t row) except? -0xDEAD:
        """Return a cell that is a bool, an integer or an index, or the bits of a float."""
        if self.layout == BITS:
            return bit_at(self.data, self.start + row)
        return word_at(part_of(self.data, 8 * (self.start + row), 8), 0)

    cdef inline double real(self, size_t row) except? -1.0:
        cdef double real = 0
        memcpy(&real, part_of(self.data, 8 * (self.start + row), 8).data, 8)
        return real

    cdef inline Span text(self, size_t row) except *:
        """Return the bytes of a cell that is a string or bytes."""
        cdef uint64_t ends = word_at(part_of(self.offsets, 4 * (self.start + row), 8), 0)
        return part_of(self.data, <uint32_t>ends, (ends >> 32) - <uint32_t>ends)

    cdef int encode_objects(self, Encoder encoder, int key_depth) except -1:
        """Encode each of the `objects` once, as a value and, unless `key_depth` is -1, as a part of a key."""
        cdef Buffer out = Buffer(NULL, 0, 0)
        self.forms, self.values = [], []
        try:
            for item in self.objects:
                out.size = 0
                encoder.put(&out, item)
                self.values.append(bytes_of(filled(&out)))
                if key_depth >= 0:
                    out.size = 0
                    put_part(&out, item, key_depth)
                    self.forms.append(bytes_of(filled(&out)))
        except BadKey as error:
            raise error.within(item) from None
        finally:
            release(&out)
        return 0

    cdef inline int short_form(self, size_t row, uint64_t* word, Span* form) except -1:
        """Build in `word` the form of a string that is the whole key, and return whether it fits there.

        No branch depends on its length, which the processor could not predict.
        """
        cdef uint64_t ends = word_at(part_of(self.offsets, 4 * (self.start + row), 8), 0)
        cdef uint64_t size = (ends >> 32) - <uint32_t>ends
        if size > 7 or ends >> 32 > self.data.size or self.is_null(row):
            return 0
        word[0] = KEY_STR | (word_at(self.data, <uint32_t>ends) & ((1ULL << 8 * size) - 1)) << 8
        form[0] = Span(<const uint8_t*>word, size + 1)
        return 1

    cdef inline int short_value(self, size_t row, uint64_t* word, Span* value) except -1:
        """Build in `word` the encoding of an integer, and return whether it is small enough for that."""
        cdef int64_t number = self.number(row)
        cdef uint64_t bits = zigzag(number)
        if bits >> 28 or self.is_null(row):
            return 0
        # The varint has `more` bytes after its first. Seven bits are spread to each, and all but the last
        # get their top bit.
        cdef uint64_t more = (63 - leading_zeros(bits | 1)) // 7
        bits = bits & 0x7F | bits << 1 & 0x7F00 | bits << 2 & 0x7F0000 | bits << 3 & 0x7F000000
        bits |= 0x808080 >> 8 * (3 - more)
        word[0] = VALUE_SMALL_INT | number if <uint64_t>number < 0x80 else VALUE_INT | bits << 8
        value[0] = Span(<const uint8_t*>word, 1 if <uint64_t>number < 0x80 else more + 2)
        return 1

    cdef inline int put_form(self, Buffer* out, size_t row, int depth) except -1:
        """Write a cell as a key, or as a part of one."""
        if self.is_null(row):
            return put_byte(out, KEY_NONE)
        if self.layout == STRING or self.layout == BINARY:
            return put_string(out, KEY_STR if self.layout == STRING else KEY_BYTES, self.text(row), depth)
        if self.layout == DOUBLE:
            return put_real(out, self.real(row))
        if self.layout == OBJECTS:
            return put(out, span_of(self.forms[self.number(row)]))
        return put_small_integer(out, self.number(row))

    cdef inline int put_value(self, Buffer* out, size_t row) except -1:
        """Write a cell as a value."""
        cdef int64_t number
        if self.is_null(row):
            return put_byte(out, VALUE_NONE)
        if self.layout == STRING or self.layout == BINARY:
            put_byte(out, VALUE_STR if self.layout == STRING else VALUE_BYTES)
            return put_sized(out, self.text(row))
        number = self.number(row)
        if self.layout == INT64:
            return put_int_value(out, number)
        if self.layout == DOUBLE:
            put_byte(out, VALUE_FLOAT)
            return put(out, Span(<const uint8_t*>&number, 8))
        if self.layout == BITS:
            return put_byte(out, VALUE_TRUE if number else VALUE_FALSE)
        return put(out, span_of(self.values[number]))


cdef ArrowColumn only_column(list columns, Layout layout):
    """Return the one column if there is only one and it has this layout, or else None."""
    return columns[0] if len(columns) == 1 and (<ArrowColumn>columns[0]).layout == layout else None


cdef inline Span part_of(Span whole, uint64_t start, uint64_t size) except *:
    """Return a range of a buffer, having checked that it lies within it."""
    if start > whole.size or size > whole.size - start:
        raise ValueError("an Arrow array points outside its buffers")
    return Span(whole.data + start, size)


cdef inline int bit_at(Span bits, size_t index) except -1:
    return part_of(bits, index >> 3, 1).data[0] >> (index & 7) & 1


@cython.final
cdef class ArrowPairs:
    """Adds a pair for each row to a collector, in the very bytes that the same objects would have.

    `keys` and `values` are the columns that make each pair. The value is None if `values` is empty, the cell
    if it has one column, and a dict if it has several or if `is_dict` is set.
    """

    cdef Collector out
    cdef list keys, values  # columns
    cdef list names  # of the value's columns, encoded
    cdef bint is_tuple, is_dict
    cdef int key_depth  # of a cell within the key
    cdef bint is_plain  # Each key can be decoded from its form alone, and so needs no `original`.
    cdef bint is_folded  # The pairs go to a built-in reducer.
    cdef size_t row, rows
    cdef Buffer form, original, value

    def __cinit__(
        self, Collector out not None, size_t rows, keys, dict values not None, *, bint is_tuple, bint is_dict
    ):
        cdef ArrowColumn column
        self.out, self.rows = out, rows
        self.is_tuple, self.is_dict = is_tuple, is_dict
        self.key_depth = 1 if is_tuple else 0
        self.is_plain = True
        self.is_folded = bool(out.fields())
        self.keys = [<ArrowColumn?>each for each in keys]
        self.values = [<ArrowColumn?>each for each in values.values()]
        self.names = [encode_value(name) for name in values]
        if len(self.keys) > 1 and not is_tuple:
            raise ValueError("a key of several columns is a tuple")
        for column in self.values:
            column.encode_objects(out.encoder, -1)
        for column in self.keys:
            column.encode_objects(out.encoder, self.key_depth)
            self.is_plain &= column.is_plain

    def __dealloc__(self):
        release(&self.form)
        release(&self.original)
        release(&self.value)

    def run(self):
        """Add rows until the collector must be emptied. Return whether any rows are left."""
        cdef Collector out = self.out
        cdef Record record
        cdef uint64_t form = 0, value = 0
        # A key that is one string and a value that is one integer have shortcuts, which need no buffer.
        cdef ArrowColumn word = None if self.is_tuple else only_column(self.keys, STRING)
        cdef ArrowColumn number = None if self.is_dict else only_column(self.values, INT64)
        out.resume()
        PyErr_CheckSignals()
        while self.row < self.rows:
            record = Record(Span(NULL, 0), Span(NULL, 0), Span(NULL, 0), 1)
            if not (word is not None and word.short_form(self.row, &form, &record.form)):
                self.form.size = self.original.size = 0
                self.put_key(self.row)
                record.form, record.original = filled(&self.form), filled(&self.original)
            if not (number is not None and number.short_value(self.row, &value, &record.value)):
                self.value.size = 0
                self.put_value(self.row)
                record.value = filled(&self.value)
            out.origin = self.row
            out.add_record(&record)
            self.row += 1
            out.pairs += 1
            out.room -= 1
            if out.is_full():
                break
        return self.row < self.rows

    cdef inline int put_key(self, size_t row) except -1:
        """Write the row's key to `form`, and to `original` if it is not plain."""
        cdef Py_ssize_t index, count = PyList_GET_SIZE(self.keys)
        if self.is_tuple or not count:
            put_byte(&self.form, KEY_TUPLE if self.is_tuple else KEY_NONE)
        for index in range(count):
            (<ArrowColumn>PyList_GET_ITEM(self.keys, index)).put_form(&self.form, row, self.key_depth)
        if self.is_tuple:
            put_byte(&self.form, KEY_END)
        if self.is_plain:
            return 0
        if self.is_tuple:
            put_byte(&self.original, VALUE_TUPLE)
            put_varint(&self.original, count)
        for index in range(count):
            (<ArrowColumn>PyList_GET_ITEM(self.keys, index)).put_value(&self.original, row)
        return 0

    cdef inline int put_value(self, size_t row) except -1:
        """Write the row's value to `value`."""
        cdef Py_ssize_t index, count = PyList_GET_SIZE(self.values)
        if count == 1 and not self.is_dict:
            return (<ArrowColumn>PyList_GET_ITEM(self.values, 0)).put_value(&self.value, row)
        # Count() would pass over None, so a built-in reducer gets an empty dict.
        if not count and not self.is_folded:
            return put_byte(&self.value, VALUE_NONE)
        put_byte(&self.value, VALUE_DICT)
        put_varint(&self.value, count)
        for index in range(count):
            put(&self.value, span_of(<bytes>PyList_GET_ITEM(self.names, index)))
            (<ArrowColumn>PyList_GET_ITEM(self.values, index)).put_value(&self.value, row)
        return 0


cdef enum:
    AS_IT_IS, IN_QUOTES, SPELLED  # the ways to write a string: bare, between quotes, or by calling `spell`


def arrow_lines(size_t rows, list columns not None, list gaps not None, bytes treatments not None, spell):
    """Return a line for each row, with one of the `gaps` before each cell and the last after them all.

    `spell(cell)` gives the bytes of a cell that this code cannot write itself. `treatments` says, for each
    byte, how a string that holds it must be written: AS_IT_IS, IN_QUOTES or SPELLED. Its first 256 entries
    are for a byte anywhere in the string, and the other 256 for the string's first byte.
    """
    cdef Buffer out = Buffer(NULL, 0, 0)
    cdef ArrowColumn column
    cdef size_t row
    cdef Py_ssize_t index
    cdef bytes null = spell(None)
    if len(treatments) != 512:
        raise ValueError("there are two treatments for each byte")
    for column in columns:
        column.texts = [spell(item) for item in ([False, True] if column.layout == BITS else column.objects)]
    try:
        for row in range(rows):
            for index in range(len(columns)):
                put(&out, span_of(gaps[index]))
                column = <ArrowColumn?>columns[index]
                if column.is_null(row):
                    put(&out, span_of(null))
                else:
                    put_spelling(&out, column, row, span_of(treatments), spell)
            put(&out, span_of(gaps[len(columns)]))
        return bytes_of(filled(&out))
    finally:
        release(&out)


cdef inline int put_spelling(Buffer* out, ArrowColumn column, size_t row, Span treatments, spell) except -1:
    """Write a cell that is not null as text."""
    cdef Span text
    cdef size_t at
    cdef int treatment
    if column.layout == INT64:
        return put_decimal_digits(out, column.number(row))
    if column.layout == DOUBLE:
        return put_shortest(out, column.real(row), spell)
    if column.layout == BITS or column.layout == OBJECTS:
        return put(out, span_of(column.texts[column.number(row)]))
    text = column.text(row)
    treatment = treatments.data[256 + text.data[0]] if text.size and column.layout == STRING else SPELLED
    for at in range(text.size):
        treatment |= treatments.data[text.data[at]]
    if treatment & SPELLED:
        spelled = spell(text_of(text) if column.layout == STRING else bytes_of(text))
        return put(out, span_of(spelled))
    if treatment:
        put_byte(out, c'"')
    put(out, text)
    return put_byte(out, c'"') if treatment else 0


cdef inline int put_decimal_digits(Buffer* out, int64_t number) except -1:
    cdef uint8_t[20] digits
    cdef size_t at = 20
    cdef uint64_t magnitude = 0 - <uint64_t>number if number < 0 else number
    while magnitude or at == 20:
        at -= 1
        digits[at] = c"0" + magnitude % 10
        magnitude //= 10
    if number < 0:
        put_byte(out, c"-")
    return put(out, Span(&digits[at], 20 - at))


cdef int put_shortest(Buffer* out, double number, spell) except -1:
    """Write a float as `repr` would, with the fewest digits that give it back."""
    if not (number == 0 or 1e-4 <= fabs(number) < 1e15):  # Exponents are spelled in several ways.
        spelled = spell(number)
        return put(out, span_of(spelled))
    cdef char* text = PyOS_double_to_string(number, c"r", 0, Py_DTSF_ADD_DOT_0, NULL)
    try:
        return put(out, Span(<const uint8_t*>text, len(text)))
    finally:
        PyMem_Free(text)
