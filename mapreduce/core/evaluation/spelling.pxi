# Spells a compiled function's pairs as the lines of an output, so that no objects are made of them.
#
# The writers in `formats/` are the definition. Only the common cases are known here, and a function returns
# False for any other. That pair then goes to the writer as objects, as do the rest up to the next pause.

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, equal, filled, put, put_byte, release, span_of, take_byte, take_if, word_at,
)
from mapreduce.core.inline.json cimport next_json_stop
from mapreduce.core.inline.lines cimport put_escaped, take_most, take_until
from mapreduce.core.leaves.evaluator cimport BOOL, DICT, FLOAT, INT, NONE, OBJECT, TEXT, TUPLE, Value
from mapreduce.core.native cimport KEYS_AS_FORMS, KEYS_AS_VALUES, Buffer, Collector, Span
from mapreduce.core.leaves.evaluator cimport add_with_original, put_form, put_value  # in encoding.pxi
from mapreduce.core.leaves.evaluator cimport Pair  # in machine.pxi
from mapreduce.core.leaves.evaluator cimport FOR_OUTPUT, borrow, object_of  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport are_same_texts  # in tables.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_ARENA_BYTES, Arena, count_in, is_text, items_in, span_in, tuple_value,
)

from datetime import date, datetime
from decimal import Decimal

import msgspec


cdef enum Style:
    TEXT_STYLE, JSON_STYLE, CSV_STYLE


cdef enum:
    WHOLE = -1  # as a width: the key or value is one cell
    MAX_INTEGER_CHARS = 20


@cython.final
cdef class Speller:
    """Holds the lines of those pairs that have a certain shape.

    A key or value is spread over `key_width` or `value_width` cells, or is one cell if that is None. With
    `names`, a value is a dict that has just those. One of the `gaps` stands before each cell, and the last
    after them all. `to_json` spells a date or the like. For CSV, `treatments` is from `treatment_table`.
    """

    cdef Collector copy
    cdef Style style
    cdef Py_ssize_t key_width, value_width
    cdef Value names  # a tuple, or NONE
    cdef list gaps
    cdef list mistakable  # the lines that must not be written as they are
    cdef object to_json
    cdef bytes treatments
    cdef Arena arena  # for the names
    cdef Buffer text
    cdef size_t count  # of the lines in `text`
    cdef uint64_t next_pair  # the collector's number for the pair that may follow them
    cdef size_t cell  # how many cells the present line has so far

    def __cinit__(
        self, str style not None, list gaps not None, to_json, *,
        key_width=None, value_width=None, tuple names=None, mistakable=(), bytes treatments=None,
    ):
        self.style = <Style>("text", "json", "csv").index(style)
        self.gaps, self.mistakable = [<bytes?>gap for gap in gaps], [<bytes?>line for line in mistakable]
        self.to_json, self.treatments, self.arena = to_json, treatments, Arena(MAX_ARENA_BYTES)
        self.key_width = width_of(key_width)
        self.value_width = width_of(value_width)
        borrow(self.arena, names, &self.names)
        cells = abs(self.key_width) + abs(self.value_width)
        if len(gaps) != cells + 1 or None in self.gaps + self.mistakable:
            raise ValueError("expected a gap before each cell, and one after them")
        if names is not None and not (self.names.tag == TUPLE and self.names.size == self.value_width):
            raise ValueError("expected a name for each of the value's cells")
        if self.style == CSV_STYLE and len(treatments) != 512:
            raise ValueError("expected two treatments for each byte")

    def __dealloc__(self):
        release(&self.text)

    def resume(self, Collector out not None, Collector copy):
        """Go on with the next pair of a collector that is empty.

        If there is a `copy`, it gets each spelled pair: as it is, or under its group's key if it is keyed.
        """
        self.next_pair, self.copy = out.pairs, copy

    def take(self):
        """Return the lines and their number, and start again with none."""
        taken = bytes_of(filled(&self.text)), self.count
        self.text.size = self.count = 0
        return taken

    cdef int add(self, Collector out, Arena arena, Pair* pair, Value* group) except -1:
        """Add a pair's line if that can be done, and return whether it was. `group` is its group's key."""
        cdef size_t start = self.text.size
        if out.pairs != self.next_pair:  # An earlier pair waits in the collector.
            return False
        cdef bint is_spelled = self.put_line(arena, &pair.key, &pair.value) and not self.is_mistakable(start)
        if not (is_spelled and (self.copy is None or self.add_to_copy(pair, group))):
            self.text.size = start
            return False
        out.size_bytes += self.text.size - start
        self.next_pair += 1
        self.count += 1
        return True

    cdef int add_to_copy(self, Pair* pair, Value* group) except -1:
        """Add a pair to the copy if it is plain, and return whether it was."""
        cdef Value[2] parts = [pair.key, pair.value]
        cdef Value both = tuple_value(parts, 2)
        if not pair.is_plain:
            return False
        if self.copy.key_encoding == KEYS_AS_FORMS:
            return add_as_encoded(self.copy, group, &both)
        return add_as_encoded(self.copy, &pair.key, &pair.value)

    cdef inline int put_line(self, Arena arena, Value* key, Value* value) except -1:
        self.cell = 0
        if self.key_width and not self.put_cells(arena, key, self.key_width):
            return False
        if self.style == TEXT_STYLE and value.tag == NONE:  # The key stands alone.
            self.cell += 1
        elif self.names.tag == TUPLE:
            if not self.put_fields(arena, value):
                return False
        elif not self.put_cells(arena, value, self.value_width):
            return False
        put(&self.text, span_of(<bytes>self.gaps[self.cell]))
        return True

    cdef inline int is_mistakable(self, size_t start) except -1:
        for line in self.mistakable:
            if equal(span_of(<bytes>line), Span(self.text.data + start, self.text.size - start)):
                return True
        return False

    cdef int put_cells(self, Arena arena, Value* part, Py_ssize_t width) except -1:
        """Write a key or value as so many cells."""
        cdef size_t index
        if width == WHOLE:  # A table's writer would give a dict's fields a column each.
            return (part.tag != DICT or self.style == TEXT_STYLE) and self.put_cell(arena, part)
        if part.tag != TUPLE or part.size != width:
            return False
        for index in range(part.size):
            if not self.put_cell(arena, &part.to.items[index]):
                return False
        return True

    cdef int put_fields(self, Arena arena, Value* row) except -1:
        """Write the values of a dict that has the names, in their order."""
        cdef size_t index
        if row.tag != DICT or row.to.box.size != self.names.size:
            return False
        for index in range(self.names.size):
            if not are_same_texts(&row.to.box.items[index], &self.names.to.items[index]):
                return False
            if not self.put_cell(arena, &row.to.box.values[index]):
                return False
        return True

    cdef inline int put_cell(self, Arena arena, Value* cell) except -1:
        put(&self.text, span_of(<bytes>self.gaps[self.cell]))
        self.cell += 1
        if self.style == CSV_STYLE:
            return self.put_csv(arena, cell)
        if self.style == TEXT_STYLE and is_text(cell):
            return not has_surrogate(cell) and not put_escaped(&self.text, span_in(cell))
        return self.put_json(arena, cell)

    cdef int put_csv(self, Arena arena, Value* cell) except -1:
        cdef Span text
        if is_text(cell):
            return not has_surrogate(cell) and self.put_csv_string(span_in(cell))
        if cell.tag == NONE:
            return True
        if cell.tag <= FLOAT:
            return self.put_json(arena, cell)
        form = self.scalar_json(arena, cell)
        if form is None:
            return False
        text = span_of(form)
        if text.data[0] == c'"':
            return self.put_csv_string(Span(text.data + 1, text.size - 2))
        return not put(&self.text, text)

    cdef int put_csv_string(self, Span rest) except -1:
        """Write a string, in quotes if it needs them. Return False if it may be a formula, or is indented."""
        cdef const uint8_t* treatments = span_of(self.treatments).data
        cdef size_t index
        cdef bint needs_quotes = not rest.size
        if rest.size and treatments[256 + rest.data[0]]:
            return False
        for index in range(rest.size):
            needs_quotes |= treatments[rest.data[index]]
        if not needs_quotes:
            return not put(&self.text, rest)
        put_byte(&self.text, c'"')
        while rest.size:
            put(&self.text, take_until(&rest, c'"'))
            if take_if(&rest, c'"'):
                put(&self.text, span_of(b'""'))
        return not put_byte(&self.text, c'"')

    cdef int put_json(self, Arena arena, Value* value) except -1:
        if is_text(value):
            return not has_surrogate(value) and not put_json_string(&self.text, span_in(value))
        if value.tag == INT:
            put_digits(&self.text, value.to.integer)
        elif value.tag == NONE:
            put(&self.text, span_of(b"null"))
        elif value.tag == BOOL:
            put(&self.text, span_of(b"true" if value.to.integer else b"false"))
        elif TUPLE <= value.tag <= DICT:
            return self.put_json_items(arena, value)
        else:
            form = self.scalar_json(arena, value)
            return form is not None and not put(&self.text, span_of(form))
        return True

    cdef int put_json_items(self, Arena arena, Value* container) except -1:
        """Write an array or an object. It has been sealed, and so is not deep."""
        cdef Value* items = items_in(container)
        cdef bint is_object = container.tag == DICT
        cdef size_t index
        put_byte(&self.text, c"{" if is_object else c"[")
        for index in range(count_in(container)):
            if index:
                put_byte(&self.text, c",")
            if (is_object and not is_text(&items[index])) or not self.put_json(arena, &items[index]):
                return False
            if is_object:
                put_byte(&self.text, c":")
                if not self.put_json(arena, &container.to.box.values[index]):
                    return False
        return not put_byte(&self.text, c"}" if is_object else c"]")

    cdef bytes scalar_json(self, Arena arena, Value* value):
        """Return the JSON of a float, a date or the like, or None unless that is a plain number or string."""
        if value.tag == FLOAT:
            return <bytes?>native_to_json(value.to.real) if isfinite(value.to.real) else None
        if value.tag > OBJECT:
            return None
        made = object_of(arena, value, FOR_OUTPUT, 0)
        return <bytes?>self.to_json(made) if type(made) in SCALARS else None


cdef object native_to_json = msgspec.json.Encoder().encode
cdef tuple SCALARS = (date, datetime, Decimal)  # The JSON of each is a number, or a string with no escape.


cdef inline int add_as_encoded(Collector out, Value* key, Value* value) except -1:
    """Add a plain pair to a collector that takes bytes. Return False if the key needs its object for that."""
    out.key.size = out.value.size = 0
    if out.key_encoding == KEYS_AS_VALUES:
        put_value(&out.key, key)
    elif not put_form(&out.key, key, 0):
        return add_with_original(out, key, value)
    put_value(&out.value, value)
    out.add_encoded()
    return True


cdef Py_ssize_t width_of(cells) except -2:
    if cells is None:
        return WHOLE
    return <uint32_t>cells


cdef inline bint has_surrogate(Value* value) noexcept:
    """Return whether a text has a lone surrogate, which is not UTF-8."""
    cdef Span rest = span_in(value)
    while value.tag == TEXT and rest.size:
        take_until(&rest, 0xED)
        if take_if(&rest, 0xED) and <uint8_t>word_at(rest, 0) >= 0xA0:
            return True
    return False


cdef inline int put_digits(Buffer* out, int64_t number) except -1:
    cdef uint8_t[MAX_INTEGER_CHARS] digits
    cdef size_t start = MAX_INTEGER_CHARS
    cdef uint64_t rest = -<uint64_t>number if number < 0 else number
    while rest or start == MAX_INTEGER_CHARS:
        start -= 1
        digits[start] = c"0" + rest % 10
        rest //= 10
    if number < 0:
        put_byte(out, c"-")
    return put(out, Span(&digits[start], MAX_INTEGER_CHARS - start))


cdef int put_json_string(Buffer* out, Span rest) except -1:
    put_byte(out, c'"')
    while True:
        put(out, take_most(&rest, next_json_stop(rest, 0)))
        if not rest.size:
            return put_byte(out, c'"')
        put(out, span_of(<bytes>JSON_ESCAPES[take_byte(&rest)]))


cdef list JSON_ESCAPES = [native_to_json(chr(code))[1:-1] for code in range(128)]
